package scenarios

import (
	"context"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/option"
	"github.com/etcdlab/etcdlab/internal/runner"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// phase is where in the victim's cycle of lease renewals a fault strikes.
type phase string

const (
	// randomPhase is what production sees.
	randomPhase phase = "random"
	// renewalPhase is the worst case: the lease has a whole TTL left.
	renewalPhase phase = "renewal"
)

func phaseFlag(flags *pflag.FlagSet, into *[]phase) {
	flags.Var(option.OneOf(randomPhase, renewalPhase).List(into), "phase",
		"when the fault strikes: random, or just after a renewal (the worst case)")
}

// await returns at the moment to strike. It measures the cycle, since each library has its own.
func (p phase) await(ctx context.Context, t *runner.Trial, renewals await.Latest[clock.Instant]) error {
	previous, err := await.Receive(ctx, renewals) // perhaps long past
	if err != nil {
		return err
	}
	latest, err := await.Receive(ctx, renewals)
	if err != nil || p == renewalPhase {
		return err
	}
	into := time.Duration(t.Spread() * float64(latest.Sub(previous)))
	return await.Sleep(ctx, latest.Add(into).Sub(clock.Now()))
}
