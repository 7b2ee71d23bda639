package runner_test

import (
	"context"
	"errors"
	"runtime"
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

func TestStallOfEtcdSpoilsAVerdictButStaysInTheFigures(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, 1)
	stall := func() error { return stallEtcd(t.Context(), l) }
	// Each first attempt meets a stall. A second one passes, and measures nothing.
	for name, c := range map[string]struct {
		first    func(*runner.Trial) error
		repeated bool
	}{
		"a pass": {repeated: true, first: func(t *runner.Trial) error {
			t.Check(fine, report.Held, history.Held("nobody entered"))
			return stall()
		}},
		"an accusation": {repeated: true, first: func(t *runner.Trial) error {
			err := stall()
			t.Check(fine, report.Held, history.Violated("the holder lost its lease"))
			return err
		}},
		"a figure": {first: func(t *runner.Trial) error {
			t.Measure(runner.Lower("latency", report.Seconds), 1.5)
			return stall()
		}},
	} {
		first := true
		file := runPlan(t, l, runner.Plan{Trials: 1, Cases: []runner.Case{{Limit: time.Minute, Run: func(_ context.Context, t *runner.Trial) error {
			if first {
				first = false
				return c.first(t)
			}
			t.Check(fine, report.Held, history.Held("looks fine"))
			return nil
		}}}})
		result := file.Results[0]
		notes := strings.Join(result.Notes, " ")
		if strings.Contains(notes, "stood still") {
			continue // The machine paused this test too, which rightly repeats any trial.
		}
		if strings.Contains(notes, "etcd stalled") != c.repeated || file.Outcome() != report.AsExpected {
			t.Errorf("%s: got %+v", name, result)
		}
	}
}

func TestDelayThatWasAskedForIsNoStall(t *testing.T) {
	if testing.Short() || runtime.GOOS != "linux" {
		t.Skip("etcd is slow to start on a slow disk, which needs Linux")
	}
	t.Parallel()
	l := labtest.Open(t, lab.Config{Conditions: lab.Conditions{FSync: 700 * time.Millisecond, ElectionTimeout: 3 * time.Second}})
	file := runPlan(t, l, runner.Plan{Trials: 1, Cases: []runner.Case{{Limit: time.Minute, Run: func(ctx context.Context, t *runner.Trial) error {
		etcd, err := t.Connect()
		if err == nil {
			_, err = etcd.Put(ctx, t.Prefix, "")
		}
		t.Check(fine, report.Held, history.Held("looks fine"))
		return err
	}}}})
	if result := file.Results[0]; strings.Contains(strings.Join(result.Notes, " "), "etcd stalled") || file.Outcome() != report.AsExpected {
		t.Errorf("got %+v", result)
	}
}

var exclusion = runner.Property{Name: "exclusion", Severity: report.Safety}

func TestNoDisturbanceOfEtcdErasesASafetyViolation(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		expected report.Verdict
		disturb  func(context.Context, *lab.Lab) error
		members  int
		want     report.Outcome
	}{
		"a stall":                  {report.Held, stallEtcd, 1, report.Finding},
		"an election":              {report.Held, moveLeader, 3, report.Finding},
		"a flaw that was expected": {report.Either, stallEtcd, 1, report.AsExpected},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			seen := false
			file := runPlan(t, labtest.Start(t, c.members), runner.Plan{Trials: 1, Cases: []runner.Case{{Limit: time.Minute, Run: func(ctx context.Context, t *runner.Trial) error {
				if seen {
					t.Check(exclusion, c.expected, history.Held("one inside"))
					return nil
				}
				seen = true
				err := c.disturb(ctx, t.Lab)
				t.Check(exclusion, c.expected, history.Violated("two inside"))
				return err
			}}}})
			if strings.Contains(strings.Join(file.Results[0].Notes, " "), "stood still") {
				t.Skip("the machine paused this test, which can explain two holders")
			}
			runnertest.ExpectOutcome(t, file, c.want)
			runnertest.ExpectCheck(t, file.Results[0], "exclusion", report.Violated)
		})
	}
}

func TestSafetyViolationStandsWhenTheRunIsStopped(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	plan := scripted(2, time.Minute, func(ctx context.Context, t *runner.Trial) error {
		t.Check(exclusion, report.Held, history.Violated("two inside"))
		interrupt()
		return ctx.Err()
	})
	file := must.Get(runner.Run(ctx, labtest.Shared(), runner.Study{Plans: []runner.Plan{plan}}, 1, runnertest.Unobserved{}))
	runnertest.ExpectOutcome(t, file, report.Finding)
}

func stallEtcd(_ context.Context, l *lab.Lab) error {
	_, frozen := l.Members()[0].Freeze()
	time.Sleep(1500 * time.Millisecond)
	_, thawed := l.Members()[0].Thaw()
	return errors.Join(frozen, thawed)
}
