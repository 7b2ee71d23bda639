package lab

import (
	"context"
	"sync"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// LockFolder is what Python's etcd3 and etcd3gw put before the name of a lock.
const LockFolder = "/locks/"

// AdoptForeign has the sandbox also remove what clients that are not ours leave behind: keys named
// after its prefix, and the leases that were seen on them. Call it before such a client starts.
func (s *Sandbox) AdoptForeign() error {
	client := s.lab.admin
	now, err := client.Get(s.ctx, s.Prefix, clientv3.WithCountOnly())
	if err != nil {
		return err
	}
	var mu sync.Mutex
	leases := map[clientv3.LeaseID]bool{}
	var watching sync.WaitGroup
	prefixes := []string{s.Prefix, LockFolder + s.Prefix}
	for _, prefix := range prefixes {
		watching.Go(func() {
			for response := range client.Watch(s.ctx, prefix, clientv3.WithPrefix(), clientv3.WithRev(now.Header.Revision+1)) {
				mu.Lock()
				for _, event := range response.Events {
					leases[clientv3.LeaseID(event.Kv.Lease)] = true
				}
				mu.Unlock()
			}
		})
	}
	s.onClose(func() {
		watching.Wait()
		for _, prefix := range prefixes {
			s.lab.tidyIfAllowed(func(ctx context.Context) error {
				deleted, err := client.Delete(ctx, prefix, clientv3.WithPrefix(), clientv3.WithPrevKV())
				if err == nil {
					for _, key := range deleted.PrevKvs {
						leases[clientv3.LeaseID(key.Lease)] = true
					}
				}
				return err
			})
		}
		delete(leases, clientv3.NoLease)
		for lease := range leases {
			s.lab.tidyIfAllowed(func(ctx context.Context) error {
				// A lease that still has keys serves something else too.
				state, err := client.TimeToLive(ctx, lease, clientv3.WithAttachedKeys())
				if err == nil && state.TTL >= 0 && len(state.Keys) == 0 {
					s.adopt(state.ID)
				}
				return err
			})
		}
	})
	return nil
}

// tidyIfAllowed leaves it to the rest of the sandbox's clean-up to report that etcd is away.
func (l *Lab) tidyIfAllowed(request func(context.Context) error) {
	_ = l.tidy(func(ctx context.Context) error { return unless(request(ctx), rpctypes.ErrPermissionDenied) })
}
