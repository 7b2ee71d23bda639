package fault

import (
	"context"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// Process is a running program. Each method returns the moment at which it acted, and fails unless
// it saw its effect.
type Process interface {
	Kill() (clock.Instant, error)
	Freeze() (clock.Instant, error)
	Thaw() (clock.Instant, error)
}

// Kill ends the process without warning. Nothing heals that.
var Kill = Fault[Process]{
	Name: "kill", Verb: "killed",
	inject: func(_ context.Context, p Process) (Incident, error) {
		at, err := p.Kill()
		return Incident{Struck: at}, err
	},
}

// Freeze stops the process, as a long garbage collection or a paused virtual machine would.
var Freeze = Fault[Process]{
	Name: "freeze", Verb: "frozen",
	inject: func(_ context.Context, p Process) (Incident, error) {
		at, err := p.Freeze()
		return Incident{Struck: at, heal: func(context.Context) (clock.Instant, error) { return p.Thaw() }}, err
	},
}
