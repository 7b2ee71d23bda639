package runner_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/internal/runner/workers"
	"github.com/etcdlab/etcdlab/report"
)

func runAsWorkers(t *testing.T, trials int, trial func(context.Context, *runner.Trial) error) report.File {
	return runnertest.RunAsWorkers(t, labtest.Shared(), 3, scripted(trials, time.Minute, trial))
}

func TestWorkersShareTheSeedThePrefixAndTheRecord(t *testing.T) {
	t.Parallel()
	file := runAsWorkers(t, 2, func(_ context.Context, t *runner.Trial) error {
		_, err := runner.Combine(t, fmt.Sprint(t.Prefix, t.Seed), func(parts iter.Seq2[workers.Worker, string]) (bool, error) {
			alike := 0.0
			for _, part := range parts {
				if part == fmt.Sprint(t.Prefix, t.Seed) {
					alike++
				}
			}
			t.Measure(runner.Higher("alike", report.Count), alike)
			return true, nil
		})
		return err
	})
	if got := file.Results[0].Metrics["alike"].Samples; !slices.Equal(got, []float64{3, 3}) {
		t.Errorf("got %+v", file)
	}
}

func TestTrialThatBreaksInOneWorkerBreaksInAllAndTheNextOneRuns(t *testing.T) {
	t.Parallel()
	// Each of three workers breaks a trial before, between and after two meetings. The last trial is whole.
	file := runAsWorkers(t, 10, func(_ context.Context, t *runner.Trial) error {
		for step := range 3 {
			if worker, _ := t.Worker(); t.Index == 3*worker+step {
				return errors.New("bad luck")
			}
			if step < 2 {
				if err := t.Together(); err != nil {
					return err
				}
			}
		}
		return nil
	})
	result := file.Results[0]
	if !slices.Equal(result.Metrics["number"].Samples, []float64{9}) || !strings.HasPrefix(result.Unfinished, "9 of 10 trials broke: worker 1 (") {
		t.Errorf("got %+v", result)
	}
}

func TestViolationThatOneWorkerSeesIsReportedByAll(t *testing.T) {
	t.Parallel()
	runnertest.ExpectOutcome(t, runAsWorkers(t, 1, func(_ context.Context, t *runner.Trial) error {
		if worker, _ := t.Worker(); worker == 2 {
			t.Check(fine, report.Held, history.Violated("two inside"))
		}
		return nil
	}), report.Finding)
}
