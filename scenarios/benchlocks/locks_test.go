package benchlocks

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/bench/benchtest"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/report"
)

func TestLocksExcludeAndQueuesAreFair(t *testing.T) {
	t.Parallel()
	file := benchtest.Run(t, Command, "--threads=5", "--iterations=4")
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	for _, result := range file.Results {
		if bench.Median(result, "acquisitions") != 20 || bench.Median(result, "max_holders") != 1 {
			t.Errorf("%s: %+v", result.Params, result.Metrics)
		}
		if _, judged := result.Checks["fifo"]; judged == (result.Params["lock"] == "cas") {
			t.Errorf("%s: fifo judged: %v", result.Params, judged)
		}
		turn, timed := result.Metrics[runner.QuickTurn.Name]
		if timed == (result.Params["lock"] == "cas") || timed && (turn.Samples[0] < 0.005 || len(turn.References) != 1) {
			t.Errorf("%s: got the quick turn %+v, want one of at least the hold for each lock that has a queue", result.Params, turn)
		}
		if waits := must.Get(result.Distributions["wait"].Histogram()).TotalCount(); waits != 20 {
			t.Errorf("%s: %d waits recorded, want the 20 after the warm-up", result.Params, waits)
		}
	}
}

func TestLockThatDoesNotWaitViolatesMutualExclusion(t *testing.T) {
	t.Parallel()
	file := benchtest.Run(t, Command, "--lock=careless", "--threads=5", "--iterations=4", "--hold=100ms")
	runnertest.ExpectOutcome(t, file, report.Finding)
	runnertest.ExpectCheck(t, file.Results[0], "mutual_exclusion", report.Violated)
	if bench.Median(file.Results[0], "max_holders") < 2 || file.Sections[0].Answer != "" {
		t.Errorf("max_holders %v; conclusion %q", bench.Median(file.Results[0], "max_holders"), file.Sections[0].Answer)
	}
}

func TestUnfairLockViolatesFIFOOnly(t *testing.T) {
	t.Parallel()
	result := benchtest.Run(t, Command, "--lock=unfair", "--threads=4", "--iterations=3").Results[0]
	runnertest.ExpectCheck(t, result, "fifo", report.Violated)
	runnertest.ExpectCheck(t, result, "mutual_exclusion", report.Held)
}

func TestOverloadIsSaidAndWaitsCountFromWhenTheyWereDue(t *testing.T) {
	t.Parallel()
	// One thread never waits for the lock itself, but its last arrival is due after 9 ms and is
	// served after nine holds.
	file := benchtest.Run(t, Command, "--lock=queue", "--threads=1", "--iterations=10", "--hold=50ms", "--rate=1000")
	if wait := bench.Median(file.Results[0], "wait_max"); !(wait > 0.44) || !strings.Contains(file.Sections[0].Answer, "overloaded queue") {
		t.Errorf("longest wait %v s; conclusion %q", wait, file.Sections[0].Answer)
	}
}

func TestBriefOverloadIsNotCalledKeepingUp(t *testing.T) {
	t.Parallel()
	result := benchtest.Run(t, Command, "--lock=queue", "--threads=1", "--iterations=5", "--hold=5ms", "--rate=1000").Results[0]
	if load := result.Facts["load"][0]; load == bench.KeptUp {
		t.Error("a fifth of the offered rate metered as keeping up")
	}
}

func TestArrivalsAreNotServedBeforeTheyAreDue(t *testing.T) {
	t.Parallel()
	result := benchtest.Run(t, Command, "--lock=queue", "--threads=3", "--iterations=2", "--rate=10").Results[0]
	if bench.Median(result, "acquisitions") != 6 || bench.Median(result, "elapsed") < 0.5 {
		t.Errorf("%v acquisitions in %v s", bench.Median(result, "acquisitions"), bench.Median(result, "elapsed"))
	}
}

func TestCaseThatRunsOutOfTimeDoesNotStopTheRest(t *testing.T) {
	t.Parallel()
	plan := benchtest.Plan(t, Command, "--lock=mutex", "--hold=1m", "--timeout=1s")
	plan.Cases = append(plan.Cases, benchtest.Plan(t, Command, "--lock=queue", "--threads=2").Cases...)
	file := benchtest.RunPlan(t, labtest.Shared(), plan)
	runnertest.ExpectOutcome(t, file, report.Inconclusive)
	if slow := file.Results[0]; slow.Unfinished != "the trial did not finish within 1s" || len(slow.Metrics) > 0 {
		t.Errorf("got %+v", slow)
	}
	runnertest.ExpectCheck(t, file.Results[1], "mutual_exclusion", report.Held)
}

