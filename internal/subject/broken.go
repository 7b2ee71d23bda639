package subject

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/etcdlab/etcdlab/internal/client/await"
)

// broken is the control, which proves that check can see a failure. The gap between its two steps
// is wide, so that it is sure to fail.
var broken = Subject{
	Name: "broken", Abilities: []Ability{Token, Lost, Cancel}, Form: LookThenTake(500 * time.Millisecond),
	Control: true, Flaws: []string{"contend", "stale-release"},
}

// LookThenTake is a one-key lock with the two classic mistakes. It checks whether its key is free
// and takes it in a second step, and it releases by deleting the key, whoever's that is by then.
func LookThenTake(gap time.Duration) Library {
	return OnStockSession(func(ctx context.Context, s *concurrency.Session, name string) (Handle, error) {
		client := s.Client()
		for free := false; !free; {
			found, err := client.Get(ctx, name)
			if err != nil {
				return nil, err
			}
			free = found.Count == 0
			if err := await.Sleep(ctx, gap); err != nil {
				return nil, err
			}
		}
		put, err := client.Put(ctx, name, "", clientv3.WithLease(s.Lease()))
		if err != nil {
			return nil, err
		}
		return Plain(s.Ctx(), put.Header.Revision, func(ctx context.Context) error {
			_, err := client.Delete(ctx, name)
			return err
		}), nil
	})
}
