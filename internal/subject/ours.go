package subject

import (
	"context"
	"iter"
	"math/rand/v2"
	"sync/atomic"

	"github.com/etcdlab/etcdlab/discovery"
	"github.com/etcdlab/etcdlab/election"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

// These fit our own libraries to the experiments, as stock.go does for etcd's.

func ourSession(ctx context.Context, via Connection, p Params, acquire func(context.Context, *session.Session, string) (Handle, error)) (Session, error) {
	open := func(ctx context.Context) (*session.Session, error) { return via.Keeper.Open(ctx, p.TTL) }
	s, err := open(ctx)
	if err != nil {
		return Session{}, err
	}
	return Session{s.Lease(), replacing(s, func(s *session.Session) bool { return s.Err() != nil }, open, acquire)}, nil
}

func ourLock(newLock func(*session.Session, string, Params) locks.Lock) Library {
	return func(ctx context.Context, via Connection, p Params) (Session, error) {
		return ourSession(ctx, via, p, func(ctx context.Context, s *session.Session, name string) (Handle, error) {
			return newLock(s, name, p).Acquire(ctx)
		})
	}
}

func ourRW(ctx context.Context, via Connection, p Params) (Session, error) {
	var calls atomic.Uint64 // Goroutines may share a session, so each call has a generator of its own.
	return ourSession(ctx, via, p, func(ctx context.Context, s *session.Session, name string) (Handle, error) {
		rw := locks.NewRW(s, name)
		if rand.New(rand.NewPCG(p.Seed, calls.Add(1))).Float64() >= p.Reads {
			return rw.Writer().Acquire(ctx)
		}
		held, err := rw.Reader().Acquire(ctx)
		return Shared{held}, err
	})
}

func ourElection(ctx context.Context, via Connection, p Params) (Session, error) {
	return ourSession(ctx, via, p, func(ctx context.Context, s *session.Session, name string) (Handle, error) {
		lead, err := election.New(s, name).Campaign(ctx, candidateValue)
		return leadership{lead}, err
	})
}

const candidateValue = "candidate"

type leadership struct{ *election.Leadership }

func (l leadership) Release(ctx context.Context) error { return l.Resign(ctx) }

func ourObserver(ctx context.Context, via Connection, name string) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		for leader, err := range election.Observe(ctx, via.Client, name) {
			var leaders []string
			if !leader.Vacant() {
				leaders = []string{leader.Value}
			}
			if !yield(leaders, err) {
				return
			}
		}
	}
}

func ourRegistry(_ context.Context, via Connection, p Params) (Session, error) {
	return Session{Acquire: func(ctx context.Context, service string) (Handle, error) {
		registration, err := discovery.Register(ctx, via.Keeper, service, discovery.Instance{Addr: p.Address}, p.TTL)
		if err != nil {
			return nil, err
		}
		return Plain(via.Client.Ctx(), 0, registration.Close), nil
	}}, nil
}

func ourFollower(ctx context.Context, via Connection, service string) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		for instances, err := range discovery.Follow(ctx, via.Client, service) {
			addresses := make([]string, len(instances))
			for i, instance := range instances {
				addresses[i] = instance.Addr
			}
			if !yield(addresses, err) {
				return
			}
		}
	}
}
