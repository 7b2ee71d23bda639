package reproduce

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject/counter"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/scenarios/benchfailover"
	"github.com/etcdlab/etcdlab/scenarios/benchfencing"
)

const unstatedWorkload = "This depends on the hardware, and on a hold time and back-off that the article does not give."

// articleClaims compares what the article says with the results.
func articleClaims(results []report.Result) []report.Claim {
	contention := bench.Matching(results, "locks", nil)
	queued := slices.Concat(bench.Where(contention, "lock", "queue"), bench.Where(contention, "lock", "mutex"))
	crashes := bench.Where(bench.Matching(results, "failover", nil), "fault", benchfailover.Crash.Name)
	resignations := bench.Where(bench.Matching(results, "failover", nil), "fault", benchfailover.Resign.Name)
	return []report.Claim{
		{
			Statement: "Both kinds of lock admit one holder at a time",
			Published: "at most 1", Measured: "at most " + bench.Extent(report.Count, bench.Pool(contention, "max_holders")),
			Verdict: observed(contention, "mutual_exclusion", report.Held),
		},
		{
			Statement: "The queue lock is first come, first served",
			Published: "100%", Measured: bench.Extent(report.Share, bench.Pool(queued, "fifo_share")),
			Verdict: observed(queued, "fifo", report.Held),
		},
		queueRequestsClaim(contention),
		casExceedsQueue("The CAS lock makes more requests than the queue lock", contention, "requests", report.Count),
		casExceedsQueue("The CAS lock's p99 wait is longer than the queue lock's", contention, "wait_p99", report.Seconds),
		casExceedsQueue("The CAS lock takes longer in all than the queue lock", contention, "elapsed", report.Seconds),
		aboutTTL("A crashed holder's lock passes on after about its TTL (ours: 2s)",
			bench.Matching(results, "crash", nil), "takeover", articleCrash, 2*time.Second),
		pauseClaim("Without fencing, a paused holder's late write is accepted", results, counter.Unfenced, report.Violated,
			"A(1214) writes → B(1216) writes → A(1214) writes"),
		pauseClaim("A resource that checks tokens refuses that write", results, counter.FencedWrites, report.Held,
			"A(1218) writes → B(1220) writes → A(1218) refused"),
		aboutTTL("At TTL 2s, a crashed leader is replaced after about 2 s", bench.Where(crashes, "ttl", "2s"), "failover", articleCrash2s, 2*time.Second),
		aboutTTL("At TTL 5s, a crashed leader is replaced after about 5 s", bench.Where(crashes, "ttl", "5s"), "failover", articleCrash5s, 5*time.Second),
		resignClaim(resignations),
		successorClaim(slices.Concat(crashes, resignations)),
	}
}

func queueRequestsClaim(contention []report.Result) report.Claim {
	stock := bench.Pool(bench.Where(contention, "lock", "mutex"), "requests")
	ours := bench.Pool(bench.Where(contention, "lock", "queue"), "requests")
	published := articleQueue.figures["requests"][0]
	return report.Claim{
		Statement: "etcd's queue recipe costs about 1,800 requests for 300 acquisitions",
		Published: report.Count.Format(published),
		Measured:  fmt.Sprintf("%s for mutex; %s for our queue", bench.Extent(report.Count, stock), bench.Extent(report.Count, ours)),
		Verdict:   within(report.Median.Of(stock), 0.9*published, 1.1*published),
	}
}

func casExceedsQueue(statement string, contention []report.Result, metric string, unit report.Unit) report.Claim {
	cas, queue := bench.Pool(bench.Where(contention, "lock", "cas"), metric), bench.Pool(bench.Where(contention, "lock", "mutex"), metric)
	return report.Claim{
		Statement: statement,
		Published: bench.Extent(unit, articleCAS.figures[metric]) + " against " + bench.Extent(unit, articleQueue.figures[metric]),
		Measured:  bench.Extent(unit, cas) + " against " + bench.Extent(unit, queue) + " for mutex",
		Verdict:   within(report.Median.Of(cas)-report.Median.Of(queue), math.SmallestNonzeroFloat64, math.Inf(1)),
		Caveat:    unstatedWorkload,
	}
}

