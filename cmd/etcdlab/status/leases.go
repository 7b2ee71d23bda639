package status

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/connect"
)

const (
	// mostLeases take at least 30 s to read.
	mostLeases = 20_000
	// keysLimit allows for a lease with a million keys, which etcd sends in one reply.
	keysLimit = 30 * time.Second
)

// Lifetime is a lease's TTL and what was left of it when it was read, in whole seconds. It is empty if it is not known.
type Lifetime struct {
	TTL  int64  `json:"ttl,omitempty"`
	Left *int64 `json:"left,omitempty"`
}

// overdue returns for how many seconds at least the lease has gone without renewal, if that is over half
// its TTL. Clients renew after a third, or a half at the latest. etcd rounds down what is left.
func (l Lifetime) overdue() (seconds int64, is bool) {
	if l.Left == nil {
		return 0, false
	}
	seconds = l.TTL - *l.Left - 1
	return seconds, 2*seconds > l.TTL
}

// askLease records a lease's lifetime, and returns its keys if the options ask for them.
func (r *reader) askLease(ctx context.Context, id int64, opts ...clientv3.LeaseOption) ([][]byte, error) {
	resp, err := ask(ctx, r, keysLimit, func(ctx context.Context, via *connect.Route) (*clientv3.LeaseTimeToLiveResponse, error) {
		return via.TimeToLive(ctx, clientv3.LeaseID(id), opts...)
	})
	if err != nil {
		return nil, err
	}
	var life Lifetime
	if resp.GrantedTTL > 0 { // or else it has just ended
		life = Lifetime{resp.GrantedTTL, new(max(resp.TTL, 0))}
	}
	r.leases.Store(id, life)
	return resp.Keys, nil
}

// addLifetimes fills in the lifetimes of the keys' leases. Only etcd's leader knows them.
func (r *reader) addLifetimes(ctx context.Context, keys []*Record) error {
	if r.local {
		return nil
	}
	var missing []int64
	for _, k := range keys {
		if _, known := r.leases.LoadOrStore(k.lease, Lifetime{}); !known && k.lease != 0 {
			missing = append(missing, k.lease)
		}
	}
	err := each(ctx, missing, func(id int64) error {
		_, err := r.askLease(ctx, id)
		return err
	})
	for _, k := range keys {
		life, _ := r.leases.Load(k.lease)
		k.Lifetime, _ = life.(Lifetime)
	}
	return err
}

// listLeases returns every lease in random order, so that the first few are a fair sample.
func (r *reader) listLeases(ctx context.Context) ([]clientv3.LeaseStatus, error) {
	resp, err := ask(ctx, r, answerLimit, func(ctx context.Context, via *connect.Route) (*clientv3.LeaseLeasesResponse, error) {
		return via.Leases(ctx)
	})
	if err != nil {
		return nil, err
	}
	all := resp.Leases
	if len(all) > mostLeases {
		return nil, RefusedError(fmt.Sprintf("the cluster has %d leases, and status reads at most %d; give a --prefix with at most %d keys, or a NAME",
			len(all), mostLeases, mostKeys))
	}
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all, nil
}

// scan adds the keys of some leases to a survey.
func (r *reader) scan(ctx context.Context, leases []clientv3.LeaseStatus, into *survey) error {
	return each(ctx, leases, func(lease clientv3.LeaseStatus) error {
		keys, err := r.askLease(ctx, int64(lease.ID), clientv3.WithAttachedKeys())
		if denied(err) {
			into.forbidden.Add(1)
			return nil
		}
		into.add(int64(lease.ID), keys)
		return err
	})
}
