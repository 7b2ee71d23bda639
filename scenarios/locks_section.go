package scenarios

import (
	"fmt"
	"slices"

	"github.com/etcdlab/etcdlab/report"
)

func (s *locksScenario) section() report.Section {
	section := report.Section{
		Scenario: "locks",
		Title:    "Locks under contention",
		About:    "Each thread acquires, holds and releases, again and again.",
		Params:   []string{"lock", "threads", "iterations", "hold", "backoff", "ttl", "connections", "reads", "rate"},
		Tables: []report.Table{{Columns: []report.Column{
			{Heading: "most holders", Metric: "max_holders", Stat: report.Max},
			{Heading: "total", Metric: "elapsed"},
			{Heading: "rate", Metric: "throughput"},
			{Heading: "requests", Metric: "requests"},
			{Heading: "wait p50", Metric: "wait_p50"},
			{Heading: "p99", Metric: "wait_p99"},
			{Heading: "max", Metric: "wait_max", Stat: report.Max},
			{Heading: "FIFO", Metric: "fifo_share", Stat: report.Min},
		}}, {Title: "Requests by kind (cancels and lease calls are extra), and the rate against serial commits", Columns: []report.Column{
			{Heading: "txn", Metric: "requests_txn"},
			{Heading: "get", Metric: "requests_get"},
			{Heading: "put", Metric: "requests_put"},
			{Heading: "delete", Metric: "requests_delete"},
			{Heading: "watch", Metric: "requests_watch"},
			{Heading: "cancel", Metric: "requests_watch_cancel"},
			{Heading: "lease", Metric: "requests_lease"},
			{Heading: "ceiling", Metric: "ceiling"},
			{Heading: "share", Metric: "ceiling_share"},
		}}},
		Charts: []report.Chart{{Kind: report.Percentiles, Title: "Wait for the lock", Of: "wait"}},
	}
	if s.rate > 0 {
		section.About = "Acquisitions fall due at a fixed rate, and each wait counts from then."
		section.Tables = append(section.Tables, report.Table{Title: "Against the offered rate", Columns: []report.Column{
			{Heading: "load", Fact: "load"},
			{Heading: "behind at the end", Metric: "behind"},
		}})
	}
	if len(s.threads) > 1 {
		section.Charts = slices.Insert(section.Charts, 0,
			report.Chart{Kind: report.Lines, Title: "Acquisitions a second", Of: "throughput", Against: "threads"})
	}
	return section
}

func concludeLocks(results []report.Result) string {
	safety := "Never two holders"
	if report.Max.Of(pool(results, "max_holders")) > 1 {
		safety = "Only readers ever shared a lock"
	}
	if behind := locksThat(results, overloaded); len(behind) > 0 {
		return fmt.Sprintf("%s, but %s arrivals a second overloaded %s: such waits grow for as long as the run lasts.",
			safety, results[0].Params["rate"], join(behind, " and "))
	}
	if unsure := locksThat(results, tooShort); len(unsure) > 0 {
		return fmt.Sprintf("%s, but the run was too short to tell whether %s kept up; raise --iterations.", safety, join(unsure, " and "))
	}
	results = withMost(results, "threads")
	return fmt.Sprintf("%s; at --threads %s, %s.", safety, results[0].Params["threads"], bestLock(results))
}

func locksThat(results []report.Result, load string) (names []string) {
	for _, result := range results {
		if lock := result.Params["lock"]; slices.Contains(result.Facts["load"], load) && !slices.Contains(names, lock) {
			names = append(names, lock)
		}
	}
	return names
}

func bestLock(results []report.Result) string {
	fastest := slices.MaxFunc(results, byMedian("throughput"))
	steadiest := slices.MinFunc(results, byMedian("wait_p99"))
	rate := report.PerSecond.Format(median(fastest, "throughput"))
	wait := report.Seconds.Format(median(steadiest, "wait_p99"))
	switch {
	case len(results) == 1:
		return fmt.Sprintf("%s reached %s, with a p99 wait of %s", fastest.Params["lock"], rate, wait)
	case fastest.Params["rate"] != "": // all kept up, so their rates are the offered one
		return fmt.Sprintf("all kept up, and %s had the best p99 wait (%s)", steadiest.Params["lock"], wait)
	case fastest.Params["lock"] == steadiest.Params["lock"]:
		return fmt.Sprintf("%s had the best rate (%s) and p99 wait (%s)", fastest.Params["lock"], rate, wait)
	default:
		return fmt.Sprintf("%s had the best rate (%s) and %s the best p99 wait (%s)", fastest.Params["lock"], rate, steadiest.Params["lock"], wait)
	}
}
