package trap

import (
	"cmp"
	"errors"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// These traps are for service discovery alone. A client's address is its name in the timeline.

var longOutage = trap{
	name: "long-outage", severity: report.Liveness,
	impact: "After an outage a healthy instance gets no traffic until it is restarted.",
	why:    "Once the lease has expired its renewals end, and nothing grants another or puts the key back.",
	remedy: "When the renewals end, register again on a new lease, and keep trying until that succeeds.",
	registry: func(t *trial) history.Judgement {
		follower := t.observer()
		a := t.clientWith("A", linked).hold()
		t.awaitAddresses(follower, "A")
		stall := inject(t, fault.Stall, "A's link", a.Link)
		t.sleep(3 * t.ttl)
		t.awaitAddresses(follower)
		t.mark("A", "has expired", report.SpanRefused)
		t.heal("A's link", stall)
		return t.catchesUp(follower, t.recovery(), "A's link came back", "A")
	},
}

var compacted = trap{
	name: "compacted", severity: report.Liveness, ttl: longTTL, cluster: anyCluster,
	impact: "A follower that was away during a compaction keeps its old list for good.",
	why:    "A watch cannot resume from a compacted revision, so it closes.",
	remedy: "Whenever a watch closes, list again, and watch from the revision of that list.",
	registry: func(t *trial) history.Judgement {
		etcd := t.etcd()
		t.WatchStalls(etcd)
		link, err := t.Link()
		t.must(err)
		follower := t.follower(lab.Via(link.Endpoints()...))
		link.Sever()
		t.begin("the follower's link", "is broken", report.SpanFault)
		t.calls[0].release()
		t.client("B").hold()
		now, err := etcd.Get(t.ctx, t.name)
		t.must(err)
		_, err = etcd.Compact(t.ctx, now.Header.Revision, clientv3.WithCompactPhysical())
		t.must(err)
		t.mark("the history", "is compacted", report.SpanFault)
		if !follower.Has("A") {
			return history.Unknown("the follower was not cut off")
		}
		link.Resume()
		t.mark("the follower's link", "is back", report.SpanActive)
		return t.catchesUp(follower, t.recovery(), "its link came back", "B")
	},
}

var staleMember = trap{
	name: "stale-member", severity: report.Liveness, ttl: longTTL, cluster: outliving(fault.Isolate),
	impact:   "During a partition, the followers on its small side keep an old list.",
	why:      "A member that is cut off from its peers keeps its watches open, and has nothing to send on them.",
	remedy:   "Watch with WithRequireLeader, and when the watch closes, list and watch again on another member.",
	registry: func(t *trial) history.Judgement { return t.followsPast(fault.Isolate) },
}

// followsPast strikes the member that serves a follower's watch, and then registers an instance.
func (t *trial) followsPast(f fault.Fault[*lab.Member]) history.Judgement {
	leader, members := t.roles()
	var spy watchSpy
	follower := t.observer(lab.Via(endpointsOf(members)...), lab.Tap(spy.see))
	t.clientWith("A", subject.Options{Via: leader}).hold()
	t.awaitAddresses(follower, "A")
	inject(t, f, "the follower's member", t.memberWithID(members, spy.await(t)))
	t.clientWith("B", subject.Options{Via: leader}).hold()
	return t.catchesUp(follower, t.recovery()+promptly, "B registered", "A", "B")
}

var siblingService = trap{
	name: "sibling-service", severity: report.Liveness, ttl: longTTL,
	impact: "Requests for one service are sent to the instances of another.",
	why:    "The follower takes every key that begins with the service's name.",
	remedy: "End the prefix with a slash, and skip keys that have another slash after it.",
	registry: func(t *trial) history.Judgement {
		t.name = t.Prefix + "api"
		// Two services with similar names exist before the follower lists, and two more appear while it watches.
		siblings := func(n string) {
			t.client("admin" + n).on(t.name + "_admin").hold()
			t.client("v2-" + n).on(t.name + "/v2").hold()
		}
		siblings("1")
		follower := t.observer()
		t.client("A").hold()
		t.awaitListed(follower, "A")
		siblings("2")
		t.client("B").hold()
		t.awaitListed(follower, "B")
		if !follower.Has("A", "B") {
			return history.Violated("a follower of api had %v instead of [A B]", follower.Members)
		}
		return history.Held("a follower of api had its own instances only, beside api_admin and api/v2")
	},
}

func (t *trial) observer(options ...lab.Option) *subject.Observer {
	o, err := t.subject.Follow(t.Sandbox, t.name, options...)
	t.must(err)
	return o
}

// follower registers A, and returns a follower that has A and has set its watch.
func (t *trial) follower(options ...lab.Option) *subject.Observer {
	var spy watchSpy
	o := t.observer(append(options, lab.Tap(spy.see))...)
	t.clientWith("A", patient).hold()
	t.awaitAddresses(o, "A")
	spy.await(t)
	t.sleep(runner.SettleTime)
	return o
}

// awaitAddresses ends the script unless the follower, which has met no fault, comes to list exactly these addresses.
func (t *trial) awaitAddresses(o *subject.Observer, addresses ...string) {
	t.awaitView(o, func() bool { return o.Has(addresses...) })
}

func (t *trial) awaitListed(o *subject.Observer, address string) {
	t.awaitView(o, func() bool { return o.Has(address) || slices.Contains(o.Members, address) })
}

func (t *trial) awaitView(o *subject.Observer, seen func() bool) {
	if !t.eventually(t.recovery(), seen) {
		t.must(cmp.Or(o.Err, errors.New("the follower missed a change before any fault")))
	}
}

func (t *trial) catchesUp(o *subject.Observer, limit time.Duration, after string, truth ...string) history.Judgement {
	if !t.eventually(limit, func() bool { return o.Has(truth...) }) {
		t.mark("the follower", "keeps its old list", report.SpanHarm)
		return history.Violated("the follower had %v instead of %v, %v after %s", o.Members, truth, limit, after)
	}
	return history.Held("the follower had the true list within %v after %s", limit, after)
}
