package recipe

import (
	"context"
	"iter"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/discovery"
	"github.com/etcdlab/etcdlab/election"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

// Ours is the packages session, locks, election and discovery.
var Ours = Library{"ours", func(client *clientv3.Client) Process { return ours{client, session.NewKeeper(client)} }}

type ours struct {
	client *clientv3.Client
	keeper *session.Keeper
}

func (p ours) Close() { p.keeper.Close() }

func (p ours) Open(ctx context.Context, ttl time.Duration) (Session, error) {
	s, err := p.keeper.Open(ctx, ttl)
	return ourSession{s}, err
}

func (p ours) Register(ctx context.Context, service, addr string, ttl time.Duration) (Hold, error) {
	registration, err := discovery.Register(ctx, p.keeper, service, discovery.Instance{Addr: addr}, ttl)
	return Hold{registration.Err, registration.Close}, err
}

func (p ours) Follow(ctx context.Context, service string) iter.Seq2[int, error] {
	return func(yield func(int, error) bool) {
		for instances, err := range discovery.Follow(ctx, p.client, service) {
			if !yield(len(instances), err) {
				return
			}
		}
	}
}

type ourSession struct{ *session.Session }

func (s ourSession) Lock(ctx context.Context, name string) (Hold, error) {
	held, err := locks.New(s.Session, name).Acquire(ctx)
	return Hold{held.Err, held.Release}, err
}

func (s ourSession) Campaign(ctx context.Context, name string) (Hold, error) {
	lead, err := election.New(s.Session, name).Campaign(ctx, candidate)
	return Hold{lead.Err, lead.Resign}, err
}

func (s ourSession) Observe(ctx context.Context, name string) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		for leader, err := range election.Observe(ctx, s.Client(), name) {
			if (err != nil || !leader.Vacant()) && !yield(int64(leader.Token), err) {
				return
			}
		}
	}
}
