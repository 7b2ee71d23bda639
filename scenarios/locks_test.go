package scenarios

import (
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/internal/wire"
	"github.com/etcdlab/etcdlab/report"
)

func TestLocksExcludeAndQueuesAreFair(t *testing.T) {
	t.Parallel()
	file := runBench(t, locksBench, "--threads=5", "--iterations=4")
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	for _, result := range file.Results {
		if median(result, "acquisitions") != 20 || median(result, "max_holders") != 1 {
			t.Errorf("%s: %+v", result.Params, result.Metrics)
		}
		if _, judged := result.Checks["fifo"]; judged == (result.Params["lock"] == "cas") {
			t.Errorf("%s: fifo judged: %v", result.Params, judged)
		}
		if waits := must(result.Distributions["wait"].Histogram()).TotalCount(); waits != 20 {
			t.Errorf("%s: %d waits recorded, want the 20 after the warm-up", result.Params, waits)
		}
	}
}

func TestLockThatDoesNotWaitViolatesMutualExclusion(t *testing.T) {
	t.Parallel()
	file := runBench(t, locksBench, "--lock=careless", "--threads=5", "--iterations=4", "--hold=100ms")
	runnertest.ExpectOutcome(t, file, report.Finding)
	runnertest.ExpectCheck(t, file.Results[0], "mutual_exclusion", report.Violated)
	if median(file.Results[0], "max_holders") < 2 || !strings.Contains(file.Sections[0].Answer, "violated") {
		t.Errorf("max_holders %v; conclusion %q", median(file.Results[0], "max_holders"), file.Sections[0].Answer)
	}
}

func TestUnfairLockViolatesFIFOOnly(t *testing.T) {
	t.Parallel()
	result := runBench(t, locksBench, "--lock=unfair", "--threads=4", "--iterations=3").Results[0]
	runnertest.ExpectCheck(t, result, "fifo", report.Violated)
	runnertest.ExpectCheck(t, result, "mutual_exclusion", report.Held)
}

func TestOverloadIsSaidAndWaitsCountFromWhenTheyWereDue(t *testing.T) {
	t.Parallel()
	// One thread never waits for the lock itself, but its last arrival is due after 9 ms and is
	// served after nine holds.
	file := runBench(t, locksBench, "--lock=queue", "--threads=1", "--iterations=10", "--hold=50ms", "--rate=1000")
	if wait := median(file.Results[0], "wait_max"); !(wait > 0.44) || !strings.Contains(file.Sections[0].Answer, "overloaded queue") {
		t.Errorf("longest wait %v s; conclusion %q", wait, file.Sections[0].Answer)
	}
}

func TestBriefOverloadIsNotCalledKeepingUp(t *testing.T) {
	t.Parallel()
	result := runBench(t, locksBench, "--lock=queue", "--threads=1", "--iterations=5", "--hold=5ms", "--rate=1000").Results[0]
	if load := result.Facts["load"][0]; load == keptUp {
		t.Error("a fifth of the offered rate counted as keeping up")
	}
}

func TestArrivalsAreNotServedBeforeTheyAreDue(t *testing.T) {
	t.Parallel()
	result := runBench(t, locksBench, "--lock=queue", "--threads=3", "--iterations=2", "--rate=10").Results[0]
	if median(result, "acquisitions") != 6 || median(result, "elapsed") < 0.5 {
		t.Errorf("%v acquisitions in %v s", median(result, "acquisitions"), median(result, "elapsed"))
	}
}

func TestCaseThatRunsOutOfTimeDoesNotStopTheRest(t *testing.T) {
	t.Parallel()
	plan := planOf(t, locksBench, "--lock=mutex", "--hold=1m", "--timeout=1s")
	plan.Cases = append(plan.Cases, planOf(t, locksBench, "--lock=queue", "--threads=1").Cases...)
	file := runPlan(t, labtest.Shared(), plan)
	runnertest.ExpectOutcome(t, file, report.Inconclusive)
	if slow := file.Results[0]; slow.Unfinished != "did not finish within 1s" || len(slow.Metrics) > 0 {
		t.Errorf("got %+v", slow)
	}
	runnertest.ExpectCheck(t, file.Results[1], "mutual_exclusion", report.Held)
}

func TestRequestCountsMatchTheServersOwn(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, 1)
	for _, name := range []subjectName{"cas", "queue", "mutex"} {
		ctx, trial := labtest.Context(t), &runner.Trial{Sandbox: labtest.SandboxOn(t, l), Rand: rand.New(rand.NewPCG(1, 1))}
		var meter wire.Meter
		before := served(t, l)
		contenders := must(gather(ctx, trial, newSeat(trial, name, time.Minute), 5, 2, &meter))
		must(workload{iterations: 4, hold: time.Millisecond}.run(ctx, contenders))

		var counted wire.Requests
		labtest.Eventually(t, string(name)+"'s counts agree with the server's", func() bool {
			for kind, count := range meter.Take() {
				counted[kind] += count
			}
			after := served(t, l)
			since := func(method string) int64 { return after[method] - before[method] }
			// etcd counts a watch stream's messages together, and the stream's end as one more. That
			// end can overtake a cancellation, so watches are known only within bounds.
			return counted[wire.Txn] == since("Txn") && counted[wire.Get] == since("Range") &&
				counted[wire.PutKey] == since("Put") && counted[wire.Delete] == since("DeleteRange") &&
				counted[wire.Watch] <= since("Watch") && since("Watch") <= counted[wire.Watch]+counted[wire.WatchCancel]+since("Watch streams")
		})
		if counted.Total() < 20 {
			t.Errorf("%s: only %d requests for 20 acquisitions", name, counted.Total())
		}
		if err := trial.Close(); err != nil {
			t.Fatal(err)
		}
	}
}

// served returns how many messages etcd says that it has received, and on how many streams, by method.
func served(t *testing.T, l *lab.Lab) map[string]int64 {
	t.Helper()
	response := must(http.Get("http://" + l.Endpoints()[0] + "/metrics"))
	defer response.Body.Close()
	counts := map[string]int64{}
	line := regexp.MustCompile(`grpc_server_(msg_received|started)_total\{grpc_method="(\w+)",grpc_service="etcdserverpb.*\} (\d+)`)
	for _, match := range line.FindAllStringSubmatch(string(must(io.ReadAll(response.Body))), -1) {
		name := match[2]
		if match[1] == "started" {
			name += " streams"
		}
		counts[name] = must(strconv.ParseInt(match[3], 10, 64))
	}
	return counts
}
