package discovery_test

import (
	"iter"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/naming/endpoints"

	"github.com/etcdlab/etcdlab/discovery"
	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/session"
)

// A race is our follower beside stock's, each on a plain client, of a service that has the instance "a".
type race struct {
	service
	ours    *follower
	stock   endpoints.WatchChannel
	clients [2]*clientv3.Client
}

// newRace returns once both followers watch through the given endpoints.
func (s service) newRace(via ...string) race {
	r := race{service: s, clients: [2]*clientv3.Client{libtest.PlainClient(s.t, via), libtest.PlainClient(s.t, via)}}
	r.ours = s.followOn(r.clients[0])
	r.ours.await("")
	r.stock = must.Get(must.Get(endpoints.NewManager(r.clients[1], s.name)).NewWatchChannel(s.ctx))
	r.add("a")
	r.ours.await("a")
	<-r.stock
	s.t.Cleanup(func() { // stock's goroutine ends only once it has been heard out
		_ = r.clients[1].Close()
		for range r.stock {
			continue
		}
	})
	return r
}

func (r race) add(addr string) { must.Get(r.client.Put(r.ctx, r.name+"/"+addr, valueOf(addr))) }

func (r race) setEndpoints(all ...string) {
	for _, client := range r.clients {
		client.SetEndpoints(all...)
	}
}

// catchesUp adds the instance "b", which our follower must see.
func (r race) catchesUp() {
	r.t.Helper()
	start := time.Now()
	r.add("b")
	r.ours.await("a b")
	r.t.Logf("ours saw the change after %v; stock had seen it by then: %v", time.Since(start), len(r.stock) > 0)
}

// keepsWatching fails if the follower reads the service again and again, in place of a watch that works.
func (r race) keepsWatching() {
	r.t.Helper()
	quick := 0
	labtest.Eventually(r.t, "five changes in a row come at once", func() bool {
		for _, change := range []struct {
			op   clientv3.Op
			want string
		}{{clientv3.OpPut(r.name+"/c", valueOf("c")), "a b c"}, {clientv3.OpDelete(r.name + "/c"), "a b"}} {
			must.Get(r.client.Do(r.ctx, change.op))
			start := time.Now()
			r.ours.await(change.want)
			if quick++; time.Since(start) > time.Second {
				quick = 0
			}
		}
		return quick >= 5
	})
}

func TestFollowerLeavesAMemberWhoseDiskStalls(t *testing.T) {
	libtest.Long(t)
	cluster, leader, follower := libtest.StallableCluster(t)
	r := newService(t, cluster, lab.Via(leader.Endpoint)).newRace(follower.Endpoint)
	r.setEndpoints(follower.Endpoint, leader.Endpoint)
	must.Get(follower.StallDisk(r.ctx))
	r.catchesUp()
	r.keepsWatching()
	must.Get(follower.ResumeDisk(r.ctx))
}

func TestFollowerLeavesTheSilentOneOfTwoEndpoints(t *testing.T) {
	t.Parallel()
	s := newService(t, labtest.Shared())
	link := must.Get(s.sandbox.Link())
	r := s.newRace(link.Endpoints()...)
	r.setEndpoints(link.Endpoints()[0], labtest.Shared().Endpoints()[0])
	link.Stall()
	r.catchesUp()
	r.keepsWatching()
}

func TestFollowerAndInstanceSurviveAForgottenConnection(t *testing.T) {
	t.Parallel()
	s := newService(t, labtest.Shared())
	link := must.Get(s.sandbox.Link())
	r := s.newRace(link.Endpoints()...)
	keeper := session.NewKeeper(libtest.PlainClient(t, link.Endpoints()))
	must.Get(keeper.Open(s.ctx, libtest.LongTTL)) // so that it has a connection
	link.Forget()
	r.catchesUp()
	must.Get(discovery.Register(s.ctx, keeper, s.name, discovery.Instance{Addr: "z"}, libtest.LongTTL))
	r.ours.await("a b z")
}

func TestFollowerBehindAProxy(t *testing.T) {
	t.Parallel()
	cluster := labtest.Start(t, 1)
	r := newService(t, cluster).newRace(must.Get(cluster.StartProxy(labtest.Context(t))))
	r.catchesUp()
	r.keepsWatching()
}

func TestFollowerIsToldWhileItsViewMayBeStale(t *testing.T) {
	t.Parallel()
	s := newService(t, labtest.Shared())
	link := must.Get(s.sandbox.Link())
	s.register("a", libtest.LongTTL)
	next, stop := iter.Pull2(discovery.FollowViews(s.ctx, libtest.PlainClient(t, link.Endpoints()), s.name))
	defer stop()
	expect := func(want string, stale bool) {
		t.Helper()
		if view, err, _ := next(); err != nil || addresses(view.Instances) != want || view.Stale != stale {
			t.Fatalf("got %+v and error %v, want %q with stale %v", view, err, want, stale)
		}
	}
	expect("a", false)
	link.Stall()
	expect("a", true)
	link.Resume()
	expect("a", false)
}
