// Package benchtest runs benchmarks in tests.
package benchtest

import (
	"testing"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/internal/subject/subjecttest"
	"github.com/etcdlab/etcdlab/report"
)

// Plan returns the first plan that a benchmark makes for these flags.
func Plan(t *testing.T, command bench.Command, args ...string) runner.Plan {
	return must.Get(runnertest.Plan(t, command.New(subjecttest.Catalogue()), lab.Config{}, args...)).Plans[0]
}

// RunPlan runs one plan on a lab.
func RunPlan(t *testing.T, l *lab.Lab, plan runner.Plan) report.File {
	return runnertest.RunStudy(t, l, runner.Study{Plans: []runner.Plan{plan}})
}

// Run runs one trial of each case on the shared etcd.
func Run(t *testing.T, command bench.Command, args ...string) report.File {
	t.Helper()
	return RunPlan(t, labtest.Shared(), Plan(t, command, args...))
}

// RunCases runs one trial of each case, side by side.
func RunCases(t *testing.T, section report.Section, cases ...runner.Case) []report.Result {
	plan := runner.Plan{Section: section, Cases: cases, Trials: 1, SideBySide: true, Answer: func([]report.Result) string { return "" }}
	return RunPlan(t, labtest.Shared(), plan).Results
}

// ExpectMetrics fails the test unless each metric is above zero.
func ExpectMetrics(t *testing.T, result report.Result, names ...string) {
	t.Helper()
	for _, name := range names {
		if !(bench.Median(result, name) > 0) {
			t.Errorf("%s: %s is %+v", result.Params, name, result.Metrics[name])
		}
	}
}
