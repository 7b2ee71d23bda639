package workers

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
)

// Barrier returns once every worker has called it.
func (g *Group) Barrier(ctx context.Context) error {
	_, err := Broadcast(ctx, g, false)
	return err
}

// Broadcast returns the leader's value, once every worker has called it.
func Broadcast[T any](ctx context.Context, g *Group, value T) (T, error) {
	return Gather(ctx, g, false, func(iter.Seq2[Worker, bool]) (T, error) { return value, nil })
}

// Gather sends this worker's part to the leader, and returns what the leader's combine made of all
// the parts. Both travel as JSON. The parts come in the order of the workers, and are decoded one at
// a time, so that the leader need not hold them all. Every worker must make the same calls in the
// same order. After an error the run has ended.
func Gather[Part, Whole any](ctx context.Context, g *Group, part Part, combine func(iter.Seq2[Worker, Part]) (Whole, error)) (whole Whole, err error) {
	ctx, release := await.Either(ctx, g.ctx)
	defer release()
	g.step++
	body, err := json.Marshal(part)
	if err == nil && g.Leads() {
		body, err = lead(ctx, g, body, combine)
	} else if err == nil {
		body, err = g.follow(ctx, body)
	}
	if err == nil {
		err = json.Unmarshal(body, &whole)
	}
	if err != nil {
		return whole, g.Fail(cmp.Or(context.Cause(ctx), err))
	}
	return whole, nil
}

func (g *Group) follow(ctx context.Context, part []byte) ([]byte, error) {
	// A failed send may still have been answered, and then this worker must take the answer as the others do.
	if err := g.send(ctx, part); err != nil && ctx.Err() == nil {
		return nil, err
	}
	messages, err := g.receive(ctx, 1)
	if err != nil {
		return nil, err
	}
	return messages[0].Body, nil
}

func lead[Part, Whole any](ctx context.Context, g *Group, own []byte, combine func(iter.Seq2[Worker, Part]) (Whole, error)) ([]byte, error) {
	messages, err := g.receive(ctx, g.Size()-1)
	if err != nil {
		return nil, err
	}
	var unreadable error
	whole, err := combine(func(yield func(Worker, Part) bool) {
		for _, m := range slices.Insert(slices.Clone(messages), 0, message{From: g.self, Body: own}) {
			var part Part
			if err := json.Unmarshal(m.Body, &part); err != nil {
				unreadable = fmt.Errorf("reading the part of %v: %w", m.From, err)
			}
			if unreadable != nil || !yield(m.From, part) {
				return
			}
		}
	})
	if err = cmp.Or(unreadable, err); err != nil {
		return nil, err
	}
	body, err := json.Marshal(whole)
	if err != nil {
		return nil, err
	}
	return body, g.send(ctx, body)
}

// receive waits for so many peers to reach the current step, and returns their messages in order.
func (g *Group) receive(ctx context.Context, from int) (messages []message, err error) {
	err = g.await(ctx, func() bool {
		if g.count(func(p *peer) bool { return p.Step == g.step }) == from {
			for p := range maps.Values(g.peers) {
				messages = append(messages, p.message)
			}
			return true
		}
		for _, p := range g.peers {
			if p.Left && p.Step < g.step {
				g.end(fmt.Errorf("%v left before the run had ended", p.From))
			}
		}
		return false
	})
	slices.SortFunc(messages, func(a, b message) int { return a.From.Index - b.From.Index })
	return messages, err
}

// Mark returns the revision of a write that was applied during the call. Revisions are the only
// time that all workers share. Any number of goroutines may call it.
func (g *Group) Mark(ctx context.Context) (int64, error) {
	key := g.config.Prefix + "mark/" + strconv.Itoa(g.self.Index)
	resp, err := g.txn(ctx, nil, []clientv3.Op{clientv3.OpPut(key, "", clientv3.WithLease(g.session.Lease()))})
	if err != nil {
		return 0, err
	}
	return resp.Header.Revision, nil
}
