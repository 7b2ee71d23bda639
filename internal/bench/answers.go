package bench

import (
	"fmt"
	"math"
	"slices"

	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

// Winner ends a sentence with the case that is best at a metric, if the figures tell it apart from the
// next beyond the noise. Cases are called by a parameter's value. best is such as "highest rate".
func Winner(results []report.Result, param, metric, best string) string {
	ranked := slices.SortedFunc(slices.Values(results), ByMedian(metric))
	first := ranked[0].Metrics[metric]
	if first.Better == report.Higher {
		slices.Reverse(ranked)
		first = ranked[0].Metrics[metric]
	}
	figure := func(r report.Result) string { return first.Unit.Format(Median(r, metric)) }
	figureOf := func(r report.Result) string { return figure(r) + " for " + r.Params[param] }
	beaten := 1 + slices.IndexFunc(ranked[1:], func(r report.Result) bool { return report.Differ(first.Samples, r.Metrics[metric].Samples) })
	switch last := ranked[len(ranked)-1]; {
	case beaten == 1 && beatsAll(first.Samples, ranked[1:], metric):
		return fmt.Sprintf("%s had the %s: %s, against %s.", ranked[0].Params[param], best, figure(ranked[0]), figureOf(ranked[1]))
	case beaten > 1 && beatsAll(first.Samples, ranked[beaten:], metric):
		return fmt.Sprintf("%s had the %s, and were within the noise of each other: about %s, against %s.",
			words.And(NamesOf(ranked[:beaten], param, nil)), best, figure(ranked[0]), figureOf(ranked[beaten]))
	case len(first.Samples) < 3:
		return fmt.Sprintf("the figures ran from %s to %s. That is too few trials to tell which has the %s; use --trials 6.", figureOf(ranked[0]), figureOf(last), best)
	default:
		return fmt.Sprintf("none had the %s beyond the noise: the figures ran from %s to %s. More --trials may tell them apart.", best, figureOf(ranked[0]), figureOf(last))
	}
}

func beatsAll(samples []float64, others []report.Result, metric string) bool {
	return !slices.ContainsFunc(others, func(r report.Result) bool { return !report.Differ(samples, r.Metrics[metric].Samples) })
}

// NamesOf returns a parameter's distinct values in the results that are wanted, or in all if wanted is nil.
func NamesOf(results []report.Result, param string, wanted func(report.Result) bool) (names []string) {
	for _, result := range results {
		if name := result.Params[param]; (wanted == nil || wanted(result)) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Callers describes who made a result's load: "20 threads", or "4 workers of 5 threads".
func Callers(result report.Result) string {
	threads := words.Plural(result.Params["threads"], "thread")
	if count := result.Params[runner.WorkersParam]; count != "" {
		return words.Plural(count, "worker") + " of " + threads
	}
	return threads
}

// Roughly rounds a rate, unless that would leave little of it.
func Roughly(rate float64) float64 {
	if rate < 10 {
		return rate
	}
	return math.Round(rate)
}
