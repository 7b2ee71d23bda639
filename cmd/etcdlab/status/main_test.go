package status

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/session"
)

const ttl = time.Minute

func TestMain(m *testing.M) { labtest.Main(m) }

// fixture writes keys under a prefix of its own.
type fixture struct {
	*testing.T
	ctx     context.Context
	sandbox *lab.Sandbox
	client  *clientv3.Client
	name    string
}

func newFixture(t *testing.T) fixture { return fixtureOn(t, labtest.Shared()) }

func fixtureOn(t *testing.T, cluster *lab.Lab) fixture {
	sandbox := labtest.SandboxOn(t, cluster)
	return fixture{t, labtest.Context(t), sandbox, labtest.Client(t, sandbox), sandbox.Prefix + "lock"}
}

func (f fixture) stock() *concurrency.Session { return must.Get(concurrency.NewSession(f.client)) }

func (f fixture) ours() *session.Session { return libtest.Session(f.T, f.sandbox, ttl) }

func (f fixture) lease() clientv3.LeaseID { return must.Get(f.client.Grant(f.ctx, 600)).ID }

func (f fixture) put(key, value string, lease clientv3.LeaseID) {
	must.Get(f.client.Put(f.ctx, key, value, clientv3.WithLease(lease)))
}

// putMany writes n keys, as many at a time as etcd allows.
func putMany(ctx context.Context, client *clientv3.Client, n int, put func(i int) clientv3.Op) {
	for from := 0; from < n; from += 128 {
		var puts []clientv3.Op
		for i := from; i < min(n, from+128); i++ {
			puts = append(puts, put(i))
		}
		must.Get(client.Txn(ctx).Then(puts...).Commit())
	}
}

// join starts a call that may block, and returns once that has written its key. The channel is closed when it succeeds.
func (f fixture) join(call func() error) <-chan struct{} {
	count := func() int64 {
		return must.Get(f.client.Get(f.ctx, f.sandbox.Prefix, clientv3.WithPrefix(), clientv3.WithCountOnly())).Count
	}
	before, entered := count(), make(chan struct{})
	go func() {
		if call() == nil {
			close(entered)
		}
	}()
	labtest.Eventually(f, "it has joined", func() bool { return count() > before })
	return entered
}

// mutex queues a concurrency.Mutex, and returns its lease.
func (f fixture) mutex(name string) clientv3.LeaseID {
	s := f.stock()
	f.join(func() error { return concurrency.NewMutex(s, name).Lock(f.ctx) })
	return s.Lease()
}

func (f fixture) read(name string) Lock {
	l := must.Get(Read(f.ctx, f.client, name))
	l.AddCommands([]string{"etcd:2379"})
	return l
}

func (f fixture) list(prefix string) Listing { return must.Get(List(f.ctx, f.client, prefix, nil)) }

type leases = []clientv3.LeaseID

// expect checks a name's state, and the leases of its holders and waiters.
func (f fixture) expect(name string, state State, holders, waiters leases) Lock {
	f.Helper()
	l := f.read(name)
	of := func(contenders []Contender) (ids leases) {
		for _, c := range contenders {
			ids = append(ids, clientv3.LeaseID(c.lease))
		}
		return ids
	}
	if got, want := fmt.Sprintf("%s %x %x", l.State, of(l.Holders), of(l.Waiters)), fmt.Sprintf("%s %x %x", state, holders, waiters); got != want {
		f.Errorf("%q: got %s, want %s:\n%s", name, got, want, l.Text())
	}
	if strings.Contains(l.Text(), "is free") != (state == Free) {
		f.Errorf("%q is %s, and shown as:\n%s", name, state, l.Text())
	}
	return l
}

func expectText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func kinds(f Findings) string {
	var all []string
	for _, t := range f.Trouble {
		all = append(all, t.Kind)
	}
	return strings.Join(all, " ")
}
