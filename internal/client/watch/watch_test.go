package watch_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/etcdlab/etcdlab/internal/client/cost"
	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/client/watch"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

func TestMain(m *testing.M) { libtest.Main(m) }

// onStream shows see the context of each stream that a client opens.
func onStream(see func(context.Context)) lab.Option {
	return lab.Dial(grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn,
		method string, open grpc.Streamer, options ...grpc.CallOption,
	) (grpc.ClientStream, error) {
		see(ctx)
		return open(ctx, desc, conn, method, options...)
	}))
}

// start returns once the watch exists. The call ends with the watch.
func start(ctx context.Context, t *testing.T, client *clientv3.Client, key string) *libtest.Call[struct{}] {
	var created atomic.Bool
	call := libtest.Go(ctx, func(ctx context.Context) (struct{}, error) {
		for range watch.Responses(ctx, client, key) {
			created.Store(true)
		}
		return struct{}{}, ctx.Err()
	})
	labtest.Eventually(t, "the watch exists", created.Load)
	return call
}

func TestEachCallersMetadataReachesEtcd(t *testing.T) {
	t.Parallel()
	sent := make(chan []string, 10)
	client := libtest.PlainClient(t, labtest.Shared().Endpoints(), onStream(func(ctx context.Context) {
		md, _ := metadata.FromOutgoingContext(ctx)
		sent <- md.Get("tenant")
	}))
	for _, tenant := range []string{"a", "b"} {
		start(metadata.AppendToOutgoingContext(labtest.Context(t), "tenant", tenant), t, client, t.Name())
		if got := <-sent; !slices.Equal(got, []string{tenant}) {
			t.Errorf("the stream carries %q, want %q", got, tenant)
		}
	}
}

func TestWatchesThatLeaveBeforeTheyAreAcknowledgedLeaveNoStream(t *testing.T) {
	t.Parallel()
	link := must.Get(labtest.Sandbox(t).Link())
	var opened, open atomic.Int64
	client := libtest.PlainClient(t, link.Endpoints(), onStream(func(ctx context.Context) {
		open.Add(1)
		opened.Add(1)
		context.AfterFunc(ctx, func() { open.Add(-1) })
	}))
	must.Get(client.Get(labtest.Context(t), t.Name()))
	link.Stall()
	for i := range 20 {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		for range watch.Responses(ctx, client, fmt.Sprint(t.Name(), i)) {
			t.Error("a response passed the stalled link")
		}
		cancel()
	}
	labtest.Eventually(t, "streams were opened, and none is left", func() bool { return opened.Load() > 0 && open.Load() == 0 })
}

// A copyOf records what a mirror is told.
type copyOf struct{ lists, listed, changes atomic.Int64 }

func (c *copyOf) Replace(all []*mvccpb.KeyValue) {
	c.listed.Store(int64(len(all)))
	c.lists.Add(1)
}
func (c *copyOf) Update(changes []*mvccpb.KeyValue) { c.changes.Add(int64(len(changes))) }
func (c *copyOf) MarkStale()                        {}

func TestMirrorListsInPagesAndResumesWithoutAnotherList(t *testing.T) {
	t.Parallel()
	const keys = 300
	ctx, sandbox := labtest.Context(t), labtest.Sandbox(t)
	outside, link, prefix := labtest.Client(t, sandbox), must.Get(sandbox.Link()), sandbox.Prefix+"api"
	libtest.Is(t, cost.Populate(ctx, outside, prefix, 0, keys, 0), nil)
	var c copyOf
	client := libtest.PlainClient(t, link.Endpoints())
	go watch.Mirror(ctx, client, prefix+"/", &c, func() bool { return true }) //nolint:errcheck // it ends with the test
	labtest.Eventually(t, "all keys are listed", func() bool { return c.listed.Load() == keys })
	for want := int64(1); want <= 2; want++ {
		must.Get(outside.Put(ctx, prefix+"/new", ""))
		labtest.Eventually(t, "the change arrives", func() bool { return c.changes.Load() >= want })
		link.Forget()
	}
	if lists, changes := c.lists.Load(), c.changes.Load(); lists != 1 || changes != 2 {
		t.Errorf("%d lists and %d changes, want 1 and 2", lists, changes)
	}
}

func TestUntilDeletedSeesADeletionThatWasCompactedAway(t *testing.T) {
	t.Parallel()
	ctx, client := labtest.Context(t), libtest.PlainClient(t, labtest.Start(t, 1).Endpoints())
	since := must.Get(client.Put(ctx, "key", "")).Header.Revision
	must.Get(client.Delete(ctx, "key"))
	must.Get(client.Compact(ctx, must.Get(client.Put(ctx, "key", "another of that name")).Header.Revision))
	if !watch.UntilDeleted(ctx, client, "key", since) {
		t.Error("it was missed")
	}
}

func TestQuietWatchLasts(t *testing.T) {
	libtest.Long(t)
	for _, name := range []string{"direct", "proxy"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := labtest.Start(t, 1)
			endpoints := cluster.Endpoints()
			if name == "proxy" {
				endpoints = []string{must.Get(cluster.StartProxy(labtest.Context(t)))}
			}
			ctx, cancel := context.WithTimeout(t.Context(), 9*time.Second)
			defer cancel()
			_, err := start(ctx, t, libtest.PlainClient(t, endpoints), "key").Wait()
			libtest.Is(t, err, context.DeadlineExceeded)
		})
	}
}

func TestWatchEndsWhenASnapshotIsRestored(t *testing.T) {
	libtest.Long(t)
	ctx, cluster := labtest.Context(t), labtest.Start(t, 1)
	client := libtest.PlainClient(t, cluster.Endpoints())
	backup := must.Get(cluster.Snapshot(ctx))
	for range 10 {
		must.Get(client.Put(ctx, "key", ""))
	}
	watching := start(ctx, t, client, "key")
	must.Get(cluster.Restore(ctx, backup))
	_, err := watching.Wait()
	libtest.Is(t, err, nil)
}

func TestResetOfWatchersWithPasswordsCostsOneLoginEach(t *testing.T) {
	libtest.Long(t)
	const clients = 20
	cluster, login := libtest.WithPasswords(t, 0)
	ctx := labtest.Context(t)
	link := must.Get(labtest.SandboxOn(t, cluster).Link())
	var logins atomic.Int64
	for range clients {
		client := libtest.PlainClient(t, link.Endpoints(), login, libtest.CountLogins(&logins))
		libtest.Go(ctx, func(ctx context.Context) (struct{}, error) {
			for ctx.Err() == nil {
				for range watch.Responses(ctx, client, "key") {
					continue
				}
			}
			return struct{}{}, nil
		})
		start(ctx, t, client, "key")
	}
	logins.Store(0)
	link.Reset()
	time.Sleep(10 * time.Second)
	t.Logf("%d logins by %d clients", logins.Load(), clients)
	if n := logins.Load(); n < clients || n > 2*clients {
		t.Error("want about one each")
	}
}
