package runner_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/report"
)

var fine = runner.Property{Name: "fine"}

// scripted is a plan whose trials record their number and a check that holds, and then run end.
func scripted(trials int, limit time.Duration, end func(context.Context, *runner.Trial) error) runner.Plan {
	return runner.Plan{
		Section: report.Section{Scenario: "scripted"}, Trials: trials,
		Answer: func([]report.Result) string { return "All is well." },
		Cases: []runner.Case{{Limit: limit, Run: func(ctx context.Context, t *runner.Trial) error {
			t.Measure(runner.Lower("number", report.Count), float64(t.Index))
			t.Check(fine, report.Held, history.Held("looks fine"))
			return end(ctx, t)
		}}},
	}
}

func TestBrokenTrialGivesNoFigureAndNoAssurance(t *testing.T) {
	t.Parallel()
	file := runPlan(t, labtest.Shared(), scripted(3, time.Minute, func(_ context.Context, t *runner.Trial) error {
		if t.Index == 1 {
			return errors.New("bad luck")
		}
		return nil
	}))
	runnertest.ExpectOutcome(t, file, report.Inconclusive)
	result := file.Results[0]
	runnertest.ExpectCheck(t, result, "fine", report.Unknown)
	if got := result.Metrics["number"].Samples; !slices.Equal(got, []float64{0, 2}) {
		t.Errorf("samples %v", got)
	}
	if result.Unfinished != "1 of 3 trials broke: bad luck" || file.Sections[0].Answer == "All is well." {
		t.Errorf("unfinished %q, conclusion %q", result.Unfinished, file.Sections[0].Answer)
	}
}

func TestOneViolatingTrialDecidesTheCheck(t *testing.T) {
	t.Parallel()
	file := runPlan(t, labtest.Shared(), scripted(3, time.Minute, func(_ context.Context, t *runner.Trial) error {
		if t.Index == 1 {
			t.Check(fine, report.Held, history.Violated("not this time"))
		}
		return nil
	}))
	runnertest.ExpectOutcome(t, file, report.Finding)
	if got := file.Results[0].Checks["fine"].Evidence; got != "not this time (failed in 1 of 3 trials)" {
		t.Errorf("evidence %q", got)
	}
}

func TestViolationStandsThoughItsTrialThenBreaks(t *testing.T) {
	t.Parallel()
	file := runPlan(t, labtest.Shared(), scripted(1, time.Minute, func(_ context.Context, t *runner.Trial) error {
		t.Check(fine, report.Held, history.Violated("two inside"))
		return errors.New("bad luck")
	}))
	if runnertest.ExpectOutcome(t, file, report.Finding); len(file.Results[0].Metrics) > 0 {
		t.Errorf("figures from a broken trial: %+v", file.Results[0].Metrics)
	}
}

func TestTrialThatHangsIsEnded(t *testing.T) {
	t.Parallel()
	file := runPlan(t, labtest.Shared(), scripted(1, 100*time.Millisecond, func(ctx context.Context, _ *runner.Trial) error {
		<-ctx.Done()
		return ctx.Err()
	}))
	if got := file.Results[0].Unfinished; got != "the trial did not finish within 100ms" {
		t.Errorf("unfinished %q", got)
	}
}

func moveLeader(ctx context.Context, l *lab.Lab) error {
	_, err := l.MoveLeader(ctx, l.Followers(must.Get(l.Leader(ctx)))[0])
	return err
}

func TestOnlyPlannedRaftElectionsCount(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, 3)
	planned := func(ctx context.Context, t *runner.Trial) error {
		return t.Unseat(ctx, func(*lab.Member) error { return moveLeader(ctx, l) })
	}
	attempts := 0
	for name, c := range map[string]struct {
		end               func(context.Context, *runner.Trial) error
		unfinished, about string
	}{
		"planned": {end: planned},
		"missed": {unfinished: "the fault missed", end: func(ctx context.Context, t *runner.Trial) error {
			return t.Unseat(ctx, func(*lab.Member) error { return nil })
		}},
		"disturbed once": {about: "1 trial was thrown away and repeated because etcd", end: func(ctx context.Context, _ *runner.Trial) error {
			if attempts > 1 {
				return nil
			}
			return errors.Join(moveLeader(ctx, l), errors.New("a session was lost"))
		}},
		"always one too many": {unfinished: "new leader", about: "4 trials were thrown away and repeated because etcd", end: func(ctx context.Context, t *runner.Trial) error {
			return errors.Join(planned(ctx, t), moveLeader(ctx, l))
		}},
		"violation is not tried away": {unfinished: "fine failed", end: func(ctx context.Context, t *runner.Trial) error {
			if attempts > 1 {
				return nil
			}
			t.Check(fine, report.Held, history.Violated("not this time"))
			return moveLeader(ctx, l)
		}},
	} {
		attempts = 0
		file := runPlan(t, l, scripted(1, time.Minute, func(ctx context.Context, t *runner.Trial) error {
			attempts++
			return c.end(ctx, t)
		}))
		result, clean := file.Results[0], c.unfinished == ""
		if said := result.Unfinished + strings.Join(result.Notes, " "); strings.Contains(said, "stood still") || strings.Contains(said, "etcd stalled") {
			continue // The machine disturbed this test, which rightly changes the number of tries.
		}
		if (len(result.Metrics) > 0) != clean || !strings.Contains(result.Unfinished, c.unfinished) || !strings.Contains(strings.Join(result.Notes, " "), c.about) {
			t.Errorf("%s: got %+v", name, result)
		}
	}
}

func TestToleratedViolationHidesNeitherAFindingNorDoubt(t *testing.T) {
	t.Parallel()
	for graver, want := range map[report.Verdict]report.Outcome{report.Violated: report.Finding, report.Unknown: report.Inconclusive} {
		file := runPlan(t, labtest.Shared(), scripted(2, time.Minute, func(_ context.Context, t *runner.Trial) error {
			if t.Index == 0 {
				t.Check(fine, report.Either, history.Violated("tolerated"))
			} else {
				t.Check(fine, report.Held, history.Judgement{Verdict: graver})
			}
			return nil
		}))
		runnertest.ExpectOutcome(t, file, want)
	}
}
