package subjecttest

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/locks"
)

func faulty() subject.Catalogue {
	return subject.Catalogue{
		{Name: "careless", Abilities: queued, Form: careless},
		{Name: "careless-election", Kind: subject.Election, Abilities: queued, Form: careless},
		{Name: "unfair", Abilities: queued, Form: subject.Library(newestFirst)},
		{Name: "unfair-election", Kind: subject.Election, Abilities: queued, Form: subject.Library(newestFirst)},
		{Name: "deaf-election", Kind: subject.Election, Abilities: queued, Form: altered("election", deaf)},
		{Name: "racy", Abilities: []subject.Ability{subject.Token, subject.Lost, subject.Cancel}, Form: subject.LookThenTake(0)},
		{Name: "alarmist", Abilities: queued, Form: altered("queue", alarmist)},
		{Name: "lease-token", Abilities: queued, Form: subject.Library(leaseToken)},
		{Name: "once-only", Abilities: queued, Form: subject.Library(onceOnly)},
		{Name: "sleeper", Abilities: queued, Form: subject.Library(sleeper)},
		{Name: "two-step", Abilities: []subject.Ability{subject.Token, subject.Lost}, Form: twoStep},
		{Name: "optimist", Abilities: queued, Form: subject.Library(optimist)},
		{Name: "pedantic", Abilities: queued, Form: subject.Library(pedantic)},
		{Name: "impatient", Abilities: queued, Form: subject.Library(impatient)},
		{Name: "rude-reader", Abilities: append(slices.Clip(queued), subject.Readers), Form: subject.Library(rudeReader)},
	}
}

// altered is a built-in subject whose holds are passed through a function.
func altered(name string, alter func(subject.Handle) subject.Handle) subject.Library {
	return func(ctx context.Context, via subject.Connection, p subject.Params) (subject.Session, error) {
		s, err := sound(name)(ctx, via, p)
		return subject.Session{Lease: s.Lease, Acquire: func(ctx context.Context, name string) (subject.Handle, error) {
			held, err := s.Acquire(ctx, name)
			if err != nil {
				return nil, err
			}
			return alter(held), nil
		}}, err
	}
}

// alarmist hands out a context that has ended already.
func alarmist(held subject.Handle) subject.Handle {
	ctx, cancel := context.WithCancel(held.Context())
	cancel()
	return subject.Plain(ctx, int64(held.Token()), held.Release)
}

// deaf goes on reporting that it leads for two seconds after it is first told otherwise.
func deaf(held subject.Handle) subject.Handle {
	ctx, cancel := context.WithCancel(context.Background())
	context.AfterFunc(held.Context(), func() { time.AfterFunc(2*time.Second, cancel) })
	return subject.Plain(ctx, int64(held.Token()), held.Release)
}

// rudeReader is sound for writers, but its readers wait for nobody.
func rudeReader(ctx context.Context, via subject.Connection, p subject.Params) (subject.Session, error) {
	if p.Reads > 0 {
		return careless(ctx, via, p)
	}
	return sound("rw")(ctx, via, p)
}

// careless joins the queue and does not wait. Its tokens mostly grow, so only a witness can tell.
var careless = subject.OnStockSession(func(ctx context.Context, s *concurrency.Session, name string) (subject.Handle, error) {
	put, err := s.Client().Put(ctx, name, "", clientv3.WithLease(s.Lease()))
	if err != nil {
		return nil, err
	}
	return subject.Plain(s.Ctx(), put.Header.Revision, func(context.Context) error { return nil }), nil
})

// newestFirst excludes properly, but only the latest waiter may try for the lock.
func newestFirst(ctx context.Context, via subject.Connection, p subject.Params) (subject.Session, error) {
	s, err := via.Keeper.Open(ctx, p.TTL)
	if err != nil {
		return subject.Session{}, err
	}
	return subject.Session{Lease: s.Lease(), Acquire: func(ctx context.Context, name string) (subject.Handle, error) {
		waiters := name + "-waiters/"
		ticket := waiters + rand.Text()
		if _, err := via.Client.Put(ctx, ticket, "", clientv3.WithLease(s.Lease())); err != nil {
			return nil, err
		}
		for await.Sleep(ctx, 10*time.Millisecond) == nil {
			look, err := via.Client.Txn(ctx).Then(clientv3.OpGet(waiters, clientv3.WithLastCreate()...), clientv3.OpGet(name, clientv3.WithPrefix())).Commit()
			if err != nil {
				return nil, err
			}
			tickets, all := look.Responses[0].GetResponseRange(), look.Responses[1].GetResponseRange()
			if len(tickets.Kvs) > 0 && string(tickets.Kvs[0].Key) == ticket && all.Count == tickets.Count {
				held, err := locks.New(s, name).Acquire(ctx)
				if err == nil {
					_, err = via.Client.Delete(ctx, ticket)
				}
				return held, err
			}
		}
		return nil, ctx.Err()
	}}, nil
}
