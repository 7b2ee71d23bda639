package scenarios

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/etcdlab/etcdlab/report"
)

// conclude lets the scenario sum up only results that are whole and as expected, so that its
// sentence cannot vouch for something that failed.
func conclude(plan *Plan, results []report.Result, whole bool) string {
	worst := slices.MaxFunc(results, func(a, b report.Result) int { return cmp.Compare(a.Outcome(), b.Outcome()) })
	switch {
	case worst.Outcome() == report.AsExpected && whole:
		return plan.Conclude(results)
	case worst.Outcome() == report.Finding:
		return fmt.Sprintf("Failed: %s violated %s.", worst.Params, failedChecks(worst))
	default:
		return "Inconclusive: not every case could be measured and judged."
	}
}

// failedChecks names the checks of a result that are findings.
func failedChecks(result report.Result) string {
	names := slices.Sorted(maps.Keys(result.Checks))
	return join(slices.DeleteFunc(names, func(name string) bool { return result.Checks[name].Outcome() != report.Finding }), ", ")
}

// where keeps the results that have a parameter at the given value.
func where[V ~string](results []report.Result, param string, value V) []report.Result {
	return slices.DeleteFunc(slices.Clone(results), func(r report.Result) bool { return r.Params[param] != string(value) })
}

// withMost keeps the results that have a numeric parameter at its highest.
func withMost(results []report.Result, param string) []report.Result {
	number := func(r report.Result) int {
		n, _ := strconv.Atoi(r.Params[param])
		return n
	}
	most := slices.MaxFunc(results, func(a, b report.Result) int { return cmp.Compare(number(a), number(b)) })
	return where(results, param, most.Params[param])
}

// pool returns a metric's samples from all of the results.
func pool(results []report.Result, metric string) []float64 {
	var samples []float64
	for _, result := range results {
		samples = append(samples, result.Metrics[metric].Samples...)
	}
	return samples
}

func median(result report.Result, metric string) float64 {
	return report.Median.Of(result.Metrics[metric].Samples)
}

// byMedian orders results by a metric, lowest first.
func byMedian(metric string) func(a, b report.Result) int {
	return func(a, b report.Result) int { return cmp.Compare(median(a, metric), median(b, metric)) }
}

// extent words the range of some samples: "1.22 s to 2.41 s".
func extent(unit report.Unit, samples []float64) string {
	if len(samples) == 0 {
		return "not measured"
	}
	least, most := unit.Format(slices.Min(samples)), unit.Format(slices.Max(samples))
	if least == most {
		return least
	}
	return least + " to " + most
}

func join[T ~string](names []T, separator string) string {
	texts := make([]string, len(names))
	for i, name := range names {
		texts[i] = string(name)
	}
	return strings.Join(texts, separator)
}
