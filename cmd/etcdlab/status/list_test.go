package status

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	recipe "go.etcd.io/etcd/client/v3/experimental/recipes"
	"go.etcd.io/etcd/client/v3/naming/endpoints"
	"google.golang.org/grpc"

	"github.com/etcdlab/etcdlab/discovery"
	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

func (f fixture) register(service, address string) {
	keeper := session.NewKeeper(f.client)
	f.Cleanup(keeper.Close)
	must.Get(discovery.Register(f.ctx, keeper, service, discovery.Instance{Addr: address}, ttl))
}

// rows sums up a listing, without the prefix of its names.
func rows(l Listing, prefix string) string {
	var all []string
	for _, s := range l.Locks {
		all = append(all, fmt.Sprintf("%s %s %s %d/%d/%d", strings.TrimPrefix(s.Name, prefix), s.Kind, s.State, len(s.Holders), s.Waiting, s.Keys))
	}
	return strings.Join(all, "\n")
}

func TestListingFindsEveryKindAndOnlyReads(t *testing.T) {
	t.Parallel()
	f := fixtureOn(t, labtest.Start(t, 1))
	p := f.sandbox.Prefix
	for range 3 {
		f.mutex(p + "z/long")
	}
	f.put(p+"blocked/data", "secret", 0)
	f.mutex(p + "blocked")
	must.Do(concurrency.NewElection(f.stock(), p+"election").Campaign(f.ctx, "secret"))
	must.Get(locks.NewCAS(f.ours(), p+"cas", 0).Acquire(f.ctx))
	must.Do(recipe.NewRWMutex(f.stock(), p+"rw").RLock())
	must.Get(locks.NewRW(f.ours(), p+"our-rw").Reader().Acquire(f.ctx))
	must.Get(locks.NewRW(f.ours(), p+"our-rw").Reader().Acquire(f.ctx))
	f.register(p+"our-service", "secret:1")
	for _, address := range []string{"secret:1", "secret:2"} {
		must.Do(must.Get(endpoints.NewManager(f.client, p+"service")).
			AddEndpoint(f.ctx, p+"service/"+address[7:], endpoints.Endpoint{Addr: address}, clientv3.WithLease(f.lease())))
	}
	f.put(p+"db/leader", "secret", f.lease())
	cache := f.lease()
	putMany(f.ctx, f.client, 300, func(i int) clientv3.Op {
		return clientv3.OpPut(fmt.Sprint(p, "cache/", i), "secret", clientv3.WithLease(cache))
	})

	var requests sync.Map
	client := libtest.PlainClient(t, f.client.Endpoints(), lab.Dial(grpc.WithChainUnaryInterceptor(
		func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
			if r, is := request.(*pb.RangeRequest); is && len(r.RangeEnd) > 0 && (r.Limit == 0 || !strings.HasPrefix(string(r.Key), p)) {
				t.Errorf("it asks for %v", r)
			}
			requests.Store(method[strings.LastIndex(method, "/")+1:], true)
			return invoke(ctx, method, request, reply, conn, options...)
		})))
	const want = `z/long lock held 1/2/0
blocked lock blocked 0/1/0
cas lock held 1/0/0
election election held 1/0/0
our-rw rw-lock held 2/0/0
our-service registration registered 0/0/1
rw rw-lock held 1/0/0
service registration registered 0/0/2
db/leader key held 1/0/0
cache/ keys unknown 1/0/300`
	for _, prefix := range []string{"", p} {
		l := must.Get(List(f.ctx, client, prefix, func(Listing) { t.Error("a short listing needs no preview") }))
		text := l.Text() + must.Get(words.JSON(l))
		if got := rows(l, p); got != want || kinds(l.Findings) != "blocked" || strings.Contains(text, "secret") || l.Locks[0].Holders[0].TTL != 60 {
			t.Errorf("with the prefix %q, got\n%s\n%s", prefix, got, text)
		}
	}
	for method := range requests.Range {
		if !slices.Contains([]any{"Range", "LeaseLeases", "LeaseTimeToLive", "Status", "MemberList"}, method) {
			t.Errorf("it calls %s", method)
		}
	}
	if got := rows(f.list(p+"z/"), p); got != "z/long lock held 1/2/0" {
		t.Errorf("got %s", got)
	}
}

