package benchfailover

import (
	"testing"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/bench/benchtest"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/report"
)

func TestLongestWaiterSucceedsALeader(t *testing.T) {
	t.Parallel()
	file := benchtest.Run(t, Command, "--ttl=4")
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	for _, result := range file.Results {
		if successor := result.Facts["successor"][0]; successor != "c0→c1" || !(bench.Median(result, "failover") > 0) {
			t.Errorf("%s: %s after %v s", result.Params, successor, bench.Median(result, "failover"))
		}
	}
}

func TestFaultyElectionsViolateTheirChecks(t *testing.T) {
	t.Parallel()
	results := benchtest.Run(t, Command, "--election=careless-election,unfair-election", "--ttl=4", "--fault=resign").Results
	runnertest.ExpectCheck(t, results[0], "single_leader", report.Violated)
	runnertest.ExpectCheck(t, results[1], "single_leader", report.Held)
	runnertest.ExpectCheck(t, results[1], "successor_order", report.Violated)
}

func TestLeaderThatLivesOnIsToldBeforeItsSuccessorEnters(t *testing.T) {
	t.Parallel()
	file := benchtest.Run(t, Command, "--election=etcdlab,deaf-election", "--ttl=4", "--fault=pause,cut-off")
	for _, result := range bench.Where(file.Results, "election", "election") {
		runnertest.ExpectCheck(t, result, "single_leader", report.Held)
		if bench.Median(result, "two_leaders") != 0 || !(bench.Median(result, "failover") > 1) {
			t.Errorf("%s: %+v", result.Params, result.Metrics)
		}
	}
	for _, result := range bench.Where(file.Results, "election", "deaf-election") {
		if result.Outcome() != report.Finding || !(bench.Median(result, "two_leaders") > 0) {
			t.Errorf("%s: %+v", result.Params, result)
		}
	}
}

func TestLeaderThatDiesWithEtcdsOutlivesItsTTL(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for an election and several TTLs")
	}
	t.Parallel()
	plan := benchtest.Plan(t, Command, "--election=etcdlab", "--ttl=4", "--fault=crash-with-etcd", "--phase=renewal")
	file := benchtest.RunPlan(t, labtest.Start(t, 3), plan)
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	if failover := bench.Median(file.Results[0], "failover"); !(failover > 5.5) {
		t.Errorf("a failover of %v s leaves no time for an election and a fresh TTL", failover)
	}
}
