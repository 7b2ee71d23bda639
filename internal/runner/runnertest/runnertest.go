// Package runnertest runs experiments in tests.
package runnertest

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"
)

// Unobserved is an observer that ignores the run.
type Unobserved struct{}

// Advanced does nothing.
func (Unobserved) Advanced(int, int, func() report.File) {}

// CaseEnded does nothing.
func (Unobserved) CaseEnded(report.Result) {}

// Plan gives an experiment its command line, and asks it for one trial of each case. If it wants
// a lab for that, it gets the shared one.
func Plan(t testing.TB, e runner.Experiment, target lab.Config, args ...string) (runner.Study, error) {
	flags := pflag.NewFlagSet("test", pflag.ContinueOnError)
	e.Flags(flags)
	if err := flags.Parse(args); err != nil {
		return runner.Study{}, err
	}
	return e.Study(labtest.Context(t), runner.Setup{Trials: 1, Target: target, Lab: func() (*lab.Lab, error) { return labtest.Shared(), nil }})
}

// Run runs one trial of each of an experiment's cases.
func Run(t testing.TB, l *lab.Lab, e runner.Experiment, args ...string) report.File {
	t.Helper()
	study, err := Plan(t, e, l.Config(), args...)
	if err != nil {
		t.Fatal(err)
	}
	return RunStudy(t, l, study)
}

// RunStudy runs a study. Each of its trials has a time limit of its own.
func RunStudy(t testing.TB, l *lab.Lab, study runner.Study) report.File {
	t.Helper()
	file, err := runner.Run(t.Context(), l, study, 1, Unobserved{})
	if err != nil {
		t.Fatal(err)
	}
	return file
}

// ExpectOutcome ends the test unless the file has the outcome.
func ExpectOutcome(t testing.TB, file report.File, want report.Outcome) {
	t.Helper()
	if got := file.Outcome(); got != want {
		t.Fatalf("outcome %v, want %v; stopped: %q; results: %+v", got, want, file.Stopped, file.Results)
	}
}

// ExpectCheck fails the test unless a check has the verdict.
func ExpectCheck(t testing.TB, result report.Result, name string, want report.Verdict) {
	t.Helper()
	if got := result.Checks[name]; got.Observed != want {
		t.Errorf("%s: %s is %+v, want %s; unfinished: %q; left out: %q", result.Params, name, got, want, result.Unfinished, result.LeftOut[name])
	}
}

// ExpectLeftOut fails the test unless a check was left out, for a reason that contains why.
func ExpectLeftOut(t *testing.T, result report.Result, check, why string) {
	t.Helper()
	if _, judged := result.Checks[check]; judged || !strings.Contains(result.LeftOut[check], why) {
		t.Errorf("%s: %s is %+v, and left out for %q; unfinished: %q", result.Params, check, result.Checks[check], result.LeftOut[check], result.Unfinished)
	}
}
