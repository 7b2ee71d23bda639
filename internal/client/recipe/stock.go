package recipe

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.etcd.io/etcd/client/v3/naming/endpoints"
)

// Stock is etcd's packages concurrency and naming/endpoints.
var Stock = Library{"stock", func(client *clientv3.Client) Process { return stock{client} }}

type stock struct{ client *clientv3.Client }

func (stock) Close() {}

func (p stock) Open(ctx context.Context, ttl time.Duration) (Session, error) { return p.open(ctx, ttl) }

func (p stock) open(ctx context.Context, ttl time.Duration) (stockSession, error) {
	seconds := int(ttl / time.Second)
	lease, err := p.client.Grant(ctx, int64(seconds)) // NewSession's own grant cannot be bounded without ending the session too.
	if err != nil {
		return stockSession{}, err
	}
	s, err := concurrency.NewSession(p.client, concurrency.WithTTL(seconds), concurrency.WithLease(lease.ID))
	return stockSession{s}, err
}

func (p stock) Register(ctx context.Context, service, addr string, ttl time.Duration) (Hold, error) {
	manager, err := endpoints.NewManager(p.client, service)
	if err != nil {
		return Hold{}, err
	}
	s, err := p.open(ctx, ttl)
	if err != nil {
		return Hold{}, err
	}
	err = manager.AddEndpoint(ctx, service+"/"+addr, endpoints.Endpoint{Addr: addr}, clientv3.WithLease(s.Lease()))
	return Hold{s.Err, func(context.Context) error { return s.Close() }}, err
}

func (p stock) Follow(ctx context.Context, service string) iter.Seq2[int, error] {
	return func(yield func(int, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		manager, err := endpoints.NewManager(p.client, service)
		var changes endpoints.WatchChannel
		if err == nil {
			changes, err = manager.NewWatchChannel(ctx)
		}
		if err != nil {
			yield(0, err)
			return
		}
		defer func() { // The manager's goroutine ends only if its channel is read to the end.
			cancel()
			for range changes { //nolint:revive // there is nothing to do with them
			}
		}()
		listed := map[string]bool{}
		for updates := range changes {
			for _, update := range updates {
				if update.Op == endpoints.Add {
					listed[update.Key] = true
				} else {
					delete(listed, update.Key)
				}
			}
			if !yield(len(listed), nil) {
				return
			}
		}
		yield(0, cmp.Or(ctx.Err(), errWatchEnded))
	}
}

type stockSession struct{ *concurrency.Session }

func (s stockSession) Err() error {
	select {
	case <-s.Done():
		return concurrency.ErrSessionExpired
	default:
		return nil
	}
}

func (s stockSession) Lock(ctx context.Context, name string) (Hold, error) {
	mutex := concurrency.NewMutex(s.Session, name)
	return Hold{s.Err, mutex.Unlock}, mutex.Lock(ctx)
}

func (s stockSession) Campaign(ctx context.Context, name string) (Hold, error) {
	election := concurrency.NewElection(s.Session, name)
	return Hold{s.Err, election.Resign}, election.Campaign(ctx, candidate)
}

func (s stockSession) Observe(ctx context.Context, name string) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		for leader := range concurrency.NewElection(s.Session, name).Observe(ctx) {
			if !yield(leader.Kvs[0].CreateRevision, nil) {
				return
			}
		}
		yield(0, cmp.Or(ctx.Err(), errWatchEnded))
	}
}

var errWatchEnded = errors.New("stock's watch has ended")
