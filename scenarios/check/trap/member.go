package trap

import (
	"time"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// These traps strike etcd itself. The client under test talks to the followers only, so that
// whichever of them it picks can be struck with no election.

// outliving returns the settings of a cluster that allows the fault, and keeps its quorum through it.
func outliving(f fault.Fault[*lab.Member]) func(*lab.Config) error {
	return func(config *lab.Config) error {
		*config = f.Needs.Apply(*config)
		config.Members = max(config.Members, f.Needs.Members)
		return nil
	}
}

var silentMember = trap{
	name: "silent-member", severity: report.Availability, needs: []subject.Ability{subject.Resident, subject.Endpoints},
	ttl: 5 * time.Second, cluster: outliving(fault.FreezeMember),
	impact: "One hung member of a healthy cluster costs its share of the holders their locks.",
	why:    "Renewals stay on one stream, and a frozen member neither answers it nor breaks it.",
	remedy: "When a renewal goes unanswered, send it to another member while the lease still has time.",
	script: func(t *trial) history.Judgement {
		leader, followers := t.roles()
		a := t.clientWith("A", subject.Options{Via: endpointsOf(followers)}).hold()
		b := t.clientWith("B", subject.Options{Via: leader, Params: patient.Params}).waitBehind(a)
		frozen := inject(t, fault.FreezeMember, "A's member", t.memberWithID(followers, a.renewal().Member))
		// One renewal proves little, since the next may go to the frozen member again.
		if a.lostTo(b, t.ttl) || !a.survives(frozen.Struck.Add(t.ttl), b) {
			return history.Violated("A lost its session, though the other members were healthy")
		}
		return history.Held("A still renewed its lease a TTL after its member froze")
	},
}

var stalledFollower = trap{
	name: "stalled-follower", severity: report.Liveness, needs: []subject.Ability{subject.Resident, subject.Endpoints},
	ttl: longTTL, cluster: outliving(fault.StallDisk),
	impact: "One member's hung disk keeps its watchers waiting for a free lock, or on an old list.",
	why:    "A member that has stopped applying keeps its watches open, and still believes that it has a leader.",
	remedy: "Now and then hold the watch's revision against a linearizable read's, and move to another member if it lags.",
	script: func(t *trial) history.Judgement {
		leader, followers := t.roles()
		var spy watchSpy
		a := t.clientWith("A", subject.Options{Via: leader}).hold()
		b := t.clientWith("B", subject.Options{Via: endpointsOf(followers), Hook: spy.see}).waitBehind(a)
		inject(t, fault.StallDisk, "B's member", t.memberWithID(followers, spy.await(t)))
		a.release()
		if limit := t.recovery() + promptly; !b.enters(limit) {
			return history.Violated("B was still waiting %v after A released", limit)
		}
		return history.Held("B entered, though the member that served its watch had stalled")
	},
	registry: func(t *trial) history.Judgement { return t.followsPast(fault.StallDisk) },
}

var restore = trap{
	name: "restore", severity: report.Liveness, needs: []subject.Ability{subject.Resident}, ttl: 10 * time.Second,
	impact: "After etcd is restored from a backup, a lock that was held at the time stays blocked until its old holder restarts.",
	why:    "The key comes back on a lease that is still being renewed, and its owner believes that it has released.",
	remedy: "Use a lease for each acquisition, or end the session when etcd's revision goes backwards.",
	cluster: func(config *lab.Config) error {
		config.Members = 1
		return nil
	},
	script: func(t *trial) history.Judgement {
		t.recorder = nil // The revisions go back, and the tokens with them.
		a := t.client("A").hold()
		backup, err := t.Lab.Snapshot(t.ctx)
		t.must(err)
		t.mark("etcd", "is backed up", report.SpanActive)
		a.release()
		t.TolerateElections()
		_, err = t.Lab.Restore(t.ctx, backup)
		t.must(err)
		t.mark("etcd", "is restored", report.SpanFault)
		t.WatchStalls(t.etcd())
		// A lease that nobody renews gets a fresh TTL and an election timeout from the restored etcd.
		if limit := t.ttl + t.Lab.Config().Conditions.Election() + promptly; !t.client("B").ask(t.ctx).enters(limit) {
			return history.Violated("B was still waiting %v after the restore, behind a key that A had released", limit)
		}
		return history.Held("the key that the restore brought back went within a TTL")
	},
}
