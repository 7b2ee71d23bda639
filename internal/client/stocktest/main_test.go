// Package stocktest_test holds our libraries to a rule: wherever etcd's own recipes work, ours work,
// at a like cost to etcd. Each test runs both in one set-up, through their public APIs alone and on
// clients as users make them. Some set-ups bite only on an old etcd, so make test-versions runs them all.
package stocktest_test

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/client/recipe"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

func TestMain(m *testing.M) { libtest.Main(m) }

// A rig is one test's name on a cluster, and a client that meets no fault and may do anything.
type rig struct {
	*testing.T
	ctx     context.Context
	cluster *lab.Lab
	admin   *clientv3.Client
	name    string
}

func newRig(t *testing.T, cluster *lab.Lab) rig {
	r := rig{T: t, ctx: labtest.Context(t), cluster: cluster, name: rand.Text()}
	r.admin = r.root()
	return r
}

// root returns a new client that may do anything. An early 3.4 refuses an old one's JWT for good once a user has changed.
func (r rig) root() *clientv3.Client {
	if root := r.cluster.Config().Auth; root != nil {
		return r.client(libtest.As(root))
	}
	return r.client()
}

// each runs a parallel subtest for each case, with a rig of its own on the shared etcd.
func each[T any](t *testing.T, cases map[string]T, test func(rig, T)) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newRig(t, labtest.Shared()), c)
		})
	}
}

var libraries = map[string]recipe.Library{"ours": recipe.Ours, "stock": recipe.Stock}

func (r rig) ok(err error) {
	r.Helper()
	libtest.Is(r, err, nil)
}

func (r rig) client(options ...lab.Option) *clientv3.Client {
	r.Helper()
	return libtest.PlainClient(r, r.cluster.Endpoints(), options...)
}

func (r rig) open(p recipe.Process, ttl time.Duration) recipe.Session {
	r.Helper()
	s, err := p.Open(r.ctx, ttl)
	r.ok(err)
	return s
}

func (r rig) session(client *clientv3.Client) *session.Session {
	r.Helper()
	s, err := session.NewKeeper(client).Open(r.ctx, libtest.LongTTL)
	r.ok(err)
	return s
}

// held returns what a call gave, and fails the test if that was an error.
func (r rig) held(hold recipe.Hold, err error) recipe.Hold {
	r.Helper()
	r.ok(err)
	return hold
}

// keys counts the keys whose names begin with the rig's.
func (r rig) keys() int64 {
	r.Helper()
	resp, err := r.root().Get(r.ctx, r.name, clientv3.WithPrefix(), clientv3.WithCountOnly())
	r.ok(err)
	return resp.Count
}

// A contender waits until it holds the rig's name.
type contender func(context.Context) (recipe.Hold, error)

// A kind makes a contender, with a session of its own on the client.
type kind func(rig, *clientv3.Client) contender

func kindOf(library recipe.Library, enter recipe.Entry) kind {
	return func(r rig, client *clientv3.Client) contender {
		s := r.open(library.On(client), libtest.LongTTL)
		return func(ctx context.Context) (recipe.Hold, error) { return enter(s, ctx, r.name) }
	}
}

func kindOfLock(lock func(*session.Session, string) locks.Lock) kind {
	return func(r rig, client *clientv3.Client) contender {
		l := lock(r.session(client), r.name)
		return func(ctx context.Context) (recipe.Hold, error) {
			held, err := l.Acquire(ctx)
			return recipe.Hold{Err: held.Err, Release: held.Release}, err
		}
	}
}

// kinds are all the ways to hold a name.
var kinds = map[string]kind{
	"stock's mutex":    kindOf(recipe.Stock, recipe.Lock),
	"stock's election": kindOf(recipe.Stock, recipe.Campaign),
	"lock":             kindOf(recipe.Ours, recipe.Lock),
	"election":         kindOf(recipe.Ours, recipe.Campaign),
	"lock with a value": kindOfLock(func(s *session.Session, name string) locks.Lock {
		return locks.New(s, name, locks.WithValue("node-1"))
	}),
	"writer": kindOfLock(func(s *session.Session, name string) locks.Lock { return locks.NewRW(s, name).Writer() }),
	"reader": kindOfLock(func(s *session.Session, name string) locks.Lock { return locks.NewRW(s, name).Reader() }),
	"cas":    kindOfLock(func(s *session.Session, name string) locks.Lock { return locks.NewCAS(s, name, 20*time.Millisecond) }),
}

// ttl is for tests that wait one out. It leaves a busy machine seconds to spare at each renewal.
const ttl = 6 * time.Second

// outlastTTL returns once every library must have noticed the loss of a lease that is no longer renewed.
func outlastTTL() { time.Sleep(ttl + 1500*time.Millisecond) }

// A tenant is what one library holds in a test: a lock, a leadership and a registration, each with a client of its own.
type tenant map[string]recipe.Hold

func (r rig) tenant(library recipe.Library, options ...lab.Option) tenant {
	r.Helper()
	process := func() recipe.Process { return library.On(r.client(options...)) }
	name := r.name + "/" + library.Name
	registration := r.held(process().Register(r.ctx, name+"-service", "10.0.0.7:80", ttl))
	listed := func() int64 { // An instance that has lost its place registers again, with a new key.
		if kvs := must.Get(r.root().Get(r.ctx, name+"-service", clientv3.WithLastCreate()...)).Kvs; len(kvs) > 0 {
			return kvs[0].CreateRevision
		}
		return 0
	}
	first := listed()
	return tenant{
		"lock":       r.held(r.open(process(), ttl).Lock(r.ctx, name+"-lock")),
		"leadership": r.held(r.open(process(), ttl).Campaign(r.ctx, name+"-election")),
		"registration": {Err: func() error {
			if listed() != first {
				return errors.New("its key has gone or was replaced")
			}
			return registration.Err()
		}},
	}
}

// keepsWhatStockKeeps fails the test for each thing that we have lost and stock has not.
func (r rig) keepsWhatStockKeeps(ours, stock tenant) {
	r.Helper()
	for what, hold := range ours {
		if lost := stock[what].Err(); lost != nil {
			r.Logf("stock has lost its %s, and ours says: %v", what, hold.Err())
		} else if err := hold.Err(); err != nil {
			r.Errorf("stock has kept its %s, and we have not: %v", what, err)
		}
	}
}

// keeps fails the test for each thing that we have lost.
func (r rig) keeps(ours, stock tenant) {
	r.Helper()
	for what, hold := range ours {
		if err := hold.Err(); err != nil {
			r.Errorf("we have lost our %s: %v; stock says of its own: %v", what, err, stock[what].Err())
		}
	}
}

// together runs n goroutines, and fails the test with the error of each that has one.
func (r rig) together(n int, run func(i int) error) {
	r.Helper()
	errs := make([]error, n)
	var running sync.WaitGroup
	for i := range n {
		running.Go(func() { errs[i] = run(i) })
	}
	running.Wait()
	r.ok(errors.Join(errs...))
}
