package connect_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/namespace"

	"github.com/etcdlab/etcdlab/internal/client/connect"
	"github.com/etcdlab/etcdlab/internal/client/cost"
	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/lab/link"
	"github.com/etcdlab/etcdlab/internal/must"
)

func TestMain(m *testing.M) { libtest.Main(m) }

type wrapper struct{ clientv3.KV }

func TestNamespaceIsKnownOnlyIfNothingElseWrapsTheClient(t *testing.T) {
	t.Parallel()
	other := libtest.PlainClient(t, labtest.Shared().Endpoints())
	for name, test := range map[string]struct {
		wrap   func(clientv3.KV) clientv3.KV
		prefix string
		plain  bool
	}{
		"bare":            {func(kv clientv3.KV) clientv3.KV { return kv }, "", true},
		"two namespaces":  {func(kv clientv3.KV) clientv3.KV { return namespace.NewKV(namespace.NewKV(kv, "a/"), "b/") }, "a/b/", true},
		"wrapped outside": {func(kv clientv3.KV) clientv3.KV { return wrapper{namespace.NewKV(kv, "a/")} }, "", false},
		"wrapped inside":  {func(kv clientv3.KV) clientv3.KV { return namespace.NewKV(wrapper{kv}, "a/") }, "a/", false},
		"another's":       {func(clientv3.KV) clientv3.KV { return other.KV }, "", false},
	} {
		client := libtest.PlainClient(t, labtest.Shared().Endpoints())
		client.KV = test.wrap(client.KV)
		if prefix, plain := connect.For(client).Namespace(); prefix != test.prefix || plain != test.plain {
			t.Errorf("%s: got %q and %v, want %q and %v", name, prefix, plain, test.prefix, test.plain)
		}
	}
}

// connected returns a client that has a connection through a link.
func connected(t *testing.T) (*clientv3.Client, *link.Link, *cost.Traffic) {
	t.Parallel()
	l, traffic := must.Get(labtest.Sandbox(t).Link()), new(cost.Traffic)
	client := libtest.PlainClient(t, l.Endpoints(), traffic.Option())
	must.Get(client.Get(labtest.Context(t), t.Name()))
	return client, l, traffic
}

func TestForgottenConnectionIsBypassedUntilItsEndpointGoes(t *testing.T) {
	client, l, _ := connected(t)
	ctx, sandbox := labtest.Context(t), labtest.Sandbox(t)
	client.KV = namespace.NewKV(client.KV, sandbox.Prefix)
	link := connect.For(client)
	own := link.Route()
	l.Forget()
	labtest.Eventually(t, "the route is replaced", func() bool {
		<-link.Repair()
		return own.Context().Err() != nil
	})
	bypass := link.Route()
	must.Get(bypass.Put(ctx, "key", ""))
	libtest.AwaitKeys(t, labtest.Client(t, sandbox), sandbox.Prefix+"key", 1)

	client.SetEndpoints(labtest.Shared().Endpoints()...)
	if link.Route() == bypass {
		t.Error("the route still uses an endpoint that the caller has dropped")
	}
}

func TestWrappedClientIsNeverBypassed(t *testing.T) {
	client, l, traffic := connected(t)
	client.KV = wrapper{client.KV}
	l.Forget()
	for range 3 {
		<-connect.For(client).Repair()
	}
	if n := traffic.Connections.Load(); n != 1 {
		t.Errorf("%d connections", n)
	}
}

func TestRepairKeepsTheRouteWhileNothingAnswers(t *testing.T) {
	client, l, traffic := connected(t)
	link := connect.For(client)
	own := link.Route()
	l.Stall()
	<-link.Repair()
	if n := traffic.Connections.Load(); link.Route() != own || n > 2 {
		t.Errorf("%d connections; the route was kept: %v", n, link.Route() == own)
	}
}

func TestCallsThatMeetAnExpiredTokenShareALogin(t *testing.T) {
	libtest.Long(t)
	cluster, login := libtest.WithPasswords(t, time.Second)
	ctx, traffic := labtest.Context(t), new(cost.Traffic)
	link := connect.For(libtest.PlainClient(t, cluster.Endpoints(), login, traffic.Option()))
	time.Sleep(3 * time.Second)
	confirm := func(ctx context.Context) error {
		_, err := link.Route().Confirm(ctx)
		return err
	}
	var calls sync.WaitGroup
	var answered atomic.Int64
	for range 20 {
		calls.Go(func() {
			if confirm(ctx) == nil {
				answered.Add(1)
			}
		})
	}
	calls.Wait()
	if err := confirm(ctx); err != nil || answered.Load() == 0 {
		t.Fatal(errors.Join(errors.New("the token was not replaced"), err))
	}
	if n := traffic.Logins.Load(); n > 4 {
		t.Errorf("%d logins", n)
	}
}
