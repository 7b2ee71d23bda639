package election_test

import (
	"context"
	"fmt"
	"iter"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/etcdlab/etcdlab/election"
	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/session"
)

func (r rig) sessionOn(client *clientv3.Client) *session.Session {
	return must.Get(session.NewKeeper(client).Open(r.ctx, libtest.LongTTL))
}

// watching returns a plain client, and a function that waits until etcd has acknowledged a watch of its.
func (r rig) watching(endpoints ...string) (*clientv3.Client, func()) {
	var created atomic.Bool
	client := libtest.PlainClient(r, endpoints, lab.Tap(func(m wire.Message) error {
		if resp, ok := m.Body.(*pb.WatchResponse); ok && resp.GetCreated() {
			created.Store(true)
		}
		return nil
	}))
	return client, func() { labtest.Eventually(r, "the client watches", created.Load) }
}

func TestCandidateLeavesAMemberWhoseDiskStalls(t *testing.T) {
	libtest.Long(t)
	cluster, leader, follower := libtest.StallableCluster(t)
	r := rigAt(t, labtest.SandboxOn(t, cluster))
	r.outside.SetEndpoints(leader.Endpoint)
	holder := r.sessionOn(libtest.PlainClient(t, []string{leader.Endpoint}))
	r.lead(holder, "a")
	must.Get(election.New(holder, r.sandbox.Prefix+"stock").Campaign(r.ctx, "a"))

	ours, oursWatches := r.watching(follower.Endpoint)
	waiting := r.stand(r.sessionOn(ours), "b", 2)
	stock, stockWatches := r.watching(follower.Endpoint)
	var stockLeads atomic.Bool
	stockElection := concurrency.NewElection(libtest.StockSession(t, stock, libtest.LongTTL), r.sandbox.Prefix+"stock")
	go func() { stockLeads.Store(stockElection.Campaign(r.ctx, "b") == nil) }()
	oursWatches()
	stockWatches()
	ours.SetEndpoints(cluster.Endpoints()...)
	stock.SetEndpoints(cluster.Endpoints()...)

	must.Get(follower.StallDisk(r.ctx))
	start := time.Now()
	libtest.Is(t, holder.Close(r.ctx), nil)
	must.Get(waiting.Wait())
	t.Logf("ours led after %v; stock led by then: %v", time.Since(start), stockLeads.Load())
	must.Get(follower.ResumeDisk(r.ctx))
}

// A request that went round the client's namespace would campaign under another key.
func TestCandidateInANamespaceSurvivesAForgottenConnection(t *testing.T) {
	r := newRig(t)
	link := must.Get(r.sandbox.Link())
	first := r.lead(r.session(), "a")
	client, watches := r.watching(link.Endpoints()...)
	r.sandbox.Confine(client)
	waiting := libtest.Go(r.ctx, func(ctx context.Context) (*election.Leadership, error) {
		return election.New(r.sessionOn(client), r.name[len(r.sandbox.Prefix):]).Campaign(ctx, "b")
	})
	watches()
	link.Forget()
	libtest.Is(t, first.Resign(r.ctx), nil)
	second := must.Get(waiting.Wait())
	link.Forget()
	libtest.Is(t, second.Proclaim(r.ctx, "b2"), nil)
	r.observe(r.outside)(as("b2", second))
}

func TestCampaignEndsGRPCsBackOff(t *testing.T) {
	r := newRig(t)
	link := must.Get(r.sandbox.Link())
	s := r.sessionOn(libtest.PlainClient(t, link.Endpoints(), libtest.BackedOff))
	link.Refuse()
	labtest.Eventually(t, "the client backs off", func() bool { return libtest.IsBackingOff(s.Client()) })
	link.Resume()
	r.lead(s, "a")
}

func TestElectionWithALearnerAmongTheEndpoints(t *testing.T) {
	libtest.Long(t)
	endpoints := libtest.WithLearner(t)
	r := rig{T: t, ctx: labtest.Context(t), outside: libtest.PlainClient(t, endpoints[1:]), name: "scheduler"}
	client := libtest.PlainClient(t, endpoints)
	sessions := []*session.Session{r.sessionOn(client), r.sessionOn(client)}
	lead := r.lead(sessions[0], "")
	for i := 1; i <= 10; i++ {
		waiting := r.stand(sessions[i%2], "", 2)
		libtest.Is(t, lead.Resign(r.ctx), nil)
		lead = must.Get(waiting.Wait())
	}
	failed := 0
	for range 10 {
		if _, err := client.Put(r.ctx, "key", ""); err != nil {
			failed++
		}
	}
	t.Logf("ours changed leader 10 times of 10; %d of 10 calls by etcd's client alone failed", failed)
}

func TestSlowObserverSkipsToThePresent(t *testing.T) {
	r := newRig(t)
	lead := r.lead(r.session(), "0")
	client, watches := r.watching(labtest.Shared().Endpoints()...)
	expect, expectOther := r.observe(client), r.observe(client)
	expect(as("0", lead))
	expectOther(as("0", lead))
	watches()
	for i := 1; i <= 5; i++ {
		libtest.Is(t, lead.Proclaim(r.ctx, fmt.Sprint(i)), nil)
		expectOther(as(fmt.Sprint(i), lead))
	}
	time.Sleep(3 * time.Second)
	expect(as("5", lead))
}

func TestObserverIsToldWhileItsViewMayBeStale(t *testing.T) {
	r := newRig(t)
	link := must.Get(r.sandbox.Link())
	lead := r.lead(r.session(), "a")
	next, stop := iter.Pull2(election.ObserveViews(r.ctx, libtest.PlainClient(t, link.Endpoints()), r.name))
	defer stop()
	expect := func(want election.View) {
		t.Helper()
		if got, err, _ := next(); got != want || err != nil {
			t.Fatalf("observed %v and error %v, want %v", got, err, want)
		}
	}
	expect(election.View{Leader: as("a", lead)})
	link.Stall()
	libtest.Is(t, lead.Resign(r.ctx), nil)
	expect(election.View{Leader: as("a", lead), Stale: true})
	link.Resume()
	expect(election.View{})
}

func TestObserverSurvivesCompaction(t *testing.T) {
	t.Parallel()
	r := rigAt(t, labtest.SandboxOn(t, labtest.Start(t, 1)))
	link := must.Get(r.sandbox.Link())
	first := r.lead(r.session(), "a")
	expect := r.observe(labtest.Client(t, r.sandbox, lab.Via(link.Endpoints()...)))
	expect(as("a", first))
	link.Sever()
	libtest.Is(t, first.Resign(r.ctx), nil)
	second := r.lead(r.session(), "b")
	must.Get(r.outside.Compact(r.ctx, must.Get(r.outside.Put(r.ctx, r.sandbox.Prefix, "")).Header.Revision))
	link.Resume()
	expect(as("b", second))
	libtest.Is(t, second.Resign(r.ctx), nil)
	expect(nobody)
}
