package scenarios

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/locks"
)

const (
	soakWorkers = 5
	// soakRest keeps the load modest, so that several soaks fit on one machine.
	soakRest = 20 * time.Millisecond
)

// soaker takes turns at incrementing the parent's counter, for as long as it lives. After an
// error it ends its session and opens another, as a service would.
var soaker = lab.NewRole("worker", func(ctx context.Context, stage lab.Stage, at seat) error {
	via := newConnection(stage.Client)
	for await.Sleep(ctx, soakRest) == nil {
		acquire, err := at.join(ctx, via)
		for err == nil {
			err = incrementOnce(ctx, stage, acquire)
		}
		for ctx.Err() == nil && !endSession(ctx, stage) {
			_ = await.Sleep(ctx, soakRest)
		}
	}
	return nil
})

func incrementOnce(ctx context.Context, stage lab.Stage, acquire contender) error {
	held, err := acquire(ctx)
	if err != nil {
		return err
	}
	if _, reader := held.(sharedTurn); reader {
		_, err = stage.Ask(ctx, lab.Cue{Name: cueLook, Token: int64(held.Token())})
	} else {
		err = increment(ctx, stage.Line, held.Token())
	}
	return errors.Join(err, held.Release(ctx))
}

// cueLook is a reader's turn, which leaves the counter alone.
const cueLook lab.CueName = "look"

func endSession(ctx context.Context, stage lab.Stage) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err := stage.Client.Revoke(ctx, stage.Lease())
	return err == nil || errors.Is(err, rpctypes.ErrLeaseNotFound)
}

// worker is the parent's side of a soaker. It starts a new one when the old one is killed.
type worker struct {
	name  string
	link  *lab.Link
	actor atomic.Pointer[lab.Actor]
	// victim is the actor that we killed last.
	victim atomic.Pointer[lab.Actor]
	// accepted counts its writes.
	accepted atomic.Int64
	// A process, and a link, suffer one fault at a time.
	processFault, linkFault sync.Mutex
}

// crew is the workers of a soak, and the counter that they share.
type crew struct {
	counter counter
	witness history.Witness
	workers []*worker
	// holder is who read last.
	holder atomic.Pointer[worker]
	// ambushes are run on the next worker to read, while it waits for the value.
	ambushes chan func(*worker)
}

// serve runs a worker until ctx ends. It fails if the worker dies of anything but our faults.
func (c *crew) serve(ctx context.Context, t *runner.Trial, w *worker, at seat) error {
	for {
		actor, err := soaker.Start(t.Sandbox, at, w.link.Endpoints()...)
		if err != nil {
			return err
		}
		w.actor.Store(actor)
		for err == nil {
			err = c.answer(ctx, w, actor)
		}
		if ctx.Err() != nil {
			return nil
		}
		if w.victim.Load() != actor {
			return fmt.Errorf("%s: %w", w.name, err)
		}
	}
}

func (c *crew) answer(ctx context.Context, w *worker, actor *lab.Actor) error {
	cue, err := actor.Next(ctx)
	if err != nil {
		return err
	}
	if cue.Name == cueWrite {
		if !c.counter.write(w.name, locks.Token(cue.Token), cue.Value).Refused {
			w.accepted.Add(1)
		}
		return actor.Say(cue)
	}
	// The worker waits for the answer, and so holds, for as long as the witness has it inside.
	entry := history.Entry{Token: cue.Token, Shared: cue.Name == cueLook}
	c.holder.Store(w)
	c.witness.Enter(entry)
	err = await.Sleep(ctx, soakRest)
	c.witness.Leave(entry)
	if err != nil || entry.Shared {
		return errors.Join(err, actor.Say(cue))
	}
	cue.Value = c.counter.read(w.name, locks.Token(cue.Token)).Value
	select {
	case ambush := <-c.ambushes:
		ambush(w)
	default:
	}
	return actor.Say(cue)
}

// awaitTurns waits until every worker has made one more increment, and names those that have not in time.
func (c *crew) awaitTurns(ctx context.Context, limit time.Duration) (stuck []string, err error) {
	var before []int64
	for _, w := range c.workers {
		before = append(before, w.accepted.Load())
	}
	for deadline := time.Now().Add(limit); ; {
		if err := await.Sleep(ctx, soakRest); err != nil {
			return nil, err
		}
		stuck = nil
		for i, w := range c.workers {
			if w.accepted.Load() == before[i] {
				stuck = append(stuck, w.name)
			}
		}
		if stuck == nil || time.Now().After(deadline) {
			return stuck, nil
		}
	}
}
