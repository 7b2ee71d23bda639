package runner_test

import (
	"testing"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/report"
)

func TestMain(m *testing.M) { labtest.Main(m) }

func runPlan(t *testing.T, l *lab.Lab, plan runner.Plan) report.File {
	return runnertest.RunStudy(t, l, runner.Study{Plans: []runner.Plan{plan}})
}
