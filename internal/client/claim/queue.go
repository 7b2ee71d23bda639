package claim

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/session"
)

// Queue joins the named queue with a value, which stays as it is, and waits until no contender is older.
func Queue(ctx context.Context, s *session.Session, name, value string, mode Mode) (*Claim, error) {
	if err := checkValue(value); err != nil {
		return nil, err
	}
	return (&Claim{name: name, value: value}).queue(ctx, s, Prefix(name)+hex(s.Lease()), mode)
}

// Lock is [Queue] for a caller that has no value to show, so that its key can take batons.
func Lock(ctx context.Context, s *session.Session, name string, mode Mode) (*Claim, error) {
	return (&Claim{name: name, value: takesBatons}).queue(ctx, s, Prefix(name)+hex(s.Lease()), mode)
}

// Write is [Lock] with the key of a read-write lock's writer.
func Write(ctx context.Context, s *session.Session, name string, mode Mode) (*Claim, error) {
	if strings.Contains(name, reserved) {
		return nil, errReserved
	}
	return (&Claim{name: name, value: takesBatons}).queue(ctx, s, name+writers+hex(s.Lease()), mode)
}

// Read joins the named queue, and waits until every older contender is a reader.
func Read(ctx context.Context, s *session.Session, name string, mode Mode) (*Claim, error) {
	if strings.Contains(name, reserved) {
		return nil, errReserved
	}
	return (&Claim{name: name, shared: true}).queue(ctx, s, name+readers+hex(s.Lease())+"-", mode)
}

var errReserved = fmt.Errorf("%q is reserved for the lock's own keys: choose another name", reserved)

func (c *Claim) queue(ctx context.Context, s *session.Session, key string, mode Mode) (*Claim, error) {
	deadline, _ := ctx.Deadline()
	return c.win(ctx, s, key, mode, func(ctx context.Context) error {
		if c.value == takesBatons && mode == Wait {
			return c.queueForBaton(ctx, deadline)
		}
		ahead, err := c.join(ctx, c.newestRivals)
		if err != nil {
			return err
		}
		return c.await(ctx, c.waiter(mode), ahead)
	})
}

// join creates the key, and returns what the reads found before it.
func (c *Claim) join(ctx context.Context, reads func() []clientv3.Op) (page, error) {
	resp, err := c.create(ctx, reads)
	if err != nil || !resp.Succeeded || len(resp.Responses) == 1 {
		return unread, err
	}
	return pageOf(resp.Responses[:len(resp.Responses)-1]), nil
}

// queueForBaton joins without a scan. It reads only a sample of the queue, which is all of a short
// one, and not even that if the client knows from its own claims that the queue is long. That spares
// etcd counting the queue, which it does for any read of a range.
func (c *Claim) queueForBaton(ctx context.Context, deadline time.Time) error {
	var long bool
	ahead, err := c.join(ctx, func() []clientv3.Op {
		if long = c.slot.queuedHere() >= firstPage; long {
			return nil
		}
		return c.rivals(clientv3.WithLimit(firstPage))
	})
	if err != nil {
		return err
	}
	follows, w := c.slot.enqueue(c), c.waiter(Wait)
	patience := w.patience(ahead)
	// Of a client's waiters, only the oldest has to look out for deaths.
	follows = follows && (patience > 0 || long)
	if ahead.more { // a sample may lack the predecessor
		w.crowded, ahead = ahead.count > crowd || long, unread
	} else if before, _ := w.predecessor(ahead); before == nil {
		return nil
	}

	inbox := c.slot.listen(follows || patience > 0)
	if inbox == nil {
		return c.await(ctx, w, ahead)
	}
	defer inbox.linger()
	looking, cancel := context.WithCancel(ctx)
	defer cancel()
	looked := make(chan error, 1)
	var timer *time.Timer
	lookAfter := func(patience time.Duration) {
		if !deadline.IsZero() {
			patience = min(patience, time.Until(deadline)/2)
		}
		timer = time.AfterFunc(patience, func() { looked <- w.wait(looking, ahead) })
	}
	if !follows {
		lookAfter(patience)
	}
	for {
		select {
		case patience := <-c.lookOut:
			if timer == nil {
				lookAfter(patience)
			}
		case kv := <-inbox.latest:
			if rest, ok := strings.CutPrefix(string(kv.Value), batonMark); ok && kv.CreateRevision == c.created {
				if timer != nil {
					timer.Stop()
				}
				c.seen = kv.ModRevision
				c.expectSuccessors(ctx, baton(rest))
				return nil
			}
		case err := <-looked:
			if err == nil {
				c.enterAfter(ctx, w)
			}
			return err
		case <-ctx.Done():
			// A stream of waiters that all leave before they look could miss a holder's death for ever.
			c.unlooked = timer != nil && timer.Stop()
			return context.Cause(ctx)
		}
	}
}

// patience is how long to count on batons alone. It is 0 unless the
// sample shows several contenders, all of which take batons and so pass them on.
func (w *waiter) patience(sample page) time.Duration {
	if len(sample.keys) == 0 || slices.ContainsFunc(sample.keys, func(kv *mvccpb.KeyValue) bool {
		return withoutBaton(string(kv.Value)) != takesBatons || !IsContender(w.name, kv)
	}) {
		return 0
	}
	return patienceFor(sample.count - 1)
}

// await waits without batons.
func (c *Claim) await(ctx context.Context, w *waiter, ahead page) error {
	err := w.wait(ctx, ahead)
	if err == nil {
		c.enterAfter(ctx, w)
	}
	return err
}

// enterAfter takes over what a waiter has learnt.
func (c *Claim) enterAfter(ctx context.Context, w *waiter) {
	c.seen = w.seen
	if w.followed && c.value == takesBatons {
		c.expectSuccessors(ctx, "")
	}
}
