package benchlocks

import (
	"fmt"
	"slices"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

func (e *experiment) section() report.Section {
	section := report.Section{
		Scenario: "locks",
		Title:    "Locks under contention",
		About:    "Threads acquire, hold and release in a loop.",
		Params:   []string{"lock", runner.WorkersParam, "threads", "sessions", "names", "iterations", "duration", "hold", "backoff", "ttl", "connections", "reads", "rate"},
		Tables: []report.Table{{Columns: []report.Column{
			{Heading: "most holders", Metric: "max_holders", Stat: report.Max},
			{Heading: "total", Metric: "elapsed"},
			{Heading: "rate", Metric: "throughput"},
			{Heading: "requests", Metric: "requests", Explain: "These are key-value calls and new watches, counted on the wire."},
			{Heading: "wait p50", Metric: "wait_p50"},
			{Heading: "p99", Metric: "wait_p99"},
			{Heading: "max", Metric: "wait_max", Stat: report.Max},
			{Heading: "FIFO", Metric: "fifo_share", Stat: report.Min},
		}}, {Title: "Requests by kind, and the rate against etcd's own", Columns: []report.Column{
			{Heading: "txn", Metric: "requests_txn"},
			{Heading: "get", Metric: "requests_get"},
			{Heading: "put", Metric: "requests_put"},
			{Heading: "delete", Metric: "requests_delete"},
			{Heading: "watch", Metric: "requests_watch"},
			{Heading: "cancel", Metric: "requests_watch_cancel", Explain: "These watches were cancelled. They are not part of the requests above."},
			{Heading: "lease", Metric: "requests_lease", Explain: "Grants, renewals and revocations are not part of the requests above."},
			{Heading: "ceiling", Metric: "ceiling", Explain: "One client can write at this rate. One lock cannot change hands faster."},
		}}, costTable},
		Charts: []report.Chart{{Kind: report.Percentiles, Title: "Wait for the lock", Of: "wait"}},
	}
	if e.script.Names == 1 {
		section.Tables[1].Columns = append(section.Tables[1].Columns,
			report.Column{Heading: "rate/ceiling", Metric: "ceiling_share"})
	} else {
		section.Title = "Locks on many names"
	}
	if e.script.Pace.Rate > 0 {
		section.About = "Acquisitions fall due at a fixed rate, and each wait counts from then."
		bench.ShowOfferedRate(&section)
	}
	if len(e.threads) > 1 {
		section.Charts = slices.Insert(section.Charts, 0,
			report.Chart{Kind: report.Lines, Title: "Acquisitions a second", Of: "throughput", Against: "threads"})
	}
	return section
}

// answerLocks says which lock to use, by the case with the most threads.
func answerLocks(results []report.Result) string {
	unsafe := bench.NamesOf(results, "lock", func(r report.Result) bool { return r.Checks[bench.MutualExclusion.Name].Observed == report.Violated })
	if len(unsafe) > 0 {
		return fmt.Sprintf("Threads that shared a session of %s were inside one lock together, so give each thread a session of its own.", words.And(unsafe))
	}
	if overload := bench.AnswerOverload(results, "lock"); overload != "" {
		return overload
	}

	rate := results[0].Params["rate"]
	results = bench.Where(bench.WithMost(results, "threads"), "ttl", results[0].Params["ttl"])
	with := "With " + bench.Callers(results[0])
	switch {
	case len(results) == 1:
		return fmt.Sprintf("%s, %s made %s acquisitions a second, and 99%% of its waits ended within %s.", with, results[0].Params["lock"],
			report.Count.Format(bench.Roughly(bench.Median(results[0], "throughput"))), report.Seconds.Format(bench.Median(results[0], "wait_p99")))
	case rate != "":
		return fmt.Sprintf("%s, every lock kept up with %s arrivals a second, and %s", with, rate, bench.Winner(results, "lock", "wait_p99", "shortest p99 wait"))
	default:
		return with + ", " + bench.Winner(results, "lock", "throughput", "highest rate")
	}
}
