package claim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/session"
)

// CAS tries to create the key until it succeeds, sleeping up to backoff between tries.
func CAS(ctx context.Context, s *session.Session, key string, backoff time.Duration, manner Manner) (*Claim, error) {
	if key == "" {
		return nil, ErrNoName
	}
	if backoff < 0 {
		return nil, fmt.Errorf("the back-off %v is negative", backoff)
	}
	return win(ctx, s, key, manner, func(ctx, patient context.Context, c *Claim) error {
		for {
			kv, _, err := c.create(ctx, patient, "")
			if err != nil || c.slot.owns(kv) {
				return err
			}
			if kv.Lease == 0 {
				return fmt.Errorf("key %q exists and has no lease, so it is not a lock: choose another name", key)
			}
			if manner == Try {
				return ErrBusy
			}
			if err := await.Sleep(ctx, rand.N(backoff+1)); err != nil {
				return err
			}
		}
	})
}
