package scenarios

import (
	"os"
	"testing"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/internal/subject/subjecttest"
	"github.com/etcdlab/etcdlab/report"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 5 && os.Args[1] == "driver" {
		must(0, serveDriver(os.Args[2], os.Args[3], os.Args[4]))
		return
	}
	subjecttest.Main(m)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func planOf(t *testing.T, bench Bench, args ...string) runner.Plan {
	return must(runnertest.Plan(t, bench.New(subjecttest.Catalogue()), lab.Config{}, args...)).Plans[0]
}

func runPlan(t *testing.T, l *lab.Lab, plan runner.Plan) report.File {
	return runnertest.RunStudy(t, l, runner.Study{Plans: []runner.Plan{plan}})
}

// runBench runs one trial of each case on the shared etcd.
func runBench(t *testing.T, bench Bench, args ...string) report.File {
	t.Helper()
	return runPlan(t, labtest.Shared(), planOf(t, bench, args...))
}

// runCases runs one trial of each case, side by side.
func runCases(t *testing.T, section report.Section, cases ...runner.Case) []report.Result {
	plan := runner.Plan{Section: section, Cases: cases, Trials: 1, SideBySide: true, Answer: func([]report.Result) string { return "" }}
	return runPlan(t, labtest.Shared(), plan).Results
}

func expectMetrics(t *testing.T, result report.Result, names ...string) {
	t.Helper()
	for _, name := range names {
		if !(median(result, name) > 0) {
			t.Errorf("%s: %s is %+v", result.Params, name, result.Metrics[name])
		}
	}
}
