package scenarios

import (
	"context"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// cast provides a trial with a subject's contenders, so that a trap need not know whether the
// subject is a library or a command.
type cast interface {
	// contender reaches etcd over the link, if one is given. The options apply to a client of ours.
	contender(ctx context.Context, t *runner.Trial, at seat, over *lab.Link, options ...lab.Option) (contender, error)
	// victim returns once a process holds, and says since when.
	victim(ctx context.Context, t *runner.Trial, at seat, does work) (victim, clock.Instant, error)
	// startup is how long a contender takes to ask for the lock at all. It is known once one has entered.
	startup() time.Duration
}

// work is what a victim does while it holds.
type work int

const (
	idling work = iota
	incrementing
)

// victim is a holder that can be struck. Each fault returns the moment just before it.
type victim interface {
	Expect(context.Context, lab.CueName) (lab.Cue, error)
	Say(lab.Cue) error
	Freeze() (clock.Instant, error)
	Thaw() (clock.Instant, error)
	// Kill strikes its whole process group, and KillWrapper only the process that has the lock.
	Kill() (clock.Instant, error)
	KillWrapper() (clock.Instant, error)
	WorkedAfter(context.Context, clock.Instant) (bool, error)
}

// slack is what a time limit must allow for a contender that polls: the rest of a try that fails,
// a pause as long, the try that succeeds, and as much again for a machine that has got busier.
func (at seat) slack() time.Duration { return (4 * at.cast.startup()).Round(100 * time.Millisecond) }

// library is the cast of a subject that is linked in: goroutines, and actors for victims.
type library struct{}

func (library) contender(ctx context.Context, t *runner.Trial, at seat, over *lab.Link, options ...lab.Option) (contender, error) {
	if over != nil {
		options = append(options, lab.Via(over.Endpoints()...))
	}
	via, err := connect(t, options...)
	if err != nil {
		return nil, err
	}
	return at.join(ctx, via)
}

func (library) victim(ctx context.Context, t *runner.Trial, at seat, does work) (victim, clock.Instant, error) {
	actor, err := map[work]lab.Role[seat]{idling: holder, incrementing: incrementer}[does].Start(t.Sandbox, at)
	if err != nil {
		return nil, 0, err
	}
	held, err := actor.Expect(ctx, cueHeld)
	return soleProcess{actor}, held.At, err
}

func (library) startup() time.Duration { return 0 }

// soleProcess has the lock and does the work, so once it is killed the work has stopped.
type soleProcess struct{ *lab.Actor }

func (p soleProcess) KillWrapper() (clock.Instant, error) { return p.Kill() }

func (soleProcess) WorkedAfter(context.Context, clock.Instant) (bool, error) { return false, nil }

func enteredAt(turn) clock.Instant { return clock.Now() }
