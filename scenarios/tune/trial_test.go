package tune

import (
	"context"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/scenarios/benchfailover"
)

func TestTuneDoesNotHoldAStallOfEtcdAgainstALeader(t *testing.T) {
	t.Parallel()
	like := benchfailover.Script{Subject: subject.BuiltIn().Named("election"), TTL: 4 * time.Second}
	for name, measure := range map[string]func(context.Context, *runner.Trial) (float64, error){
		"deposed": func(ctx context.Context, t *runner.Trial) (float64, error) {
			return stallBriefly(ctx, t, like, like.TTL)
		},
		"tolerance": func(ctx context.Context, t *runner.Trial) (float64, error) { return measureTolerance(ctx, t, like) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := labtest.Start(t, 1)
			runnertest.ExpectRepeated(t, l, runner.Case{Limit: time.Minute, Run: func(ctx context.Context, t *runner.Trial) error {
				if t.Attempt == 1 {
					runnertest.StallLater(ctx, l, like.TTL, time.Second)
				}
				value, err := measure(ctx, t)
				t.Measure(runner.Lower(name, report.Count), value)
				return err
			}})
		})
	}
}

// A late renewal before the fault would pass for the leader's usual cycle, and hide its lag after it.
func TestTuneRepeatsAStallBeforeEtcdsLeaderDies(t *testing.T) {
	if testing.Short() {
		t.Skip("starts two clusters")
	}
	t.Parallel()
	l := labtest.Start(t, 3)
	script := benchfailover.Script{Subject: subject.BuiltIn().Named("election"), TTL: 6 * time.Second, Phase: bench.AtRenewal, Waiters: 1}
	c := (&ttlSearch{target: l.Config()}).withEtcdCase(script)
	run := c.Run
	c.Run = func(ctx context.Context, t *runner.Trial) error {
		if t.Attempt == 1 {
			runnertest.StallLater(ctx, t.Lab, script.TTL/3, 800*time.Millisecond) // too short for an election
		}
		return run(ctx, t)
	}
	runnertest.ExpectRepeated(t, l, c)
}
