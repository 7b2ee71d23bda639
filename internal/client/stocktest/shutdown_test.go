package stocktest_test

import (
	"context"
	"maps"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/client/recipe"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/link"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/locks"
)

// A shutdown takes the rig's name, calls sigterm, which ends ctx, and then lets go with that same context.
type shutdown func(ctx context.Context, r rig, client *clientv3.Client, sigterm func()) error

func shutdownOf(kind kind) shutdown {
	return func(ctx context.Context, r rig, client *clientv3.Client, sigterm func()) error {
		hold := r.held(kind(r, client)(ctx))
		sigterm()
		return hold.Release(ctx)
	}
}

var shutdowns = map[string]shutdown{
	"Release":          shutdownOf(kinds["lock"]),
	"reader's Release": shutdownOf(kinds["reader"]),
	"cas's Release":    shutdownOf(kinds["cas"]),
	"Resign":           shutdownOf(kinds["election"]),
	"Do": func(ctx context.Context, r rig, client *clientv3.Client, sigterm func()) error {
		return locks.Do(ctx, locks.New(r.session(client), r.name), func(context.Context, *locks.Held) error {
			sigterm()
			return nil
		})
	},
	"Session.Close": func(ctx context.Context, r rig, client *clientv3.Client, sigterm func()) error {
		s := r.session(client)
		must.Get(locks.New(s, r.name).Acquire(ctx))
		sigterm()
		return s.Close(ctx)
	},
	"Registration.Close": func(ctx context.Context, r rig, client *clientv3.Client, sigterm func()) error {
		registration := r.held(recipe.Ours.On(client).Register(ctx, r.name, "10.0.0.7:80", libtest.LongTTL))
		sigterm()
		return registration.Release(ctx)
	},
}

func (r rig) link() *link.Link {
	l := must.Get(link.New(context.Background(), r.cluster.Endpoints()...))
	r.Cleanup(l.Close)
	return l
}

// exit runs a shutdown as a process would that exits straight after it: nothing that it sends later arrives.
func (r rig) exit(shut shutdown, atSigterm func(*link.Link)) error {
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	l := r.link()
	defer l.Sever()
	return shut(ctx, r, r.client(lab.Via(l.Endpoints()...)), func() {
		atSigterm(l)
		cancel()
	})
}

func TestLettingGoWithAnEndedContextReachesEtcd(t *testing.T) {
	t.Parallel()
	each(t, shutdowns, func(r rig, shut shutdown) {
		// A busy machine may use up the short time that such a call allows. It then says so, and gets another try.
		var err error
		for range 3 {
			r.name += "+"
			if err = r.exit(shut, func(l *link.Link) { l.Delay(10 * time.Millisecond) }); err == nil {
				break
			}
		}
		if keys := r.keys(); err != nil || keys > 0 {
			r.Errorf("it left %d keys, and returned %v", keys, err)
		}
	})
}

func TestLettingGoWithAnEndedContextSaysIfItFailed(t *testing.T) {
	t.Parallel()
	all := map[string]shutdown{"stock's Unlock": shutdownOf(kinds["stock's mutex"])}
	maps.Copy(all, shutdowns)
	each(t, all, func(r rig, shut shutdown) {
		if err := r.exit(shut, (*link.Link).Stall); err == nil {
			r.Error("it returned nil, although etcd was out of reach")
		}
		if r.ctx.Err() != nil {
			r.Error("it did not return until the test had run out of time")
		}
	})
}

// A process that is told to stop while it waits exits as soon as the call has returned. Its key would block the queue for a TTL.
func TestCancelledWaitLeavesNoKeyBehind(t *testing.T) {
	t.Parallel()
	each(t, kinds, func(r rig, kind kind) {
		for range 3 { // as above
			r.name += "+"
			r.held(kinds["stock's mutex"](r, r.admin)(r.ctx))
			_ = r.exit(func(ctx context.Context, r rig, client *clientv3.Client, sigterm func()) error {
				waiter := libtest.Go(ctx, kind(r, client))
				waiter.StaysBlocked(r)
				sigterm()
				_, err := waiter.Wait()
				return err
			}, func(l *link.Link) { l.Delay(10 * time.Millisecond) })
			if r.keys() == 1 {
				return
			}
		}
		r.Error("its key is still in the queue")
	})
}
