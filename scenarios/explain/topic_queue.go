package explain

import (
	"context"
	"time"

	"github.com/etcdlab/etcdlab/locks"
)

var queueTopic = Topic{Name: "queue", Summary: "a fair lock, in which each waiter watches the one before it", script: func(d *demo) []step {
	a, b, c := d.client("A"), d.client("B"), d.client("C")
	var ofA, ofB, ofC *pending[*locks.Held]
	return []step{
		{"To take the lock (locks.New), client A puts a key named after its lease, and looks for older keys. There are none, so A holds. If the hold lasts, it watches its own key, in case that is lost.",
			func() (err error) {
				if ofA, err = a.joinQueue(longTTL, 1); err == nil {
					_, err = ofA.wait()
				}
				return err
			}},
		{"B does the same, and finds A's key, which has a lower CREATE. So B waits for that key to go, with one watch that covers its own key too. It needs no polling.",
			func() (err error) { ofB, err = b.joinQueue(shortTTL, 2); return err }},
		{"C lines up too. It watches its own key and B's, not A's, so a release wakes one waiter however many there are.",
			func() (err error) { ofC, err = c.joinQueue(longTTL, 3); return err }},
		{"A releases. B hears of it, makes sure that its own key still exists and that none is older, and holds. It also reads who is next, so that its release can tell C directly.",
			func() error {
				if err := ofA.value.Release(d.ctx); err != nil {
					return err
				}
				_, err := ofB.wait()
				return err
			}},
		{"B falls silent while it holds, as if it had crashed. Its key goes with its lease, and it is C's turn.",
			func() error {
				if err := b.fallSilent("lock/", 1); err != nil {
					return err
				}
				_, err := ofC.wait()
				return err
			}},
	}
}}

func (p *client) acquire(ctx context.Context, lock locks.Lock) (*locks.Held, error) {
	held, err := lock.Acquire(ctx)
	if err == nil {
		p.note("holds the lock")
	}
	return held, err
}

// joinQueue returns once the client has its place, counted from 1, in the lock's queue.
func (p *client) joinQueue(ttl time.Duration, place int64) (*pending[*locks.Held], error) {
	s, err := p.keeper.Open(p.demo.ctx, ttl)
	if err != nil {
		return nil, err
	}
	turn := begin(p.demo.ctx, func(ctx context.Context) (*locks.Held, error) { return p.acquire(ctx, locks.New(s, "lock")) })
	return turn, p.demo.awaitKeys("lock/", place)
}
