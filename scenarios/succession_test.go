package scenarios

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

func TestWaiterTakesOverOnlyOnceTheKilledHoldersLeaseHasExpired(t *testing.T) {
	t.Parallel()
	file := runBench(t, crashBench, "--lock=cas,queue,mutex", "--ttl=4", "--phase=renewal")
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	for _, result := range file.Results {
		if takeover := median(result, "takeover"); !(takeover > 2) {
			t.Errorf("%s: takeover after %v s, long before the lease could expire", result.Params, takeover)
		}
	}
}

func TestNextInLineSucceedsALeader(t *testing.T) {
	t.Parallel()
	file := runBench(t, failoverBench, "--ttl=4")
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	for _, result := range file.Results {
		if successor := result.Facts["successor"][0]; successor != "c0→c1" || !(median(result, "failover") > 0) {
			t.Errorf("%s: %s after %v s", result.Params, successor, median(result, "failover"))
		}
	}
}

func TestWaiterThatEntersBesideALivingHolderIsAViolationAndNoFigure(t *testing.T) {
	t.Parallel()
	result := runBench(t, crashBench, "--lock=careless", "--ttl=4", "--phase=renewal").Results[0]
	runnertest.ExpectCheck(t, result, "mutual_exclusion", report.Violated)
	if samples := result.Metrics["takeover"].Samples; len(samples) > 0 {
		t.Errorf("takeover times %v", samples)
	}
}

func TestFaultyElectionsViolateTheirChecks(t *testing.T) {
	t.Parallel()
	results := runBench(t, failoverBench, "--election=careless-election,unfair-election", "--ttl=4", "--fault=resign").Results
	runnertest.ExpectCheck(t, results[0], "single_leader", report.Violated)
	runnertest.ExpectCheck(t, results[1], "single_leader", report.Held)
	runnertest.ExpectCheck(t, results[1], "successor_order", report.Violated)
}

func TestLeaderThatLivesOnIsToldBeforeItsSuccessorEnters(t *testing.T) {
	t.Parallel()
	file := runBench(t, failoverBench, "--election=etcdlab,deaf-election", "--ttl=4", "--fault=pause,cut-off")
	for _, result := range where(file.Results, "election", "etcdlab") {
		runnertest.ExpectCheck(t, result, "single_leader", report.Held)
		if median(result, "two_leaders") != 0 || !(median(result, "failover") > 1) {
			t.Errorf("%s: %+v", result.Params, result.Metrics)
		}
	}
	for _, result := range where(file.Results, "election", "deaf-election") {
		if result.Outcome() != report.Finding || !(median(result, "two_leaders") > 0) {
			t.Errorf("%s: %+v", result.Params, result)
		}
	}
}

func TestLeaderThatDiesWithEtcdsOutlivesItsTTL(t *testing.T) {
	t.Parallel()
	plan := planOf(t, failoverBench, "--election=etcdlab", "--ttl=4", "--fault=crash-with-etcd", "--phase=renewal")
	file := runPlan(t, labtest.Start(t, 3), plan)
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	if failover := median(file.Results[0], "failover"); !(failover > 5.5) {
		t.Errorf("a failover of %v s leaves no time for an election and a fresh TTL", failover)
	}
}

func TestBacklogOfLeasesKeepsADeadHoldersLockBlocked(t *testing.T) {
	if testing.Short() {
		t.Skip("grants thousands of leases")
	}
	t.Parallel()
	file := runBench(t, crashBench, "--lock=queue", "--ttl=3", "--phase=renewal", "--backlog=6000")
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	if result := file.Results[0]; !(median(result, "takeover") > 5) || result.Params["backlog"] != "6000" {
		t.Errorf("%s: takeover after %v s; notes: %q", result.Params, median(result, "takeover"), result.Notes)
	}
}

func TestDefaultTTLsFollowLongTimersButGivenOnesDoNot(t *testing.T) {
	target := lab.Config{Conditions: lab.Conditions{ElectionTimeout: 2500 * time.Millisecond}}
	for _, bench := range []Bench{crashBench, fencingBench, failoverBench, discoveryBench} {
		for want, args := range map[time.Duration][]string{4 * time.Second: nil, 2 * time.Second: {"--ttl=2"}} {
			if got := must(runnertest.Plan(t, bench.New(subject.BuiltIn()), target, args...)).Plans[0].Cases[0].TTL; got != want {
				t.Errorf("%s %v has a TTL of %v", bench.Name, args, got)
			}
		}
	}
}

func TestTrialThatIsInterruptedAtAnyMomentNeitherPanicsNorAccuses(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 1))
	for _, plan := range []runner.Plan{
		planOf(t, locksBench, "--lock=queue", "--threads=3", "--duration=1m"), planOf(t, crashBench), planOf(t, fencingBench),
		planOf(t, failoverBench, "--fault=cut-off"), planOf(t, discoveryBench), planOf(t, watchBench, "--writes=100000"),
	} {
		whole := plan.Cases[0]
		plan.Cases, plan.SideBySide = nil, true
		for _, within := range []time.Duration{time.Millisecond, 10 * time.Millisecond, 100 * time.Millisecond, 300 * time.Millisecond, time.Second} {
			c, after := whole, time.Duration(random.Int64N(int64(within)))
			c.Run = func(ctx context.Context, trial *runner.Trial) error {
				defer time.AfterFunc(after, func() { trial.Fail(errors.New("interrupted")) }).Stop()
				return whole.Run(ctx, trial)
			}
			plan.Cases = append(plan.Cases, c)
		}
		for _, result := range runPlan(t, labtest.Shared(), plan).Results {
			if result.Outcome() != report.Inconclusive || len(result.Metrics) > 0 {
				t.Errorf("got %+v", result)
			}
		}
	}
}
