package session_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab/link"
	"github.com/etcdlab/etcdlab/internal/must"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/session"
)

// A fleet is sessions of ours, and as many of stock's that meet the same fault.
type fleet struct {
	*testing.T
	ttl      time.Duration
	ours     []*session.Session
	stock    []*concurrency.Session
	trouble  atomic.Pointer[error] // why a renewal last failed
	renewals sync.Map              // the leases of ours that have been renewed
}

func (f *fleet) open(client *clientv3.Client, n int) {
	keeper := session.NewKeeperWith(client, session.WithHook(func(e session.Event) {
		if e.Kind == session.Renewal && e.Err == nil {
			f.renewals.Store(e.Lease, true)
		} else if e.Kind == session.Renewal {
			f.trouble.Store(&e.Err)
		}
	}))
	for range n {
		f.ours = append(f.ours, must.Get(keeper.Open(labtest.Context(f), f.ttl)))
	}
}

func (f *fleet) openStock(client *clientv3.Client, n int) {
	for range n {
		f.stock = append(f.stock, libtest.StockSession(f, client, f.ttl))
	}
}

// newFleet gives each session a client of its own.
func newFleet(t *testing.T, n int, ttl time.Duration, endpoints []string) *fleet {
	f := &fleet{T: t, ttl: ttl}
	for range n {
		f.open(libtest.PlainClient(t, endpoints), 1)
		f.openStock(libtest.PlainClient(t, endpoints), 1)
	}
	return f
}

// awaitRenewals returns once each of ours has been renewed, from now on.
func (f *fleet) awaitRenewals() {
	f.Helper()
	f.renewals.Clear()
	for _, s := range f.ours {
		labtest.Eventually(f, "the session is renewed", func() bool {
			libtest.Is(f, s.Err(), nil)
			_, renewed := f.renewals.Load(s.Lease())
			return renewed
		})
	}
}

// survives waits out a TTL, and fails if any of ours is lost.
func (f *fleet) survives() {
	f.Helper()
	time.Sleep(f.ttl + 1500*time.Millisecond) // stock notices a loss up to a second late
	var ours, stock int
	for _, s := range f.ours {
		if err := s.Err(); err != nil {
			ours++
			f.Error(err)
			if trouble := f.trouble.Load(); trouble != nil {
				f.Log(*trouble)
			}
		}
	}
	for _, s := range f.stock {
		if await.Closed(s.Done()) {
			stock++
		}
	}
	f.Logf("sessions lost: ours %d of %d, stock %d of %d", ours, len(f.ours), stock, len(f.stock))
}

// It runs alone, since its logins would starve the other tests' sessions.
func TestResetOfClientsWithPasswordsCostsNoLogins(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes long")
	}
	const clients = 60
	cluster, login := libtest.WithPasswords(t, 0)
	// Ours and stock's take turns, so that neither suffers from the other's logins.
	reset := func(open func(*fleet, *clientv3.Client, int)) int64 {
		var logins atomic.Int64
		f, link := &fleet{T: t, ttl: 10 * time.Second}, must.Get(labtest.SandboxOn(t, cluster).Link())
		for range clients {
			open(f, libtest.PlainClient(t, link.Endpoints(), login, libtest.CountLogins(&logins)), 1)
		}
		f.awaitRenewals()
		logins.Store(0)
		link.Reset()
		f.survives()
		return logins.Load()
	}
	ours := reset((*fleet).open)
	t.Logf("logins: ours %d, stock %d", ours, reset((*fleet).openStock))
	if ours > 0 {
		t.Error("a client logged in, though its token was good")
	}
}

func TestSessionsOutliveTheirTokens(t *testing.T) {
	libtest.Long(t)
	cluster, login := libtest.WithPasswords(t, 6*time.Second)
	f := &fleet{T: t, ttl: 15 * time.Second}
	f.open(libtest.PlainClient(t, cluster.Endpoints(), login), 2)
	f.openStock(libtest.PlainClient(t, cluster.Endpoints(), login), 2)
	f.survives()
	f.awaitRenewals()
}