// aboutTTL judges the median just after a renewal. It should be the TTL plus up to one expiry
// scan; half a scan on either side allows for the messages to and fro.
func aboutTTL(statement string, results []report.Result, metric string, article citation, ttl time.Duration) report.Claim {
	worst := bench.Pool(bench.Where(results, "phase", bench.AtRenewal), metric)
	return report.Claim{
		Statement: statement,
		Published: bench.Extent(report.Seconds, article.figures[metric]),
		Measured:  bothPhases(results, metric),
		Verdict:   within(report.Median.Of(worst), (ttl - runner.ExpiryScan/2).Seconds(), (ttl + runner.ExpiryScan + runner.ExpiryScan/2).Seconds()),
	}
}

// resignClaim judges each case by its quickest trial, because a hiccup of etcd's disk holds up all the
// trials that run side by side. The median still has to be too short for a lease to have expired.
func resignClaim(resignations []report.Result) report.Claim {
	const atOnce, beforeExpiry = 0.2, 1.0 // seconds: a tenth and a half of the shorter TTL
	var shares []float64                  // of those limits, for each case, so that the quick ones cannot outvote a slow one
	for _, result := range resignations {
		shares = append(shares, report.Min.Of(result.Metrics["failover"].Samples)/atOnce, bench.Median(result, "failover")/beforeExpiry)
	}
	return report.Claim{
		Statement: "A leader that resigns is replaced at once, whatever the TTL",
		Published: "0.00 s to 0.01 s",
		Measured:  bothPhases(resignations, "failover"),
		Verdict:   within(report.Max.Of(shares), 0, 1),
	}
}

func successorClaim(failovers []report.Result) report.Claim {
	var successors []string
	for _, result := range failovers {
		successors = append(successors, result.Facts["successor"]...)
	}
	all := len(successors)
	others := slices.DeleteFunc(successors, func(s string) bool { return s == "c0→c1" })
	return report.Claim{
		Statement: "The next leader is the candidate that has waited longest",
		Published: "c0→c1 in 12 of 12", Measured: fmt.Sprintf("c0→c1 in %d of %d", all-len(others), all),
		Verdict: observed(failovers, "successor_order", report.Held),
	}
}

func pauseClaim(statement string, results []report.Result, mode counter.Fencing, claimed report.Verdict, published string) report.Claim {
	results = bench.Matching(results, "fencing", report.Params{"fencing": string(mode), "order": string(benchfencing.Late)})
	claim := report.Claim{Statement: statement, Published: published, Measured: "not measured", Verdict: observed(results, "no_lost_update", claimed)}
	if len(results) > 0 && len(results[0].Timelines) > 0 {
		claim.Measured = results[0].Timelines[0].Caption
	}
	return claim
}

func bothPhases(results []report.Result, metric string) string {
	return bench.Extent(report.Seconds, bench.Pool(bench.Where(results, "phase", bench.AtRenewal), metric)) + " just after a renewal; " +
		bench.Extent(report.Seconds, bench.Pool(bench.Where(results, "phase", bench.AtRandom), metric)) + " at a random moment"
}

func within(figure, least, most float64) report.Verdict {
	switch {
	case math.IsNaN(figure):
		return report.Unknown
	case least <= figure && figure <= most:
		return report.Held
	default:
		return report.Violated
	}
}

// observed judges the claim that a check came out a certain way in all of the results.
func observed(results []report.Result, check string, claimed report.Verdict) report.Verdict {
	verdict := report.Held
	if len(results) == 0 {
		verdict = report.Unknown
	}
	for _, result := range results {
		switch result.Checks[check].Observed {
		case claimed:
		case report.Held, report.Violated:
			return report.Violated
		default:
			verdict = report.Unknown
		}
	}
	return verdict
}
