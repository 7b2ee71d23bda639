package scenarios

import (
	"slices"
	"testing"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/report"
)

func TestMain(m *testing.M) {
	subjects = slices.Concat(subjects, faultySubjects, naiveSubjects())
	labtest.Main(m)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type unobserved struct{}

func (unobserved) Advanced(int, int)                    {}
func (unobserved) CaseEnded(report.Result, report.File) {}

func planOf(t *testing.T, bench Bench, args ...string) Plan {
	t.Helper()
	scenario, flags := bench.New(), pflag.NewFlagSet(bench.Name, pflag.ContinueOnError)
	scenario.Flags(flags)
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	return must(scenario.Plan(1))
}

func runPlan(t *testing.T, l *lab.Lab, plan Plan) report.File {
	return must(Run(labtest.Context(t), l, Study{Plans: []Plan{plan}}, 1, unobserved{}))
}

// runBench runs one trial of each case on the shared etcd.
func runBench(t *testing.T, bench Bench, args ...string) report.File {
	t.Helper()
	return runPlan(t, labtest.Shared(), planOf(t, bench, args...))
}

func expectOutcome(t *testing.T, file report.File, want report.Outcome) {
	t.Helper()
	if got := file.Outcome(); got != want {
		t.Fatalf("outcome %v, want %v; stopped: %q; results: %+v", got, want, file.Stopped, file.Results)
	}
}

func expectCheck(t *testing.T, result report.Result, name string, want report.Verdict) {
	t.Helper()
	if got := result.Checks[name]; got.Observed != want {
		t.Errorf("%s: %s is %+v, want %s; unfinished: %q", result.Params, name, got, want, result.Unfinished)
	}
}
