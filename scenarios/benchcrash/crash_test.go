package benchcrash

import (
	"testing"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/bench/benchtest"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/report"
)

func TestWaiterTakesOverOnlyOnceTheKilledHoldersLeaseHasExpired(t *testing.T) {
	t.Parallel()
	file := benchtest.Run(t, Command, "--lock=cas,queue,mutex", "--ttl=4", "--phase=renewal")
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	for _, result := range file.Results {
		if takeover := bench.Median(result, "takeover"); !(takeover > 2) {
			t.Errorf("%s: takeover after %v s, long before the lease could expire", result.Params, takeover)
		}
	}
}

func TestWaiterThatEntersBesideALivingHolderIsAViolationAndNoFigure(t *testing.T) {
	t.Parallel()
	result := benchtest.Run(t, Command, "--lock=careless", "--ttl=4", "--phase=renewal").Results[0]
	runnertest.ExpectCheck(t, result, "mutual_exclusion", report.Violated)
	if samples := result.Metrics["takeover"].Samples; len(samples) > 0 {
		t.Errorf("takeover times %v", samples)
	}
}

func TestBacklogOfLeasesKeepsADeadHoldersLockBlocked(t *testing.T) {
	if testing.Short() {
		t.Skip("grants thousands of leases")
	}
	t.Parallel()
	file := benchtest.Run(t, Command, "--lock=queue", "--ttl=3", "--phase=renewal", "--backlog=6000")
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	if result := file.Results[0]; !(bench.Median(result, "takeover") > 5) || result.Params["backlog"] != "6000" {
		t.Errorf("%s: takeover after %v s; notes: %q", result.Params, bench.Median(result, "takeover"), result.Notes)
	}
}
