package scenarios

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/locks"
)

// faultySubjects prove that the checks can fail.
var faultySubjects = []oldSubject{
	{name: "careless", family: lockFamily, queued: true, join: careless},
	{name: "careless-election", family: electionFamily, queued: true, join: careless},
	{name: "unfair", family: lockFamily, queued: true, join: newestFirst},
	{name: "unfair-election", family: electionFamily, queued: true, join: newestFirst},
	{name: "deaf-election", family: electionFamily, queued: true, join: deaf},
	{name: "hasty-election", family: electionFamily, queued: true, join: naiveLock},
	{name: "racy", family: lockFamily, join: func(_ context.Context, via connection, at seat) (contender, error) { return lookThenTake(via, at, 0) }},
	{name: "alarmist", family: lockFamily, queued: true, join: alarmist},
	{name: "rude-reader", family: lockFamily, queued: true, shares: true, join: rudeReader},
}

// alarmist hands out a context that has ended already.
func alarmist(ctx context.Context, via connection, at seat) (contender, error) {
	acquire, err := ourElection(ctx, via, at)
	return func(ctx context.Context) (turn, error) {
		held, err := acquire(ctx)
		return alarmedTurn{held}, err
	}, err
}

type alarmedTurn struct{ turn }

func (t alarmedTurn) Context() context.Context {
	ctx, cancel := context.WithCancel(t.turn.Context())
	cancel()
	return ctx
}

// rudeReader is sound for writers, but its readers wait for nobody.
func rudeReader(ctx context.Context, via connection, at seat) (contender, error) {
	if at.Reads > 0 {
		return careless(ctx, via, at)
	}
	return ourRW(ctx, via, at)
}

// deaf goes on believing that it leads for two seconds after it is first told otherwise.
func deaf(ctx context.Context, via connection, at seat) (contender, error) {
	campaign, err := ourElection(ctx, via, at)
	return func(ctx context.Context) (turn, error) {
		held, err := campaign(ctx)
		return &deafTurn{turn: held}, err
	}, err
}

type deafTurn struct {
	turn
	told time.Time
}

func (t *deafTurn) Err() error {
	if t.turn.Err() != nil && t.told.IsZero() {
		t.told = time.Now()
	}
	if time.Since(t.told) < 2*time.Second {
		return nil
	}
	return t.turn.Err()
}

// careless joins the queue and does not wait. Its tokens mostly grow, so only the witness can tell.
func careless(_ context.Context, via connection, at seat) (contender, error) {
	s, err := stockSession(via, at)
	return func(ctx context.Context) (turn, error) {
		put, err := via.client.Put(ctx, at.Name, "", clientv3.WithLease(s.Lease()))
		if err != nil {
			return nil, err
		}
		return stockTurn{s, locks.Token(put.Header.Revision), func(context.Context) error { return nil }}, nil
	}, err
}

var tickets atomic.Int64

// newestFirst excludes properly, but only the latest waiter may try for the lock.
func newestFirst(ctx context.Context, via connection, at seat) (contender, error) {
	s, err := via.keeper.Open(ctx, at.TTL)
	if err != nil {
		return nil, err
	}
	waiters := at.Name + "-waiters/"
	return func(ctx context.Context) (turn, error) {
		ticket := fmt.Sprint(waiters, tickets.Add(1))
		if _, err := via.client.Put(ctx, ticket, "", clientv3.WithLease(s.Lease())); err != nil {
			return nil, err
		}
		for await.Sleep(ctx, 10*time.Millisecond) == nil {
			look, err := via.client.Txn(ctx).Then(clientv3.OpGet(waiters, clientv3.WithLastCreate()...), clientv3.OpGet(at.Name, clientv3.WithPrefix())).Commit()
			if err != nil {
				return nil, err
			}
			tickets, all := look.Responses[0].GetResponseRange(), look.Responses[1].GetResponseRange()
			if string(tickets.Kvs[0].Key) == ticket && all.Count == tickets.Count {
				held, err := locks.NewQueue(s, at.Name).Acquire(ctx)
				if err == nil {
					_, err = via.client.Delete(ctx, ticket)
				}
				return held, err
			}
		}
		return nil, ctx.Err()
	}, nil
}