func TestSessionsSurviveAnOutageThatEndsInTime(t *testing.T) {
	t.Parallel()
	for name, begin := range map[string]func(*link.Link){"refused": (*link.Link).Refuse, "silent": (*link.Link).Sever} {
		t.Run(name, func(t *testing.T) {
			libtest.Long(t)
			link := must.Get(labtest.Sandbox(t).Link())
			f := newFleet(t, 6, 20*time.Second, link.Endpoints())
			f.awaitRenewals()
			begin(link)
			left := f.ttl
			for _, s := range f.ours {
				left = min(left, s.Remaining())
			}
			time.Sleep(left - 4*time.Second)
			link.Resume()
			f.survives()
		})
	}
}

func TestSessionsSurviveAForgottenConnection(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"plain", "password"} {
		t.Run(name, func(t *testing.T) {
			cluster, options := labtest.Shared(), []lab.Option(nil)
			if name == "plain" {
				t.Parallel()
			} else {
				libtest.Long(t)
				secured, login := libtest.WithPasswords(t, 0)
				cluster, options = secured, []lab.Option{login}
			}
			sandbox := labtest.SandboxOn(t, cluster)
			link := must.Get(sandbox.Link())
			client := libtest.PlainClient(t, link.Endpoints(), options...)
			f := &fleet{T: t, ttl: 5 * time.Second}
			f.open(client, 2)
			f.openStock(libtest.PlainClient(t, link.Endpoints(), options...), 2)
			f.awaitRenewals()
			link.Forget()
			f.survives()
			libtest.Is(t, f.ours[0].Close(labtest.Context(t)), nil)
		})
	}
}

func TestSessionsSurviveALearnerAmongTheEndpoints(t *testing.T) {
	libtest.Long(t)
	endpoints := libtest.WithLearner(t)
	f := &fleet{T: t, ttl: 6 * time.Second}
	refused := 0
	for range 6 {
		f.open(libtest.PlainClient(t, endpoints), 2)
		if s, err := concurrency.NewSession(libtest.PlainClient(t, endpoints), concurrency.WithTTL(6)); err == nil {
			f.stock = append(f.stock, s)
		} else {
			refused++
		}
	}
	t.Logf("stock failed to open %d of 6", refused)
	f.survives()
}

func TestSessionsSurviveAMemberWhoseDiskStalls(t *testing.T) {
	libtest.Long(t)
	cluster, _, follower := libtest.StallableCluster(t)
	f := newFleet(t, 3, 6*time.Second, []string{follower.Endpoint})
	f.awaitRenewals()
	for i, s := range f.ours {
		s.Client().SetEndpoints(cluster.Endpoints()...)
		f.stock[i].Client().SetEndpoints(cluster.Endpoints()...)
	}
	must.Get(follower.StallDisk(labtest.Context(t)))
	f.survives()
}

func TestSessionsSurviveBehindAProxy(t *testing.T) {
	libtest.Long(t)
	ctx, cluster := labtest.Context(t), labtest.Start(t, 1)
	proxy := []string{must.Get(cluster.StartProxy(ctx))}
	f := &fleet{T: t, ttl: 9 * time.Second}
	f.open(libtest.PlainClient(t, proxy), 10)
	f.openStock(libtest.PlainClient(t, proxy), 10)
	f.survives()

	must.Get(libtest.PlainClient(t, cluster.Endpoints()).Revoke(ctx, f.ours[0].Lease()))
	libtest.Is(t, libtest.AwaitEnd(f.ours[0].Context(), t), session.ErrLost)
}

// On 3.4 such a user is refused the read that would confirm the Raft term.
func TestSessionsOfAUserWhoMayReadNothing(t *testing.T) {
	libtest.Long(t)
	ctx, cluster := labtest.Context(t), labtest.Open(t, lab.Config{Passwords: true})
	user := &clientv3.AuthConfig{Username: "limited", Password: "secret"}
	must.Get(labtest.Client(t, labtest.SandboxOn(t, cluster)).UserAdd(ctx, user.Username, user.Password))
	f := &fleet{T: t, ttl: 10 * time.Second}
	f.open(libtest.PlainClient(t, cluster.Endpoints(), libtest.As(user)), 1)
	if strings.HasPrefix(must.Get(cluster.Describe(ctx)).Version, "3.4.") { // later proxies cannot renew at all once auth is on
		f.open(libtest.PlainClient(t, []string{must.Get(cluster.StartProxy(ctx))}, libtest.As(user)), 1)
	}
	f.awaitRenewals()
}

