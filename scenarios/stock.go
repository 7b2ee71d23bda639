package scenarios

import (
	"context"
	"errors"
	"iter"
	"time"

	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/etcdlab/etcdlab/locks"
)

// The stock subjects are etcd's own recipes, used as their documentation shows. Their token is
// their key's create revision, and their sign of loss is the end of their session.

func stockMutex(_ context.Context, via connection, at seat) (contender, error) {
	s, err := stockSession(via, at)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (turn, error) {
		mutex := concurrency.NewMutex(s, at.Name)
		if err := mutex.Lock(ctx); err != nil {
			return nil, err
		}
		owner := mutex.IsOwner()
		return stockTurn{s, locks.Token(owner.GetCompare().GetCreateRevision()), mutex.Unlock}, nil
	}, nil
}

func stockElection(_ context.Context, via connection, at seat) (contender, error) {
	s, err := stockSession(via, at)
	if err != nil {
		return nil, err
	}
	candidacy := concurrency.NewElection(s, at.Name)
	return func(ctx context.Context) (turn, error) {
		if err := candidacy.Campaign(ctx, "candidate"); err != nil {
			return nil, err
		}
		return stockTurn{s, locks.Token(candidacy.Rev()), candidacy.Resign}, nil
	}, nil
}

func stockObserver(ctx context.Context, via connection, at seat) iter.Seq[bool] {
	return func(yield func(bool) bool) {
		s, err := stockSession(via, at)
		if err != nil {
			return
		}
		for leader := range concurrency.NewElection(s, at.Name).Observe(ctx) {
			if !yield(len(leader.Kvs) > 0) {
				return
			}
		}
	}
}

func stockSession(via connection, at seat) (*concurrency.Session, error) {
	return concurrency.NewSession(via.client, concurrency.WithTTL(int(at.TTL/time.Second)))
}

type stockTurn struct {
	session *concurrency.Session
	token   locks.Token
	release func(context.Context) error
}

func (t stockTurn) Token() locks.Token       { return t.token }
func (t stockTurn) Context() context.Context { return t.session.Ctx() }

func (t stockTurn) Err() error {
	if t.session.Ctx().Err() != nil {
		return errors.New("the stock session has ended")
	}
	return nil
}

func (t stockTurn) Release(ctx context.Context) error { return errors.Join(t.Err(), t.release(ctx)) }
