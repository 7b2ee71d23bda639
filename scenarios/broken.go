package scenarios

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/locks"
)

// brokenLock is the control, which proves that check can see. It looks whether its key is free and
// then takes it, in two steps. The gap between them is wide, so that its failure is certain.
func brokenLock(_ context.Context, via connection, at seat) (contender, error) {
	return lookThenTake(via, at, 500*time.Millisecond)
}

func lookThenTake(via connection, at seat, gap time.Duration) (contender, error) {
	s, err := stockSession(via, at)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (turn, error) {
		for free := false; !free; {
			look, err := via.client.Get(ctx, at.Name)
			if err != nil {
				return nil, err
			}
			free = look.Count == 0
			if err := await.Sleep(ctx, gap); err != nil {
				return nil, err
			}
		}
		put, err := via.client.Put(ctx, at.Name, "", clientv3.WithLease(s.Lease()))
		if err != nil {
			return nil, err
		}
		return stockTurn{s, locks.Token(put.Header.Revision), func(ctx context.Context) error {
			_, err := via.client.Delete(ctx, at.Name)
			return err
		}}, nil
	}, nil
}
