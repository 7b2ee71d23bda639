package benchfailover

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/bench/benchtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/subject/subjecttest"
	"github.com/etcdlab/etcdlab/report"
)

func TestMain(m *testing.M) { subjecttest.Main(m) }

func expectRepeated(t *testing.T, script Script) {
	t.Helper()
	l := labtest.Start(t, 1)
	runnertest.ExpectRepeated(t, l, script.Case(nil, l.Config().Conditions, func(t *runner.Trial, r Record) {
		r.Measure(t, runner.Lower("failover", report.Seconds))
	}))
}

func TestStallThatKeepsTheSuccessorOutProvesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for several TTLs, twice")
	}
	t.Parallel()
	for name, backlog := range map[string]int{"on the shared cluster": 0, "on its own cluster": 10} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			script := Script{Subject: subject.BuiltIn().Named("stock"), TTL: 6 * time.Second, Fault: CutOff, Phase: bench.AtRenewal, Waiters: 1, Backlog: backlog}
			script.Fault.strike = func(ctx context.Context, t *runner.Trial, q *queue) (*fault.Incident, error) {
				if t.Attempt == 1 { // Stock's leader gives up within a second of its TTL.
					runnertest.StallLater(ctx, t.Lab, script.TTL-500*time.Millisecond, 2*time.Second)
				}
				return stall(ctx, t, q)
			}
			expectRepeated(t, script)
		})
	}
}

func TestStallThatBreaksATrialOnItsOwnClusterIsNoFailure(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for several TTLs, twice")
	}
	t.Parallel()
	script := Script{Subject: subject.BuiltIn().Named("election"), TTL: 3 * time.Second, Fault: Crash, Phase: bench.AtRenewal, Waiters: 1, Backlog: 10}
	script.Fault.strike = func(ctx context.Context, t *runner.Trial, q *queue) (*fault.Incident, error) {
		if t.Attempt == 1 {
			runnertest.StallLater(ctx, t.Lab, 0, script.TTL+time.Second)
			_, _ = q.hold.AwaitEnd(ctx)
			return nil, errLostEarly
		}
		return kill(ctx, t, q)
	}
	expectRepeated(t, script)
}

func TestTwoHoldersStandThoughTheTrialThenBreaks(t *testing.T) {
	t.Parallel()
	script := Script{Subject: subjecttest.Catalogue().Named("careless-election"), TTL: 4 * time.Second, Fault: Resign, Phase: bench.AtRenewal, Waiters: 1}
	script.Fault.strike = func(ctx context.Context, t *runner.Trial, q *queue) (*fault.Incident, error) {
		time.AfterFunc(runner.SettleTime/2, func() { t.Fail(errors.New("bad luck")) })
		return Resign.strike(ctx, t, q)
	}
	runnertest.ExpectCheck(t, benchtest.RunCases(t, report.Section{}, Case(script, lab.Conditions{}))[0], "single_leader", report.Violated)
}
