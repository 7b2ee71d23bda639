package lock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/cmd/etcdlab/status"
	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/lab/tether"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

const (
	// pollPause is the shortest time between two reads of the queue. A free lock is usually won before the first.
	pollPause = 50 * time.Millisecond
	// answerLimit bounds a request that etcd can answer at once.
	answerLimit = 5 * time.Second
	// briefLimit bounds a request that is made when the user is already waiting for us to exit.
	briefLimit = 2 * time.Second
)

var errWaitOver = errors.New("the wait is over")

// waiter takes the lock. It goes on through outages of etcd, until --wait has passed.
type waiter struct {
	Request
	guard    *tether.Guard
	origin   status.Origin
	deadline time.Time
	// announced is set once the user has been told whom we are waiting for.
	announced bool
}

func newWaiter(request Request, guard *tether.Guard) *waiter {
	return &waiter{Request: request, guard: guard, origin: status.OwnOrigin(), deadline: time.Now().Add(request.Wait)}
}

// acquire returns the latest session, if there was one, even with an error. The caller closes it.
func (w *waiter) acquire(ctx context.Context, client *clientv3.Client) (*session.Session, *locks.Held, error) {
	keeper := session.NewKeeper(client)
	opening, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	s, err := keeper.Open(opening, w.TTL)
	if err != nil {
		return nil, nil, ConnectError{err}
	}
	for {
		if w.Reap {
			w.guard.SetLease(tether.Lease{ID: s.Lease(), TTL: s.TTL(), Etcd: w.Etcd, Env: os.Environ()})
		}
		held, err := w.join(ctx, s)
		if err == nil {
			err = awaitTimeToRun(ctx, s, held)
		}
		if err == nil || ctx.Err() != nil {
			return s, held, err
		}
		if !errors.Is(err, session.ErrLost) || time.Now().After(w.deadline) {
			return s, nil, err
		}
		fmt.Fprintf(w.Messages, "etcdlab: lost its place in the queue for %q, and joins again as soon as etcd answers\n", w.Name)
		next, err := w.reopen(ctx, keeper)
		if err != nil {
			return s, nil, err
		}
		// etcd renews every lease when it comes back, so our old key may still be in the queue.
		_ = closeSession(s, briefLimit)
		s = next
	}
}

func (w *waiter) reopen(ctx context.Context, keeper *session.Keeper) (*session.Session, error) {
	ctx, cancel := context.WithDeadline(ctx, w.deadline)
	defer cancel()
	for await.Sleep(ctx, pollPause) == nil {
		s, err := keeper.Open(ctx, w.TTL)
		if err == nil {
			return s, nil
		}
		if ctx.Err() == nil && !errors.Is(err, session.ErrLost) {
			return nil, err
		}
	}
	return nil, w.noAnswer()
}

// join queues for the lock on one session.
func (w *waiter) join(ctx context.Context, s *session.Session) (*locks.Held, error) {
	lock := locks.New(s, w.Name, locks.WithValue(w.origin.String()))
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	if w.Wait == 0 {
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
	for pause := pollPause; await.Sleep(ctx, pause) == nil; {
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
			fmt.Fprintf(w.Messages, "etcdlab: waiting for %q%s\n", w.Name, describeQueue(ahead))
		}
		if pause = time.Until(w.deadline); !w.announced {
			pause = min(pause, time.Second)
		}
		pause = max(pause, pollPause)
	}
	return context.Cause(ctx)
}

// ahead lists the holder and the waiters that come before the session.
func (w *waiter) ahead(ctx context.Context, s *session.Session) ([]status.Contender, error) {
	ctx, cancel := context.WithTimeout(ctx, briefLimit)
	defer cancel()
	queue, err := status.Contenders(ctx, s.Client(), w.Name)
	if own := slices.IndexFunc(queue, func(c status.Contender) bool { return c.Lease == status.LeaseText(s.Lease()) }); own >= 0 {
		queue = queue[:own]
	}
	return queue, err
}

func (w *waiter) busy(ahead []status.Contender) error {
	if w.Wait == 0 {
		return BusyError{fmt.Errorf("%q is busy%s", w.Name, describeQueue(ahead))}
	}
	return BusyError{fmt.Errorf("%q is still busy after %v%s", w.Name, w.Wait, describeQueue(ahead))}
}

// noAnswer is not a BusyError, which a caller takes to mean that somebody else is doing the work.
func (w *waiter) noAnswer() error {
	return fmt.Errorf("gave up on %q, since etcd does not answer; the command was not run", w.Name)
}

func describeQueue(ahead []status.Contender) string {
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
		if err := await.Sleep(ctx, pollPause); err != nil {
			return err
		}
	}
	return held.Err()
}
