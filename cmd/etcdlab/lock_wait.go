package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

const (
	// lookPause is the time before a look at the queue. A free lock is usually won before the first.
	lookPause = 50 * time.Millisecond
	// lookLimit bounds a request that is made when the user is already waiting for us to exit.
	lookLimit = 2 * time.Second
)

var errWaitOver = errors.New("the wait is over")

// waiter takes the lock. It goes on through outages of etcd, until --wait has passed.
type waiter struct {
	lockRequest
	spec     clientv3.ConfigSpec
	messages io.Writer
	origin   origin
	deadline time.Time
	// announced is set once the user has been told whom we are waiting for.
	announced bool
}

func newWaiter(request lockRequest, spec clientv3.ConfigSpec, messages io.Writer) *waiter {
	return &waiter{lockRequest: request, spec: spec, messages: messages, origin: ownOrigin(), deadline: time.Now().Add(request.wait)}
}

// acquire returns the latest session, if there was one, even with an error. The caller closes it.
func (w *waiter) acquire(ctx context.Context, client *clientv3.Client) (*session.Session, *locks.Held, error) {
	keeper := session.NewKeeper(client)
	opening, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	s, err := keeper.Open(opening, w.ttl)
	if err != nil {
		return nil, nil, unreachable(ctx, w.spec, err)
	}
	for {
		held, err := w.join(ctx, s)
		if err == nil {
			err = awaitTimeToRun(ctx, s, held)
		}
		if _, explained := errors.AsType[exitError](err); explained || err == nil || ctx.Err() != nil {
			return s, held, err
		}
		if !errors.Is(err, session.ErrLost) || time.Now().After(w.deadline) {
			return s, nil, cannotMeasure(err)
		}
		fmt.Fprintf(w.messages, "etcdlab: lost its place in the queue for %q, and joins again as soon as etcd answers\n", w.name)
		next, err := w.reopen(ctx, keeper)
		if err != nil {
			return s, nil, err
		}
		// etcd renews every lease when it comes back, so our old key may still be in the queue.
		_ = closeSession(s, lookLimit)
		s = next
	}
}

func (w *waiter) reopen(ctx context.Context, keeper *session.Keeper) (*session.Session, error) {
	ctx, cancel := context.WithDeadline(ctx, w.deadline)
	defer cancel()
	for await.Sleep(ctx, lookPause) == nil {
		s, err := keeper.Open(ctx, w.ttl)
		if err == nil {
			return s, nil
		}
		if ctx.Err() == nil && !errors.Is(err, session.ErrLost) {
			return nil, cannotMeasure(err)
		}
	}
	return nil, w.noAnswer()
}

// join queues for the lock on one session.
func (w *waiter) join(ctx context.Context, s *session.Session) (*locks.Held, error) {
	lock := locks.New(s, w.name, locks.WithValue(w.origin.String()))
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	if w.wait == 0 {
		defer time.AfterFunc(answerLimit, func() { giveUp(errWaitOver) }).Stop()
		held, err := lock.TryAcquire(ctx)
		if errors.Is(err, locks.ErrBusy) {
			ahead, _ := w.ahead(ctx, s) // The lock was busy, even if we cannot say who had it.
			return nil, w.busy(ahead)
		} else if err != nil && errors.Is(context.Cause(ctx), errWaitOver) {
			return nil, w.noAnswer()
		}
		return held, err
	}

	reason := make(chan error, 1)
	go func() {
		reason <- w.watchQueue(ctx, s)
		giveUp(errWaitOver)
	}()
	held, err := lock.Acquire(ctx)
	giveUp(nil)
	if why := <-reason; err != nil && errors.Is(context.Cause(ctx), errWaitOver) {
		return nil, why
	}
	return held, err
}

// watchQueue says whom we are waiting for, and returns when it is time to give up. The lock counts
// as busy only if etcd shows somebody ahead of us, so a short --wait still takes a lock that is free.
func (w *waiter) watchQueue(ctx context.Context, s *session.Session) error {
	for pause := lookPause; await.Sleep(ctx, pause) == nil; {
		over := !time.Now().Before(w.deadline)
		ahead, err := w.ahead(ctx, s)
		switch {
		case ctx.Err() != nil:
		case over && len(ahead) > 0:
			return w.busy(ahead)
		case over && (err != nil || time.Since(w.deadline) > answerLimit):
			return w.noAnswer()
		case len(ahead) > 0 && !w.announced:
			w.announced = true
			fmt.Fprintf(w.messages, "etcdlab: waiting for %q%s\n", w.name, describeQueue(ahead))
		}
		if pause = time.Until(w.deadline); !w.announced {
			pause = min(pause, time.Second)
		}
		pause = max(pause, lookPause)
	}
	return context.Cause(ctx)
}

// ahead lists the holder and the waiters that come before the session.
func (w *waiter) ahead(ctx context.Context, s *session.Session) ([]contender, error) {
	ctx, cancel := context.WithTimeout(ctx, lookLimit)
	defer cancel()
	queue, err := listContenders(ctx, s.Client(), w.name)
	if own := slices.IndexFunc(queue, func(c contender) bool { return c.Lease == leaseText(s.Lease()) }); own >= 0 {
		queue = queue[:own]
	}
	return queue, err
}

func (w *waiter) busy(ahead []contender) error {
	if w.wait == 0 {
		return exitError{exitBusy, fmt.Sprintf("%q is busy%s", w.name, describeQueue(ahead))}
	}
	return exitError{exitBusy, fmt.Sprintf("%q is still busy after %v%s", w.name, w.wait, describeQueue(ahead))}
}

// noAnswer is not exit 75, which a caller takes to mean that somebody else is doing the work.
func (w *waiter) noAnswer() error {
	return cannotMeasure(fmt.Errorf("gave up on %q, since etcd does not answer; the command was not run", w.name))
}

func describeQueue(ahead []contender) string {
	switch len(ahead) {
	case 0:
		return ""
	case 1:
		return ": held by " + ahead[0].String()
	default:
		return fmt.Sprintf(": held by %s, with %d more ahead of us", ahead[0], len(ahead)-1)
	}
}

// awaitTimeToRun holds the job back while the session is nearly out of time, as it can be just after an outage.
func awaitTimeToRun(ctx context.Context, s *session.Session, held *locks.Held) error {
	for held.Err() == nil && s.Remaining() < 2*grace(s) {
		if err := await.Sleep(ctx, lookPause); err != nil {
			return err
		}
	}
	return held.Err()
}
