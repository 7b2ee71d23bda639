package benchraft

import (
	"context"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
	"github.com/etcdlab/etcdlab/internal/runner"
)

// Fault is a fault of the catalogue, aimed at etcd's leader or at a follower.
type Fault struct {
	fault.Fault[*lab.Member]
	// Follower says that the leader is left alone, so that no election is due.
	Follower bool
}

// Faults has every fault of members aimed at the leader, and two that are aimed at a follower too.
var Faults = aimFaults()

func aimFaults() (faults []*Fault) {
	for _, f := range fault.OnMembers {
		faults = append(faults, &Fault{Fault: f, Follower: f.Name == fault.Join.Name})
	}
	for _, f := range []fault.Fault[*lab.Member]{fault.KillMember, fault.FreezeMember} {
		// Only a leader revokes leases, at once or late.
		f.Name, f.Aftermath, f.RevokesLeases = f.Name+"-follower", 0, false
		faults = append(faults, &Fault{Fault: f, Follower: true})
	}
	return faults
}

// String is the fault's name, as a flag takes it.
func (f *Fault) String() string { return string(f.Name) }

// LosesLeader reports whether the others have to notice that the leader is gone, so that etcd's
// timers decide how long the outage lasts.
func (f *Fault) LosesLeader() bool {
	return !f.Follower && !f.WholeCluster && f.Name != fault.Move.Name
}

// length outlasts both an election and the TTL, so that a client cannot just sit the fault out. If
// the whole cluster is down a client can do nothing else, and the outage would only be as long as we
// made it, so its members are started again at once.
func (f *Fault) length(ttl time.Duration, conditions lab.Conditions) time.Duration {
	if f.WholeCluster {
		return 0
	}
	return ttl + 2*conditions.Election()
}

// inflict injects the fault, lets it last, heals it, and waits for its late effects.
func (f *Fault) inflict(ctx context.Context, t *runner.Trial, ttl time.Duration) (incident *fault.Incident, err error) {
	inject := func(m *lab.Member) (err error) {
		incident, err = f.Inject(ctx, m)
		return err
	}
	leader, err := t.Lab.Leader(ctx)
	switch {
	case err != nil:
	case f.Follower:
		err = inject(t.Lab.Followers(leader)[0])
	case f.WholeCluster, f.Needs.DiskStalls: // A leader whose disk hangs goes on claiming to lead for a while.
		t.TolerateElections()
		err = inject(leader)
	default:
		err = t.Unseat(ctx, inject)
	}
	if err != nil {
		return nil, err
	}
	conditions := t.Lab.Config().Conditions
	if err := incident.HealAfter(ctx, f.length(ttl, conditions)); err != nil {
		return nil, err
	}
	return incident, await.Sleep(ctx, f.aftermath(conditions))
}

// aftermath grows as etcd's request timeout does, by two election timeouts.
func (f *Fault) aftermath(conditions lab.Conditions) time.Duration {
	if f.Aftermath == 0 {
		return conditions.Election()
	}
	return f.Aftermath + 2*max(conditions.Election()-time.Second, 0)
}
