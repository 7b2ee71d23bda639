package scenarios

import (
	"context"
	"slices"
	"time"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// clusterFaults are the things that can be done to etcd itself.
var clusterFaults = []clusterFault{
	{name: "kill", verb: "killed", unseats: true, strike: kill, heal: restart},
	// The woken leader's revocations come at once, or when etcd's request timeout of 7 s has passed.
	{name: "freeze", verb: "frozen", unseats: true, strike: freeze, heal: thaw, aftermath: 10 * time.Second, revokes: true},
	{name: "isolate", verb: "isolated", unseats: true, strike: isolate, heal: mend, partitions: true},
	{name: "move", verb: "hands over", unseats: true, strike: handOver},
	{name: "kill-follower", verb: "killed", strike: kill, heal: restart},
	{name: "freeze-follower", verb: "frozen", strike: freeze, heal: thaw},
	{name: "join", verb: "joins", strike: joinAndPromote, warmUp: 5 * time.Second},
}

type clusterFaultName string

type clusterFault struct {
	name clusterFaultName
	verb string
	// unseats says that the victim is the leader. Otherwise it is a follower, and no election is due.
	unseats    bool
	partitions bool
	// revokes says that etcd is known to revoke live leases under this fault.
	revokes bool
	// warmUp and aftermath are the least time to let pass before the fault, and after its healing.
	warmUp, aftermath time.Duration
	// heal is nil for a fault that is over once it has struck.
	strike, heal func(context.Context, *incident) error
}

// incident is a fault as it unfolds.
type incident struct {
	lab    *lab.Lab
	victim *lab.Member
	// spare is a follower that comes to no harm.
	spare *lab.Member
	// The victim was behind from healed until caughtUp, if it ever was.
	struck, healed, caughtUp clock.Instant
}

func (name clusterFaultName) find() clusterFault {
	return clusterFaults[slices.IndexFunc(clusterFaults, func(f clusterFault) bool { return f.name == name })]
}

func (f clusterFault) harm() Harm {
	if f.partitions {
		return Partitions
	}
	return MemberFaults
}

// inflict strikes, lets the fault last for length, and heals it.
func (f clusterFault) inflict(ctx context.Context, t *runner.Trial, in *incident, length time.Duration) (err error) {
	if f.unseats {
		err = t.Unseat(ctx, func(*lab.Member) error { return f.strike(ctx, in) })
	} else {
		err = f.strike(ctx, in)
	}
	if err == nil {
		err = await.Sleep(ctx, in.struck.Add(length).Sub(clock.Now()))
	}
	if err == nil && f.heal != nil {
		err = f.heal(ctx, in)
		in.caughtUp = clock.Now()
	}
	return err
}

func kill(_ context.Context, in *incident) (err error) {
	in.struck, err = in.victim.Kill()
	return err
}

func restart(ctx context.Context, in *incident) (err error) {
	in.healed, err = in.victim.Restart(ctx)
	return err
}

func freeze(_ context.Context, in *incident) (err error) {
	in.struck, err = in.victim.Freeze()
	return err
}

func thaw(ctx context.Context, in *incident) (err error) {
	if in.healed, err = in.victim.Thaw(); err != nil {
		return err
	}
	return in.victim.CatchUp(ctx)
}

func isolate(ctx context.Context, in *incident) (err error) {
	in.struck, err = in.victim.Isolate(ctx)
	return err
}

func mend(ctx context.Context, in *incident) (err error) {
	in.healed, err = in.victim.Mend(ctx)
	return err
}

func handOver(ctx context.Context, in *incident) (err error) {
	in.struck, err = in.lab.MoveLeader(ctx, in.spare)
	return err
}

func joinAndPromote(ctx context.Context, in *incident) (err error) {
	if in.victim, in.struck, err = in.lab.AddLearner(ctx); err != nil {
		return err
	}
	in.healed, in.caughtUp = in.struck, clock.Now()
	_, err = in.victim.Promote(ctx)
	return err
}
