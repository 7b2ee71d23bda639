package claim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/session"
)

// CAS tries to create the key of that name until it succeeds, sleeping up to backoff between tries.
// Along with it, it creates a key in the name's queue, so that it excludes every other kind of lock.
func CAS(ctx context.Context, s *session.Session, name string, backoff time.Duration, mode Mode) (*Claim, error) {
	if backoff < 0 {
		return nil, fmt.Errorf("the back-off %v is negative", backoff)
	}
	c := &Claim{name: name, value: casMark}
	return c.win(ctx, s, Prefix(name)+hex(s.Lease()), mode, func(ctx context.Context) error {
		for {
			if err := c.swap(ctx); !errors.Is(err, ErrBusy) || mode == Try {
				return err
			}
			if c.created != 0 {
				if resp, err := c.delete(ctx, 0); resp == nil {
					return err
				}
				c.created, c.unsure = 0, false
			}
			if err := await.Sleep(ctx, rand.N(backoff+1)); err != nil {
				return err
			}
		}
	})
}

// swap makes one try. If only the queue was in its way, it leaves its keys to be deleted.
func (c *Claim) swap(ctx context.Context) error {
	resp, err := c.create(ctx, c.newestRivals)
	switch {
	case err != nil:
		return err
	case resp.Succeeded:
		return c.await(ctx, c.waiter(Try), pageOf(resp.Responses[:1]))
	case c.created != 0:
		return c.await(ctx, c.waiter(Try), unread)
	case only(resp.Responses[1]).Lease == 0:
		return fmt.Errorf("key %q exists and has no lease, so it is not a lock: choose another name", c.name)
	}
	return ErrBusy
}
