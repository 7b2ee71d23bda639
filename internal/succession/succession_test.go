package succession

import (
	"context"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/fault"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/subject/subjecttest"
	"github.com/etcdlab/etcdlab/report"
)

func TestMain(m *testing.M) { subjecttest.Main(m) }

func TestStallThatKeepsTheSuccessorOutProvesNothing(t *testing.T) {
	l := labtest.Start(t, 1)
	script := Script{Subject: subject.BuiltIn().Named("stock"), TTL: 6 * time.Second, Fault: CutOff, Phase: AtRenewal, Waiters: 1}
	script.Fault.strike = func(ctx context.Context, t *runner.Trial, q *queue) (*fault.Incident, error) {
		if t.Attempt == 1 { // Stock's leader gives up within a second of its TTL.
			runnertest.StallLater(ctx, l, script.TTL-500*time.Millisecond, 2*time.Second)
		}
		return stall(ctx, t, q)
	}
	c := script.Case(nil, l.Config().Conditions, func(t *runner.Trial, r Record) { r.Measure(t, runner.Lower("failover", report.Seconds)) })
	runnertest.ExpectRepeated(t, l, c)
}
