package subjecttest

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/subject"
)

// around is stock's mutex, with a function around each call to acquire.
func around(ctx context.Context, via subject.Connection, p subject.Params,
	call func(ctx context.Context, acquire func() (subject.Handle, error)) (subject.Handle, error),
) (subject.Session, error) {
	s, err := sound("mutex")(ctx, via, p)
	return subject.Session{Lease: s.Lease, Acquire: func(ctx context.Context, name string) (subject.Handle, error) {
		return call(ctx, func() (subject.Handle, error) { return s.Acquire(ctx, name) })
	}}, err
}

// leaseToken uses the start time of its session as its token, as a lock that uses its lease's ID does in effect.
func leaseToken(ctx context.Context, via subject.Connection, p subject.Params) (subject.Session, error) {
	began := time.Now().UnixNano()
	return around(ctx, via, p, func(_ context.Context, acquire func() (subject.Handle, error)) (subject.Handle, error) {
		held, err := acquire()
		if err != nil {
			return nil, err
		}
		return subject.Plain(held.Context(), began, held.Release), nil
	})
}

// onceOnly fails every call on a session but the first.
func onceOnly(ctx context.Context, via subject.Connection, p subject.Params) (subject.Session, error) {
	var used atomic.Bool
	return around(ctx, via, p, func(_ context.Context, acquire func() (subject.Handle, error)) (subject.Handle, error) {
		if used.Swap(true) {
			return nil, errors.New("something went wrong")
		}
		return acquire()
	})
}

// sleeper hangs instead of returning an error.
func sleeper(ctx context.Context, via subject.Connection, p subject.Params) (subject.Session, error) {
	return around(ctx, via, p, func(ctx context.Context, acquire func() (subject.Handle, error)) (subject.Handle, error) {
		held, err := acquire()
		if err != nil {
			<-ctx.Done()
		}
		return held, err
	})
}

// pedantic insists on a header that etcd's proxy leaves out.
func pedantic(ctx context.Context, via subject.Connection, p subject.Params) (subject.Session, error) {
	return around(ctx, via, p, func(ctx context.Context, acquire func() (subject.Handle, error)) (subject.Handle, error) {
		if list, err := via.Client.MemberList(ctx); err != nil || list.Header.GetClusterId() == 0 {
			return nil, errors.Join(errors.New("this is no cluster"), err)
		}
		return acquire()
	})
}

// impatient renews on a new stream each time, and so logs in each time. If that is slow, it begins again.
func impatient(ctx context.Context, via subject.Connection, p subject.Params) (subject.Session, error) {
	client := via.Client
	lease, err := client.Grant(ctx, int64(p.TTL/time.Second))
	if err != nil {
		return subject.Session{}, err
	}
	go func() {
		for pause := p.TTL / 3; await.Sleep(client.Ctx(), pause) == nil; {
			attempt, cancel := context.WithTimeout(client.Ctx(), 300*time.Millisecond)
			if _, err := client.KeepAliveOnce(attempt, lease.ID); err == nil {
				pause = p.TTL / 3
			} else {
				pause = time.Millisecond
			}
			cancel()
		}
	}()
	return trusting.session(client, lease.ID), nil
}

// optimist takes a call that failed for one that succeeded.
func optimist(ctx context.Context, via subject.Connection, p subject.Params) (subject.Session, error) {
	return around(ctx, via, p, func(ctx context.Context, acquire func() (subject.Handle, error)) (subject.Handle, error) {
		if held, err := acquire(); err == nil || ctx.Err() != nil {
			return held, err
		}
		return subject.Plain(via.Client.Ctx(), 1, func(context.Context) error { return nil }), nil
	})
}

// twoStep releases by looking whether the key is still its own, and deleting it in a second request.
var twoStep = subject.OnStockSession(func(ctx context.Context, s *concurrency.Session, name string) (subject.Handle, error) {
	client := s.Client()
	for await.Sleep(ctx, 50*time.Millisecond) == nil {
		take, err := client.Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision(name), "=", 0)).Then(clientv3.OpPut(name, "", clientv3.WithLease(s.Lease()))).Commit()
		if err != nil {
			return nil, err
		}
		if take.Succeeded {
			return subject.Plain(s.Ctx(), take.Header.Revision, func(ctx context.Context) error {
				look, err := client.Get(ctx, name)
				if err == nil && look.Count > 0 && look.Kvs[0].CreateRevision == take.Header.Revision {
					_, err = client.Delete(ctx, name)
				}
				return err
			}), nil
		}
	}
	return nil, ctx.Err()
})
