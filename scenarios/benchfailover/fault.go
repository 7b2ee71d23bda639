package benchfailover

import (
	"context"
	"time"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
)

// Fault is how the holder goes.
type Fault struct {
	Name fault.Name
	// Phrase names it in a sentence.
	Phrase string
	// Expires says that the successor has to wait for the holder's lease.
	Expires bool
	// LivesOn says that the holder is still there when its successor enters. Only a subject with the
	// ability SaysLoss can then tell us until when it claimed to hold.
	LivesOn  bool
	SaysLoss subject.Ability
	// StrikesEtcd says that etcd's leader dies too.
	StrikesEtcd bool

	// victim and linked say that the holder needs a process, or a link, of its own.
	victim, linked bool
	// mainAlone spares what the holder's process has started.
	mainAlone, freezes bool
	strike             func(context.Context, *runner.Trial, *queue) (*fault.Incident, error)
}

// The faults.
var (
	Crash  = Fault{Name: "crash", Phrase: "a crash", Expires: true, victim: true, strike: kill}
	Resign = Fault{Name: "resign", Phrase: "a resignation", strike: resign}
	// Pause freezes the holder until it has a successor.
	Pause = Fault{Name: "pause", Phrase: "a pause", Expires: true, LivesOn: true, SaysLoss: subject.Probed, victim: true, freezes: true, strike: freeze}
	// CutOff leaves the holder running, but stalls its link to etcd.
	CutOff = Fault{Name: "cut-off", Phrase: "a cut-off", Expires: true, LivesOn: true, SaysLoss: subject.Lost, linked: true, strike: stall}
	// CrashWithEtcd kills the holder together with etcd's leader, as when they share a machine.
	CrashWithEtcd = Fault{Name: "crash-with-etcd", Phrase: "a crash along with etcd's leader", Expires: true, StrikesEtcd: true, victim: true, strike: killWithEtcd}

	// CrashMain and PauseMain strike only the main process of a service.
	CrashMain = Fault{Name: "crash-main", Phrase: "a crash of the main process", Expires: true, LivesOn: true, SaysLoss: subject.Probed, victim: true, mainAlone: true, strike: kill}
	PauseMain = Fault{
		Name: "pause-main", Phrase: "a pause of the main process", Expires: true, LivesOn: true, SaysLoss: subject.Probed,
		victim: true, mainAlone: true, freezes: true, strike: freeze,
	}

	Faults = []*Fault{&Crash, &Resign, &Pause, &CutOff, &CrashWithEtcd, &CrashMain, &PauseMain}
)

// String is the fault's name, as a flag takes it.
func (f Fault) String() string { return string(f.Name) }

func kill(ctx context.Context, _ *runner.Trial, q *queue) (*fault.Incident, error) {
	return fault.Kill.Inject(ctx, q.target)
}

func resign(ctx context.Context, _ *runner.Trial, q *queue) (*fault.Incident, error) {
	incident := &fault.Incident{Struck: clock.Now()}
	return incident, q.hold.Release(ctx)
}

func freeze(ctx context.Context, _ *runner.Trial, q *queue) (*fault.Incident, error) {
	return fault.Freeze.Inject(ctx, q.target)
}

func stall(ctx context.Context, _ *runner.Trial, q *queue) (*fault.Incident, error) {
	return fault.Stall.Inject(ctx, q.holder.Link)
}

func killWithEtcd(ctx context.Context, t *runner.Trial, q *queue) (incident *fault.Incident, err error) {
	err = t.Unseat(ctx, func(leader *lab.Member) (err error) {
		if incident, err = kill(ctx, t, q); err == nil {
			_, err = fault.KillMember.Inject(ctx, leader)
		}
		return err
	})
	return incident, err
}

// lastHeld returns the last moment at which a holder that lives on claimed to hold. One that
// goes on claiming so is given up on after the limit.
func (f Fault) lastHeld(ctx context.Context, hold *subject.Hold, incident *fault.Incident, limit time.Duration) (clock.Instant, error) {
	if f.victim {
		// The question is there before it wakes, so that asking is the first thing that it does.
		hold.Probe()
		if err := incident.Heal(ctx); err != nil {
			return 0, err
		}
	}
	waiting, stop := context.WithTimeout(ctx, limit)
	defer stop()
	last, _ := hold.AwaitEnd(waiting)
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	return last, incident.Heal(ctx) // This fails if a stall has held up no traffic.
}