// toldInTime puts a key on each session, calls cut, and fails if a key goes while its session is trusted.
func toldInTime(t *testing.T, witness *clientv3.Client, cut func(), sessions ...*session.Session) {
	t.Helper()
	ctx := labtest.Context(t)
	var checks sync.WaitGroup
	for i, s := range sessions {
		key := t.Name() + string(rune('a'+i))
		put := must.Get(witness.Put(ctx, key, "", clientv3.WithLease(s.Lease())))
		deleted := witness.Watch(ctx, key, clientv3.WithRev(put.Header.Revision+1))
		checks.Go(func() {
			if resp, _ := await.Receive(ctx, deleted); len(resp.Events) == 0 {
				t.Error("the lease did not expire")
			} else if s.Err() == nil {
				t.Errorf("the lease expired while its session claimed %v more", s.Remaining())
			}
		})
	}
	cut()
	checks.Wait()
}

func TestHolderBehindASlowProxyIsToldInTime(t *testing.T) {
	libtest.Long(t)
	ctx, cluster := labtest.Context(t), labtest.Start(t, 1)
	upstream, witness := must.Get(labtest.SandboxOn(t, cluster).Link()), libtest.PlainClient(t, cluster.Endpoints())
	f := &fleet{T: t, ttl: 15 * time.Second}
	client := libtest.PlainClient(t, []string{must.Get(cluster.StartProxy(ctx, upstream.Endpoints()...))})
	for range 12 { // in every phase of the proxy's schedule
		f.open(client, 1)
		time.Sleep(f.ttl / 3 / 12)
	}
	f.awaitRenewals()
	toldInTime(t, witness, func() {
		upstream.Delay(1500 * time.Millisecond)
		f.awaitRenewals()
		f.awaitRenewals()
		upstream.Stall()
	}, f.ours...)
}

func TestTTLHoldsWhicheverMemberGrantedIt(t *testing.T) {
	libtest.Long(t)
	ctx, cluster := labtest.Context(t), labtest.Start(t, 3)
	leader := must.Get(cluster.Leader(ctx))
	slow := cluster.Followers(leader)[0]
	must.Get(slow.Kill())
	libtest.Is(t, slow.SetElectionTimeout(5*time.Second), nil)
	must.Get(slow.Restart(ctx))

	link := must.Get(labtest.SandboxOn(t, cluster).Link(slow.Endpoint))
	client := libtest.PlainClient(t, link.Endpoints())
	if claimed := must.Get(client.Grant(ctx, 3)).TTL; claimed != 8 {
		t.Fatalf("the member claims to grant %d s, want its floor of 8", claimed)
	}
	s := must.Get(session.NewKeeper(client).Open(ctx, 3*time.Second))
	toldInTime(t, libtest.PlainClient(t, []string{leader.Endpoint}), link.Stall, s)
}

func TestEventsTellWhyASessionWasLost(t *testing.T) {
	t.Parallel()
	ctx, link := labtest.Context(t), must.Get(labtest.Sandbox(t).Link())
	events := make(chan session.Event, 100)
	keeper := session.NewKeeperWith(libtest.PlainClient(t, link.Endpoints()), session.WithHook(func(e session.Event) { events <- e }))
	s := must.Get(keeper.Open(ctx, 4*time.Second))
	expect := func(kind session.Kind, failed bool) session.Event {
		t.Helper()
		for {
			e := must.Get(await.Receive(ctx, events))
			if e.Kind == kind && (e.Err != nil) == failed && e.Lease == s.Lease() {
				return e
			}
			if t.Logf("%+v", e); e.Kind == session.Ended {
				t.Fatalf("no event of kind %q came", kind)
			}
		}
	}
	expect(session.Opened, false)
	expect(session.Renewal, false)
	link.Stall()
	expect(session.Renewal, true)
	if e := expect(session.Ended, true); e.Cause != session.NotRenewed {
		t.Errorf("the cause is %q", e.Cause)
	}
	libtest.Is(t, context.Cause(s.Context()), session.ErrLost)
}
