package benchfailover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
)

var errLostEarly = errors.New("the holder lost its lock before the fault; the machine or etcd is too busy for so short a TTL")

// queue is a holder and those who wait behind it, each with a client of its own.
type queue struct {
	holder *subject.Client
	hold   *subject.Hold
	// target is what a crash or a pause strikes.
	target  fault.Process
	waiters []*subject.Client
	calls   []*subject.Call
	joins   []int64
	// returned gets each call as it returns.
	returned chan *subject.Call
}

// startQueue returns once the holder holds, and each waiter in turn has been seen to ask. Waiters that
// outlast get a TTL that is longer than the trial, so that only the holder's lease decides when they enter.
func (s Script) startQueue(ctx context.Context, t *runner.Trial, name string, outlast bool) (*queue, error) {
	q := &queue{returned: make(chan *subject.Call, s.Waiters)}
	name = t.Prefix + name + s.Name
	holder := subject.Options{Params: subject.Params{TTL: s.TTL, Backoff: subject.DefaultBackoff}}
	if s.Fault.StrikesEtcd && !s.Subject.Can(subject.Endpoints) {
		leader, err := t.Lab.Leader(ctx)
		if err != nil {
			return nil, err
		}
		holder.Via = []string{t.Lab.Followers(leader)[0].Endpoint} // It cannot move to another member.
	}
	waiter := holder
	holder.Victim, holder.Linked = s.Fault.victim, s.Fault.linked
	if outlast {
		waiter.TTL = s.Limit(t.Lab.Config().Conditions).Truncate(time.Second)
	}

	// The waiters start first, so that their start-up uses none of the holder's lease.
	for range s.Waiters {
		client, err := s.Subject.Open(ctx, t.Sandbox, waiter)
		if err != nil {
			return nil, err
		}
		q.waiters = append(q.waiters, client)
	}
	var err error
	if q.holder, err = s.Subject.Open(ctx, t.Sandbox, holder); err != nil {
		return nil, err
	}
	if q.target = q.holder.Process; s.Fault.mainAlone {
		q.target = q.holder.MainProcess()
	}
	if q.hold, err = q.holder.Acquire(ctx, name); err != nil {
		return nil, fmt.Errorf("c0, acquiring a free lock: %w", err)
	}
	for _, client := range q.waiters {
		call := client.Begin(ctx, name)
		go func() {
			<-call.Done
			q.returned <- call
		}()
		if err := call.AwaitAsked(ctx); err != nil {
			return nil, err
		}
		q.calls = append(q.calls, call)
		if client.ShowsOrder() {
			q.joins = append(q.joins, call.Joined())
		}
	}
	if len(q.joins) < len(q.calls) {
		q.joins = nil
	}
	return q, nil
}

// dismiss ends the processes of a queue that is no longer needed.
func (q *queue) dismiss() {
	for _, client := range append(q.waiters, q.holder) {
		client.Close()
	}
}

// confirmHolder fails if the holder knows that it has lost its lock. It returns the last moment at
// which the holder is known to have held, which is after any waiter that has entered already.
func (q *queue) confirmHolder(ctx context.Context) (clock.Instant, error) {
	if q.hold.Err() != nil {
		return 0, errLostEarly
	}
	if len(q.returned) > 0 {
		if _, err := q.hold.HeldAfter(ctx, clock.Now()); err != nil {
			return 0, err
		}
	}
	last, _ := q.hold.LastHeld()
	return last, nil
}

func (q *queue) awaitSuccessor(ctx context.Context) (*subject.Call, error) {
	call, err := await.Receive(ctx, q.returned)
	if err == nil && call.Err != nil {
		err = fmt.Errorf("%s, while waiting: %w", q.name(call), call.Err)
	}
	return call, err
}

// successors returns the tenures so far of the waiters that have entered, in order.
func (q *queue) successors() (tenures []history.Tenure, _ error) {
	for _, call := range q.calls {
		who, now := q.name(call), clock.Now()
		switch {
		case !await.Closed(call.Done):
		case call.Err != nil:
			return nil, fmt.Errorf("%s, while waiting: %w", who, call.Err)
		case call.Hold.Err() != nil:
			return nil, fmt.Errorf("%s, just after it entered: %w", who, call.Hold.Err())
		default:
			if call.Hold.Resolution > 0 { // One that is polled counts only as far as it has answered.
				now, _ = call.Hold.LastHeld()
			}
			tenures = append(tenures, q.tenure(call, now))
		}
	}
	slices.SortFunc(tenures, history.ByStart)
	return tenures, nil
}

func (q *queue) name(call *subject.Call) string {
	return fmt.Sprint("c", 1+slices.Index(q.calls, call))
}

// tenure is that of a waiter that has entered, and is known to have held until a moment.
func (q *queue) tenure(call *subject.Call, until clock.Instant) history.Tenure {
	return history.Tenure{Who: q.name(call), From: call.At, To: max(until, call.At), Joined: call.Hold.Joined}
}