func TestExclusionAndOrderAreJudgedForEachName(t *testing.T) {
	t.Parallel()
	results := benchtest.Run(t, Command, "--lock=queue,mutex,careless", "--threads=6", "--names=2", "--iterations=4", "--hold=20ms").Results
	for _, sound := range results[:2] {
		runnertest.ExpectCheck(t, sound, "mutual_exclusion", report.Held)
		runnertest.ExpectCheck(t, sound, "fifo", report.Held)
	}
	runnertest.ExpectCheck(t, results[2], "mutual_exclusion", report.Violated)
}

func TestThreadsThatShareSessionsExcludeEachOther(t *testing.T) {
	t.Parallel()
	file := benchtest.Run(t, Command, "--lock=cas,queue,handoff,rw", "--threads=8", "--sessions=3", "--names=3", "--iterations=10", "--hold=1ms", "--reads=0.5")
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	for _, result := range file.Results {
		runnertest.ExpectCheck(t, result, "mutual_exclusion", report.Held)
	}
}

func TestFreshNamesAreTimedButProveNoExclusion(t *testing.T) {
	t.Parallel()
	file := benchtest.Run(t, Command, "--lock=queue,mutex", "--threads=10", "--sessions=1", "--names=1000000000", "--duration=200ms", "--hold=10ms")
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	for _, result := range file.Results {
		runnertest.ExpectLeftOut(t, result, "mutual_exclusion", "no name was taken twice")
		if bench.Median(result, "elapsed") < 0.2 || result.Metrics["requests"].Headline || result.Params["iterations"] != "" || result.Params["sessions"] != "1" {
			t.Errorf("got %+v", result)
		}
	}
}

func TestAWinnerIsNamedOnlyBeyondTheNoise(t *testing.T) {
	for want, rates := range map[string][][]float64{
		"b had the highest rate":       {{100, 101, 102}, {200, 201, 202}},
		"b and a had the highest rate": {{199, 200, 201}, {200, 201, 202}, {100, 101, 102}},
		"none had the highest rate":    {{100, 150, 210}, {110, 170, 200}},
		"too few trials":               {{100}, {200}},
	} {
		var results []report.Result
		for i, samples := range rates {
			result := runner.NewResult("locks", report.Params{"lock": string(rune('a' + i)), "threads": "20"})
			result.Metrics["throughput"] = report.Metric{Unit: report.PerSecond, Better: report.Higher, Samples: samples}
			results = append(results, result)
		}
		if got := answerLocks(results); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestChecksThatNobodyCouldFailDoNotPass(t *testing.T) {
	t.Parallel()
	for why, flags := range map[string][]string{
		"--rate":    {"--lock=queue", "--threads=2", "--rate=1"},
		"--threads": {"--lock=careless", "--threads=1", "--iterations=2"},
		"--reads":   {"--lock=rw", "--threads=2", "--reads=1"},
	} {
		result := benchtest.Run(t, Command, append([]string{"--iterations=1"}, flags...)...).Results[0]
		if why == "--rate" && bench.Median(result, "wait_max") > 0.9 {
			continue // etcd stalled for so long that the two arrivals did meet.
		}
		runnertest.ExpectLeftOut(t, result, "mutual_exclusion", why)
		if _, judged := result.Checks["fifo"]; judged {
			t.Errorf("%s: the order was judged", flags)
		}
	}
}

func TestStallOfEtcdDoesNotExcuseTwoHolders(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, 1)
	plan := benchtest.Plan(t, Command, "--lock=careless", "--threads=4", "--hold=50ms", "--duration=200ms")
	run := plan.Cases[0].Run
	plan.Cases[0].Run = func(ctx context.Context, trial *runner.Trial) error {
		runnertest.StallLater(ctx, l, 0, time.Second)
		return run(ctx, trial)
	}
	file := benchtest.RunPlan(t, l, plan)
	if runnertest.ExpectOutcome(t, file, report.Finding); strings.Contains(strings.Join(file.Results[0].Notes, " "), "etcd stalled") {
		t.Errorf("the trial was repeated: %q", file.Results[0].Notes)
	}
}
