package reproduce

import (
	"fmt"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/subject/counter"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/scenarios/benchcrash"
	"github.com/etcdlab/etcdlab/scenarios/benchfailover"
	"github.com/etcdlab/etcdlab/scenarios/benchfencing"
	"github.com/etcdlab/etcdlab/scenarios/benchlocks"
)

// chapters are the article's questions in its order, each with the benchmark that answers it.
var chapters = []struct {
	question string
	bench.Command
	flags []string
	// remark says whose the subjects are, and how the experiment differs from the article's.
	remark string
	// conclude answers the question in one sentence.
	conclude func([]report.Result) string
}{
	{
		"Which lock?", benchlocks.Command, []string{"--lock=cas,queue,mutex"},
		"cas and queue are etcdlab's, and mutex is etcd's. The article gives no hold time or back-off, so we chose them.", concludeLocks,
	},
	{
		"What does a crash cost?", benchcrash.Command, []string{"--phase=random,renewal"},
		"The kill comes at random, or just after a renewal. The article gives no TTL, but its times fit 2 s.", concludeCrash,
	},
	{"Why does a pause need fencing?", benchfencing.Command, nil, "The article tried the late order only.", concludeFencing},
	{
		"How long does failover take?", benchfailover.Command, []string{"--phase=random,renewal"},
		"election is etcdlab's, and stock is etcd's. The article rounds its times to 10 ms.", concludeFailover,
	},
}

func concludeLocks(results []report.Result) string {
	of := func(lock, metric string) float64 {
		return report.Median.Of(bench.Pool(bench.Where(results, "lock", lock), metric))
	}
	advice := "Use a queue, which serves waiters in order:"
	if of("queue", "requests") >= of("cas", "requests") {
		advice = "A queue serves waiters in order, but"
	}
	return fmt.Sprintf("%s queue made %s requests with a p99 wait of %s, where cas made %s with %s.", advice,
		report.Count.Format(of("queue", "requests")), report.Seconds.Format(of("queue", "wait_p99")),
		report.Count.Format(of("cas", "requests")), report.Seconds.Format(of("cas", "wait_p99")))
}

func concludeCrash(results []report.Result) string {
	return "A crash blocks the lock until the lease expires, which took " + bench.ExtentByTTL(results, "takeover") + "."
}

func concludeFencing(results []report.Result) string {
	lost := func(mode counter.Fencing) float64 {
		return report.Sum.Of(bench.Pool(bench.Where(results, "fencing", mode), "lost_updates"))
	}
	return fmt.Sprintf("A paused holder still writes when it wakes, so the resource has to check tokens on reads and writes: "+
		"that lost %.0f updates, against %.0f with only writes checked and %.0f with no check.",
		lost(counter.FullyFenced), lost(counter.FencedWrites), lost(counter.Unfenced))
}

func concludeFailover(results []report.Result) string {
	return fmt.Sprintf("Counting faults at random moments too, a crashed leader was replaced after %s, and one that resigned after %s.",
		bench.ExtentByTTL(bench.Where(results, "fault", benchfailover.Crash.Name), "failover"),
		bench.Extent(report.Seconds, bench.Pool(bench.Where(results, "fault", benchfailover.Resign.Name), "failover")))
}
