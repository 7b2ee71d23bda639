package scenarios

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/wire"
	"github.com/etcdlab/etcdlab/report"
)

// These traps are for service discovery, where the seat's name is the service's.

// healing is how long a registry may take to get over a fault. etcd itself takes up to 5 s to end
// the watches of a member that is cut off.
const healing = 8 * time.Second

var longOutageTrap = trap{
	name: "long-outage", applies: anyRegistry,
	why:    "Once the lease has expired its renewals end, and nothing grants another or puts the key back.",
	remedy: "When the renewals end, register again on a new lease, and keep trying until that succeeds.",
	script: func(s *scene) history.Judgement {
		listed := func() bool {
			resp, err := s.etcd.Get(s.ctx, s.at.Name+"/", clientv3.WithPrefix(), clientv3.WithCountOnly())
			s.need(err)
			return resp.Count > 0
		}
		link := s.link()
		s.enlist("A", lab.Via(link.Endpoints()...))
		link.Stall()
		s.begin("A's link", "stalls", report.SpanFault)
		s.sleep(3 * s.at.TTL)
		if !s.eventually(patience, func() bool { return !listed() }) {
			s.need(errors.New("the outage did not cost A its listing"))
		}
		s.mark("A", "has expired", report.SpanRefused)
		link.Resume()
		s.mark("A's link", "is back", report.SpanActive)
		if !s.eventually(healing, listed) {
			s.mark("A", "stays unlisted", report.SpanHarm)
			return history.Violated("A was still not listed %v after its link came back", healing)
		}
		return history.Held("A was listed again after an outage of three TTLs")
	},
}

var compactedTrap = trap{
	name: "compacted", applies: anyRegistry, ttl: longTTL, harm: Compaction,
	why:    "A watch cannot resume from a compacted revision, so it closes, and its last list is kept for good.",
	remedy: "Whenever a watch closes, list again, and watch from the revision of that list.",
	script: func(s *scene) history.Judgement {
		link := s.link()
		watcher := s.onlooker(lab.Via(link.Endpoints()...))
		withdraw := s.enlist("A")
		s.awaitNews(watcher, "A")
		link.Sever()
		s.begin("the watcher's link", "is broken", report.SpanFault)
		s.need(withdraw(s.ctx))
		s.mark("A", "withdraws", report.SpanActive)
		s.enlist("B")
		now, err := s.etcd.Get(s.ctx, s.at.Name)
		s.need(err)
		_, err = s.etcd.Compact(s.ctx, now.Header.Revision, clientv3.WithCompactPhysical())
		s.need(err)
		s.mark("the history", "is compacted", report.SpanFault)
		if !watcher.has("A") {
			s.need(errors.New("the watcher was not cut off"))
		}
		link.Resume()
		s.mark("the watcher's link", "is back", report.SpanActive)
		return s.catchesUp(watcher, "its link came back", "B")
	},
}

var staleMemberTrap = trap{
	name: "stale-member", applies: anyRegistry, ttl: longTTL, harm: Partitions,
	why:    "A member that is cut off from its peers keeps its watches open, and has nothing to send on them.",
	remedy: "Watch with WithRequireLeader, and when the watch closes, list and watch again on another member.",
	script: func(s *scene) history.Judgement {
		leader, err := s.Lab.Leader(s.ctx)
		s.need(err)
		direct := lab.Via(leader.Endpoint)
		s.etcd, err = s.Connect(direct)
		s.need(err)
		// The watcher talks to the followers only, so that whichever of them it picks can be cut off.
		followers := s.Lab.Followers(leader)
		var servedBy atomic.Uint64
		watcher := s.onlooker(lab.Via(followers[0].Endpoint, followers[1].Endpoint), lab.Tap(func(m wire.Message) error {
			if resp, ok := m.Body.(*pb.WatchResponse); ok {
				servedBy.Store(resp.Header.GetMemberId())
			}
			return nil
		}))
		s.enlist("A", direct)
		s.awaitNews(watcher, "A")
		id := servedBy.Load()
		i := slices.IndexFunc(followers, func(m *lab.Member) bool { return m.ID() == id })
		if i < 0 {
			s.need(errors.New("no member serves a watch for the watcher"))
		}
		s.begin("the watcher's member", "is cut off", report.SpanFault)
		_, err = followers[i].Isolate(s.ctx)
		s.need(err)
		s.enlist("B", direct)
		judgement := s.catchesUp(watcher, "B registered", "A", "B")
		_, err = followers[i].Mend(s.ctx)
		s.need(err)
		return judgement
	},
}

func anyRegistry(s subject) bool { return s.family == registryFamily }

// enlist registers an instance, whose address is its name, on a client of its own.
func (s *scene) enlist(name string, options ...lab.Option) (withdraw func(context.Context) error) {
	via, err := connect(s.Trial, options...)
	s.need(err)
	registering, registered := context.WithCancel(s.ctx) // as with a user's request, it ends long before the instance should
	defer registered()
	withdraw, err = s.subject.registry.register(registering, via, listing{s.at.Name, name, s.at.TTL})
	s.need(err)
	s.mark(name, "registers", report.SpanActive)
	return withdraw
}

// onlooker returns once the subject has had time to list the service and set its watch.
func (s *scene) onlooker(options ...lab.Option) *onlooker {
	o, err := s.subject.registry.look(s.ctx, s.Trial, s.at.Name, options...)
	s.need(err)
	s.sleep(runner.SettleTime)
	return o
}

// awaitNews ends the trap unless the onlooker follows a change while nothing is wrong.
func (s *scene) awaitNews(o *onlooker, truth ...string) {
	if !s.eventually(healing, func() bool { return o.has(truth...) }) {
		s.need(errors.Join(errors.New("the watcher missed a change before any fault"), o.last.err))
	}
	s.sleep(runner.SettleTime) // if the news came with its list, its watch is still to come
}

func (s *scene) catchesUp(o *onlooker, after string, truth ...string) history.Judgement {
	if !s.eventually(healing, func() bool { return o.has(truth...) }) {
		s.mark("the watcher", "keeps its old list", report.SpanHarm)
		return history.Violated("the watcher had %v instead of %v, %v after %s", o.addresses(), truth, healing, after)
	}
	return history.Held("the watcher had the true list within %v after %s", healing, after)
}

// eventually is within, for a condition that has to be asked about.
func (s *scene) eventually(limit time.Duration, condition func() bool) bool {
	const step = 100 * time.Millisecond
	for ; !condition(); limit -= step {
		if limit <= 0 {
			return false
		}
		s.within(step, nil)
	}
	return true
}
