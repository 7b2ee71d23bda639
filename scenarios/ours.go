package scenarios

import (
	"context"
	"iter"
	"math/rand/v2"
	"sync/atomic"

	"github.com/etcdlab/etcdlab/election"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

// These fit our own libraries to the experiments, as stock.go does for etcd's.

func ourLock(newLock func(*session.Session, seat) locks.Lock) func(context.Context, connection, seat) (contender, error) {
	return func(ctx context.Context, via connection, at seat) (contender, error) {
		s, err := via.keeper.Open(ctx, at.TTL)
		if err != nil {
			return nil, err
		}
		lock := newLock(s, at)
		return func(ctx context.Context) (turn, error) { return lock.Acquire(ctx) }, nil
	}
}

func ourRW(ctx context.Context, via connection, at seat) (contender, error) {
	s, err := via.keeper.Open(ctx, at.TTL)
	if err != nil {
		return nil, err
	}
	rw := locks.NewRW(s, at.Name)
	var turns atomic.Uint64 // goroutines may share a contender, so each turn has a generator of its own
	return func(ctx context.Context) (turn, error) {
		if rand.New(rand.NewPCG(at.Seed, turns.Add(1))).Float64() >= at.Reads {
			return rw.Writer().Acquire(ctx)
		}
		held, err := rw.Reader().Acquire(ctx)
		return sharedTurn{held}, err
	}, nil
}

func ourElection(ctx context.Context, via connection, at seat) (contender, error) {
	s, err := via.keeper.Open(ctx, at.TTL)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (turn, error) {
		lead, err := election.New(s, at.Name).Campaign(ctx, "candidate")
		return leadership{lead}, err
	}, nil
}

func ourObserver(ctx context.Context, via connection, at seat) iter.Seq[bool] {
	return func(yield func(bool) bool) {
		for leader, err := range election.Observe(ctx, via.client, at.Name) {
			if err != nil || !yield(!leader.Vacant()) {
				return
			}
		}
	}
}

type leadership struct{ *election.Leadership }

func (l leadership) Release(ctx context.Context) error { return l.Resign(ctx) }
