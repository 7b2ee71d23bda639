package scenarios

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"
)

// winner ends a sentence with the case that is best at a metric, if the figures tell it apart from the
// next beyond the noise. Cases are called by a parameter's value. best is such as "highest rate".
func winner(results []report.Result, param, metric, best string) string {
	ranked := slices.SortedFunc(slices.Values(results), byMedian(metric))
	first := ranked[0].Metrics[metric]
	if first.Better == report.Higher {
		slices.Reverse(ranked)
		first = ranked[0].Metrics[metric]
	}
	figure := func(r report.Result) string { return first.Unit.Format(median(r, metric)) }
	figureOf := func(r report.Result) string { return figure(r) + " for " + r.Params[param] }
	beaten := 1 + slices.IndexFunc(ranked[1:], func(r report.Result) bool { return report.Differ(first.Samples, r.Metrics[metric].Samples) })
	switch last := ranked[len(ranked)-1]; {
	case beaten == 1 && beatsAll(first.Samples, ranked[1:], metric):
		return fmt.Sprintf("%s had the %s: %s, against %s.", ranked[0].Params[param], best, figure(ranked[0]), figureOf(ranked[1]))
	case beaten > 1 && beatsAll(first.Samples, ranked[beaten:], metric):
		return fmt.Sprintf("%s had the %s, and were within the noise of each other: about %s, against %s.",
			and(namesOf(ranked[:beaten], param, nil)), best, figure(ranked[0]), figureOf(ranked[beaten]))
	case len(first.Samples) < 3:
		return fmt.Sprintf("the figures ran from %s to %s. That is too few trials to tell which has the %s; use --trials 6.", figureOf(ranked[0]), figureOf(last), best)
	default:
		return fmt.Sprintf("none had the %s beyond the noise: the figures ran from %s to %s. More --trials may tell them apart.", best, figureOf(ranked[0]), figureOf(last))
	}
}

func beatsAll(samples []float64, others []report.Result, metric string) bool {
	return !slices.ContainsFunc(others, func(r report.Result) bool { return !report.Differ(samples, r.Metrics[metric].Samples) })
}

// namesOf returns a parameter's distinct values in the results that are wanted, or in all if wanted is nil.
func namesOf(results []report.Result, param string, wanted func(report.Result) bool) (names []string) {
	for _, result := range results {
		if name := result.Params[param]; (wanted == nil || wanted(result)) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// and lists words as a sentence does: "a, b and c".
func and(words []string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " and " + words[len(words)-1]
}

// counted puts a parameter's number before a noun: "1 thread", "20 threads".
func counted(number, noun string) string {
	if number != "1" {
		noun += "s"
	}
	return number + " " + noun
}

// callers describes who made a result's load: "20 threads", or "4 workers of 5 threads".
func callers(result report.Result) string {
	threads := counted(result.Params["threads"], "thread")
	if count := result.Params[runner.WorkersParam]; count != "" {
		return counted(count, "worker") + " of " + threads
	}
	return threads
}

// roughly rounds a rate, unless that would leave little of it.
func roughly(rate float64) float64 {
	if rate < 10 {
		return rate
	}
	return math.Round(rate)
}