func TestManyLeases(t *testing.T) {
	libtest.Long(t)
	f := fixtureOn(t, labtest.Start(t, 1))
	client := libtest.PlainClient(t, f.client.Endpoints())
	ids := grantMany(f.ctx, client, 2*many)
	putMany(f.ctx, client, len(ids), func(i int) clientv3.Op {
		return clientv3.OpPut(fmt.Sprintf("queue-%d/%x", max(i, 99), ids[i]), "", clientv3.WithLease(ids[i]))
	})
	var early Listing
	l := must.Get(List(f.ctx, client, "", func(l Listing) { early = l }))
	const longest = "queue-99 lock held 1/99/0\n"
	if !strings.HasPrefix(rows(early, ""), longest) || !strings.HasPrefix(rows(l, ""), longest) || len(l.Locks) != len(ids)-99 {
		t.Errorf("got %d names, after\n%s", len(l.Locks), early.PreviewText())
	}

	grantMany(f.ctx, client, mostLeases)
	if _, err := List(f.ctx, client, "", nil); !refused(err) || !strings.Contains(err.Error(), "--prefix") {
		t.Errorf("got %v", err)
	}
	if got := rows(f.list("queue-99/"), ""); got+"\n" != longest {
		t.Errorf("got %s", got)
	}
}

func grantMany(ctx context.Context, client *clientv3.Client, n int) leases {
	const workers = 64
	ids := make(leases, n)
	var granting sync.WaitGroup
	for worker := range workers {
		granting.Go(func() {
			for i := worker; i < n; i += workers {
				ids[i] = must.Get(client.Grant(ctx, 36000)).ID
			}
		})
	}
	granting.Wait()
	return ids
}

func TestAUserWithFewPermissions(t *testing.T) {
	t.Parallel()
	cluster := labtest.Open(t, lab.Config{Passwords: true, BcryptCost: 4})
	f := fixtureOn(t, cluster)
	p := f.sandbox.Prefix
	holder := f.mutex(p + "team/a")
	f.mutex(p + "other")
	f.put(p+"one", "", f.lease())
	must.Get(f.client.RoleAdd(f.ctx, "team"))
	for _, keys := range [][2]string{{p + "team/a/", p + "team/a0"}, {p + "team/b/", p + "team/b0"}, {p + "one", ""}} {
		must.Get(f.client.RoleGrantPermission(f.ctx, "team", keys[0], keys[1], clientv3.PermissionType(clientv3.PermRead)))
	}
	must.Get(f.client.UserAdd(f.ctx, "ann", "secret"))
	must.Get(f.client.UserGrantRole(f.ctx, "ann", "team"))
	root := f
	f.client = libtest.PlainClient(t, cluster.Endpoints(), libtest.As(&clientv3.AuthConfig{Username: "ann", Password: "secret"}))

	f.expect(p+"team/a", Held, leases{holder}, nil)
	expectText(t, f.expect(p+"team/b", Unknown, nil, nil).Text(), "may not read the key")
	expectText(t, f.read(p+"one").Text(), "holder", "may not read the keys under")
	_, err := Read(f.ctx, f.client, p+"other")
	libtest.Is(t, err, errNoPermission)
	_, err = List(f.ctx, f.client, p+"other", nil)
	libtest.Is(t, err, errNoPermission)
	libtest.Is(t, Watch(f.ctx, f.client, p+"other", "", nil), errNoPermission)
	if l := f.list(p); rows(l, p) != "team/a lock held 1/0/0\none key held 1/0/0" || len(l.Notes) != 1 {
		t.Errorf("got\n%s", l.Text())
	}
	// Old servers show every lease's keys to anybody, and then refuse only to read them.
	if l := f.list(""); !strings.Contains(rows(l, p), "team/a lock held 1/0/0") || len(l.Notes) == 0 {
		t.Errorf("got\n%s", l.Text())
	}

	events := f.watch(p+"team/a", "")
	events.expect("may not read the key", "held by")
	must.Get(root.client.Revoke(f.ctx, holder))
	events.expect("no known holder")
}
