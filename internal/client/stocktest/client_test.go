package stocktest_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/namespace"
	"google.golang.org/grpc"

	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/client/recipe"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

func namespaced(client *clientv3.Client, prefix string) *clientv3.Client {
	client.KV = namespace.NewKV(client.KV, prefix)
	client.Watcher = namespace.NewWatcher(client.Watcher, prefix)
	client.Lease = namespace.NewLease(client.Lease, prefix)
	return client
}

func TestClientsHoweverTheyWereMade(t *testing.T) {
	t.Parallel()
	each(t, map[string]func(*testing.T) func() *clientv3.Client{
		"namespaced": func(t *testing.T) func() *clientv3.Client {
			return func() *clientv3.Client {
				return namespaced(libtest.PlainClient(t, labtest.Shared().Endpoints()), "tenant/")
			}
		},
		"with a wrapped KV": func(t *testing.T) func() *clientv3.Client {
			return func() *clientv3.Client {
				client := libtest.PlainClient(t, labtest.Shared().Endpoints())
				client.KV = tracedKV{client.KV}
				return client
			}
		},
		// etcd's v3client makes such a client for a program that embeds the server.
		"without a connection": func(t *testing.T) func() *clientv3.Client {
			return func() *clientv3.Client {
				parts := libtest.PlainClient(t, labtest.Shared().Endpoints())
				client := clientv3.NewCtxClient(parts.Ctx())
				client.KV, client.Lease, client.Watcher = parts.KV, parts.Lease, parts.Watcher
				return client
			}
		},
		"with a token and no password": func(t *testing.T) func() *clientv3.Client {
			r := secured(t, lab.Config{TokenTTL: time.Hour})
			root := r.cluster.Config().Auth
			token := must.Get(r.admin.Authenticate(r.ctx, root.Username, root.Password)).Token
			return func() *clientv3.Client { return r.client(func(config *clientv3.Config) { config.Token = token }) }
		},
	}, func(r rig, setUp func(*testing.T) func() *clientv3.Client) {
		connect := setUp(r.T)
		var checks []func()
		for _, library := range libraries {
			r := r
			r.name += library.Name
			first, second := library.On(connect()), library.On(connect())
			registration := r.held(first.Register(r.ctx, r.name, "10.0.0.7:80", ttl))
			hold, s := r.held(r.open(first, ttl).Lock(r.ctx, r.name+"-lock")), r.open(second, ttl)
			waiter := libtest.Go(r.ctx, func(ctx context.Context) (recipe.Hold, error) { return s.Lock(ctx, r.name+"-lock") })
			checks = append(checks, func() {
				waiter.StaysBlocked(r)
				r.ok(errors.Join(hold.Err(), registration.Err(), hold.Release(r.ctx)))
				r.ok(r.held(waiter.Wait()).Release(r.ctx))
				if found := r.firstList(r.ctx, second); found != 1 {
					r.Errorf("%s found %d instances", library.Name, found)
				}
			})
		}
		outlastTTL()
		for _, check := range checks {
			check()
		}
	})
}

// A dialer may know its endpoints only by their exact names, as one for a tunnel does.
func TestOnlyTheCallersEndpointsAreDialled(t *testing.T) {
	t.Parallel()
	each(t, libraries, func(r rig, library recipe.Library) {
		l := r.link()
		var strays sync.Map
		client := r.client(lab.Via(l.Endpoints()...), lab.Dial(grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			if address != l.Endpoints()[0] {
				strays.Store(address, true)
				return nil, errors.New("no tunnel leads there")
			}
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		})))
		s := r.open(library.On(client), libtest.LongTTL)

		// A silent connection is what could tempt a library to meddle. Meanwhile the caller sets its endpoints, as
		// AutoSyncInterval does. It does so seldom, because etcd's own Dial reads them without the lock.
		l.Forget()
		ctx, cancel := context.WithTimeout(r.ctx, 4*time.Second)
		defer cancel()
		libtest.Go(ctx, func(ctx context.Context) (recipe.Hold, error) { return s.Lock(ctx, r.name) })
		for i := 0; ctx.Err() == nil; i++ {
			time.Sleep(time.Millisecond)
			if got := client.Endpoints(); !slices.Equal(got, l.Endpoints()) {
				strays.Store(fmt.Sprint(got), true)
			}
			if i%2000 == 100 {
				client.SetEndpoints(l.Endpoints()...)
			}
		}
		for stray := range strays.Range {
			r.Errorf("the client was pointed at %v, and not at %v", stray, l.Endpoints())
		}
	})
}

// Closing a namespaced Watcher during a call of its Watch is a data race, and can panic. A caller
// can keep its own calls away from Close, and must be able to do that for a library's too.
func TestNoWatchCallOutlastsTheLibrary(t *testing.T) {
	t.Parallel()
	each(t, libraries, func(r rig, library recipe.Library) {
		l := r.link()
		client := namespaced(r.client(lab.Via(l.Endpoints()...)), "tenant/")
		watcher := &countingWatcher{Watcher: client.Watcher}
		client.Watcher = watcher
		process := library.On(client)
		s := r.open(process, libtest.LongTTL)
		r.held(s.Campaign(r.ctx, r.name+"-election"))
		r.held(s.Lock(r.ctx, r.name))
		l.Stall() // Watch waits for etcd's answer.
		time.Sleep(time.Second)
		process.Close()
		if n := watcher.calls.Load(); n > 0 {
			r.Errorf("%d calls of Watch are still under way", n)
		}
	})
}

// countingWatcher counts the calls of Watch that have not returned.
type countingWatcher struct {
	clientv3.Watcher
	calls atomic.Int64
}

func (w *countingWatcher) Watch(ctx context.Context, key string, options ...clientv3.OpOption) clientv3.WatchChan {
	w.calls.Add(1)
	defer w.calls.Add(-1)
	return w.Watcher.Watch(ctx, key, options...)
}

// tracedKV stands for a wrapper that traces or counts a client's requests.
type tracedKV struct{ clientv3.KV }
