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
	return c.win(ctx, s, keyOf(name, s.Lease()), mode, func(ctx context.Context) error {
		for {
			ahead, err := c.join(ctx, c.newestRivals)
			if err == nil {
				err = c.await(ctx, c.waiter(Try), ahead)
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
