package claim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/session"
)

// Queue joins the named queue with a value, which stays as it is, and waits until no contender is older.
func Queue(ctx context.Context, s *session.Session, name, value string, mode Mode) (*Claim, error) {
	if err := checkValue(value); err != nil {
		return nil, err
	}
	return (&Claim{name: name, value: value}).contend(ctx, s, keyOf(name, s.Lease()), mode)
}

// Lock is [Queue] for a caller that has no value to show, so that its key can accept hand-offs.
func Lock(ctx context.Context, s *session.Session, name string, mode Mode) (*Claim, error) {
	return (&Claim{name: name, value: waitingMark}).contend(ctx, s, keyOf(name, s.Lease()), mode)
}

// Read joins the named queue, and waits until every older contender is a reader.
func Read(ctx context.Context, s *session.Session, name string, mode Mode) (*Claim, error) {
	if strings.Contains(name, reserved) {
		return nil, fmt.Errorf("%q is reserved for the lock's own keys: choose another name", reserved)
	}
	return (&Claim{name: name, shared: true}).contend(ctx, s, name+readers+strconv.FormatInt(int64(s.Lease()), 16)+"-", mode)
}

// CAS tries to create the key of that name until it succeeds, sleeping up to backoff between tries.
// Along with it, it creates a key in the name's queue, so that it excludes every other kind of lock.
func CAS(ctx context.Context, s *session.Session, name string, backoff time.Duration, mode Mode) (*Claim, error) {
	if backoff < 0 {
		return nil, fmt.Errorf("the back-off %v is negative", backoff)
	}
	c := &Claim{name: name, value: casMark}
	return c.win(ctx, s, keyOf(name, s.Lease()), mode, func(ctx context.Context) error {
		for {
			ahead, err := c.join(ctx, c.newestRivals)
			if err == nil {
				err = c.await(ctx, Try, ahead)
			}
			if !errors.Is(err, ErrBusy) || mode == Try {
				return err
			}
			if c.created != 0 { // only the queue was in its way
				if o := c.delete(ctx, txn{}); o.TxnResponse == nil {
					return o.err
				}
				c.created, c.unsure = 0, false
			}
			if err := await.Sleep(ctx, rand.N(backoff+1)); err != nil {
				return err
			}
		}
	})
}

func (c *Claim) contend(ctx context.Context, s *session.Session, key string, mode Mode) (*Claim, error) {
	deadline, _ := ctx.Deadline()
	return c.win(ctx, s, key, mode, func(ctx context.Context) error {
		if c.value == waitingMark && mode == Wait {
			return c.queueForHandoff(ctx, deadline)
		}
		ahead, err := c.join(ctx, c.newestRivals)
		if err != nil {
			return err
		}
		return c.await(ctx, mode, ahead)
	})
}

// queueForHandoff reads only a sample of the queue as it joins, which is all of a short one, and not
// even that if the client knows from its own claims that the queue is long. That spares etcd sorting
// the queue, and counting it, which it does for any read of a range.
func (c *Claim) queueForHandoff(ctx context.Context, deadline time.Time) error {
	var long bool
	ahead, err := c.join(ctx, func() []clientv3.Op {
		if long = c.queuedHere() >= firstPage; long {
			return nil
		}
		return c.rivals(clientv3.WithLimit(firstPage))
	})
	if err != nil {
		return err
	}
	follows, w, delay := c.enqueue(), c.waiter(Wait), c.expectedWait(ahead)
	if ahead.more { // a sample may lack the predecessor
		w.crowded, ahead = ahead.count > crowd || long, unread
	} else if before, _ := w.predecessor(ahead); before == nil {
		return nil
	}
	// Of a client's waiters, only the oldest has to watch anything.
	if !follows || delay == 0 && !long {
		c.oldest.Set(delay)
	}

	inbox, linger := c.listen(false)
	defer func() { linger() }()
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	waited := make(chan error, 1)
	var timer *time.Timer
	for oldest := c.oldest; ; {
		select {
		case delay := <-oldest:
			if oldest = nil; len(c.handed) > 0 {
				continue
			}
			if inbox == nil {
				inbox, linger = c.listen(delay > 0)
			}
			if !deadline.IsZero() {
				delay = min(delay, time.Until(deadline)/2)
			}
			timer = time.AfterFunc(delay, func() { waited <- w.wait(waiting, ahead) })
			defer timer.Stop()
		case h := <-c.handed:
			return c.accept(ctx, h)
		case kv := <-inbox:
			if h, ok := decode(kv); ok && kv.CreateRevision == c.created {
				return c.accept(ctx, h)
			}
		case err := <-waited:
			return c.enterAfter(ctx, w, err)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// expectedWait is how long to count on a hand-off alone. It is 0 unless the
// sample shows several contenders, all of which accept hand-offs and so make them too.
func (c *Claim) expectedWait(sample page) time.Duration {
	if len(sample.keys) == 0 || slices.ContainsFunc(sample.keys, func(kv *mvccpb.KeyValue) bool {
		return firstValue(string(kv.Value)) != waitingMark || !IsContender(c.name, kv)
	}) {
		return 0
	}
	return handoffWait(sample.count - 1)
}

// await waits without hand-offs.
func (c *Claim) await(ctx context.Context, mode Mode, ahead page) error {
	w := c.waiter(mode)
	return c.enterAfter(ctx, w, w.wait(ctx, ahead))
}

// enterAfter takes over what a waiter has learnt, unless it has failed.
func (c *Claim) enterAfter(ctx context.Context, w *waiter, err error) error {
	if c.seen = w.seen; err == nil && w.followed && c.value == waitingMark {
		return c.accept(ctx, handoff{revision: w.seen})
	}
	return err
}
