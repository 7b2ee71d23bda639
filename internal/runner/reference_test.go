package runner_test

import (
	"context"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"
)

func TestEachSpeedHasAReference(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		turn       runner.Turn
		params     report.Params
		sideBySide bool
		// The throughput has so many references, each with this share.
		references int
		share      float64
	}{
		"all work":          {references: 2, share: 1},
		"mostly a hold":     {turn: runner.Turn{Length: 4 * time.Second, Waiting: 3 * time.Second, Rounds: 1e9}, references: 2, share: 0.25},
		"nothing but waits": {turn: runner.Turn{Length: time.Second}, references: 2},
		"a fixed rate":      {params: report.Params{runner.RateParam: "100"}, references: 2},
		"side by side":      {sideBySide: true},
	} {
		plan := scripted(2, time.Minute, func(_ context.Context, t *runner.Trial) error {
			t.TakesTurns(test.turn)
			t.Measure(runner.Higher("throughput", report.PerSecond).Gated(), 100)
			t.Measure(runner.Lower("takeover", report.Seconds).Gated().PortableIf(true), 3)
			return nil
		})
		plan.SideBySide, plan.Cases[0].Params = test.sideBySide, test.params
		metrics := runPlan(t, labtest.Shared(), plan).Results[0].Metrics
		references := metrics["throughput"].References
		if len(references) != test.references || metrics["takeover"].References != nil || metrics["number"].References != nil {
			t.Errorf("%s: got %+v", name, metrics)
		}
		for _, reference := range references {
			if reference.Round <= 0 || reference.Share != test.share {
				t.Errorf("%s: got %+v, want a share of %v", name, reference, test.share)
			}
		}
	}
}
