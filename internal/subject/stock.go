package subject

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.etcd.io/etcd/client/v3/naming/endpoints"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/locks"
)

// The stock subjects are etcd's own recipes, used as their documentation shows. Their token is
// their key's create revision, and their sign of loss is the end of their session.

var (
	stockMutexFlaws = []string{
		"cut-off", "shared-session", "stuck-waiter", "nested-name", "deadline", "lost-reply",
		"stalled-follower", "restore", "silent-member", "short-outage", "dead-connection",
	}
	stockMutexMistakes    = []string{"late-notice", "late-entry", "unwatched-key", "left-by-release", "left-by-waiter"}
	stockElectionMistakes = append([]string{"dead-waiter"}, stockMutexMistakes...)
	stockElectionFlaws    = append([]string{"dead-waiter", "zombie", "vacancy"}, stockMutexFlaws...)
	stockRegistryFlaws    = []string{"stalled-follower", "dead-connection", "long-outage", "compacted", "stale-member", "sibling-service"}
)

// OnStockSession returns a library whose sessions are those of etcd's concurrency package.
func OnStockSession(acquire func(ctx context.Context, s *concurrency.Session, name string) (Handle, error)) Library {
	return func(ctx context.Context, via Connection, p Params) (Session, error) {
		open := func(context.Context) (*concurrency.Session, error) { return stockSession(via, p.TTL) }
		s, err := open(ctx)
		if err != nil {
			return Session{}, err
		}
		return Session{s.Lease(), replacing(s, func(s *concurrency.Session) bool { return await.Closed(s.Done()) }, open, acquire)}, nil
	}
}

func stockSession(via Connection, ttl time.Duration) (*concurrency.Session, error) {
	return concurrency.NewSession(via.Client, concurrency.WithTTL(int(ttl/time.Second)))
}

var stockMutex = OnStockSession(func(ctx context.Context, s *concurrency.Session, name string) (Handle, error) {
	mutex := concurrency.NewMutex(s, name)
	if err := mutex.Lock(ctx); err != nil {
		return nil, err
	}
	owner := mutex.IsOwner()
	return Plain(s.Ctx(), owner.GetCompare().GetCreateRevision(), mutex.Unlock), nil
})

var stockElection = OnStockSession(func(ctx context.Context, s *concurrency.Session, name string) (Handle, error) {
	candidacy := concurrency.NewElection(s, name)
	if err := candidacy.Campaign(ctx, candidateValue); err != nil {
		return nil, err
	}
	return Plain(s.Ctx(), candidacy.Rev(), candidacy.Resign), nil
})

func stockObserver(ctx context.Context, via Connection, name string) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		s, err := stockSession(via, time.Minute)
		if err != nil {
			yield(nil, err)
			return
		}
		for leader := range concurrency.NewElection(s, name).Observe(ctx) {
			var leaders []string
			for _, kv := range leader.Kvs {
				leaders = append(leaders, string(kv.Value))
			}
			if !yield(leaders, nil) {
				return
			}
		}
	}
}

func stockRegistry(ctx context.Context, via Connection, p Params) (Session, error) {
	return OnStockSession(func(ctx context.Context, s *concurrency.Session, service string) (Handle, error) {
		manager, err := endpoints.NewManager(via.Client, service)
		if err != nil {
			return nil, err
		}
		key := service + "/" + p.Address
		withdraw := func(ctx context.Context) error { return manager.DeleteEndpoint(ctx, key) }
		return Plain(s.Ctx(), 0, withdraw), manager.AddEndpoint(ctx, key, endpoints.Endpoint{Addr: p.Address}, clientv3.WithLease(s.Lease()))
	})(ctx, via, p)
}

// stockFollower does as etcd's gRPC resolver does: it adds up the updates until they end.
func stockFollower(ctx context.Context, via Connection, service string) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		var updates endpoints.WatchChannel
		manager, err := endpoints.NewManager(via.Client, service)
		if err == nil {
			updates, err = manager.NewWatchChannel(ctx)
		}
		if err != nil {
			yield(nil, err)
			return
		}
		known := map[string]string{}
		for batch := range updates {
			for _, update := range batch {
				if known[update.Key] = update.Endpoint.Addr; update.Op == endpoints.Delete {
					delete(known, update.Key)
				}
			}
			if !yield(slices.Sorted(maps.Values(known)), nil) {
				return
			}
		}
	}
}

// Plain returns the Handle of a library whose only sign of loss is the end of its session.
func Plain(session context.Context, token int64, release func(context.Context) error) Handle {
	return plainHandle{session, locks.Token(token), release}
}

type plainHandle struct {
	session context.Context
	token   locks.Token
	release func(context.Context) error
}

func (h plainHandle) Token() locks.Token                { return h.token }
func (h plainHandle) Context() context.Context          { return h.session }
func (h plainHandle) Release(ctx context.Context) error { return errors.Join(h.Err(), h.release(ctx)) }

func (h plainHandle) Err() error {
	if h.session.Err() != nil {
		return errors.New("the session has ended")
	}
	return nil
}
