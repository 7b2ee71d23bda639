package bench

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/etcdlab/etcdlab/report"
)

// These pick figures out of results and word them, for conclusions and claims.

// Where keeps the results that have a parameter at the given value.
func Where[V ~string](results []report.Result, param string, value V) []report.Result {
	return slices.DeleteFunc(slices.Clone(results), func(r report.Result) bool { return r.Params[param] != string(value) })
}

// Matching keeps the results of a scenario that have all of the parameters.
func Matching(results []report.Result, scenario string, params report.Params) []report.Result {
	results = slices.DeleteFunc(slices.Clone(results), func(r report.Result) bool { return r.Scenario != scenario })
	for param, value := range params {
		results = Where(results, param, value)
	}
	return results
}

// WithMost keeps the results that have a numeric parameter at its highest.
func WithMost(results []report.Result, param string) []report.Result {
	number := func(r report.Result) int {
		n, _ := strconv.Atoi(r.Params[param])
		return n
	}
	most := slices.MaxFunc(results, func(a, b report.Result) int { return cmp.Compare(number(a), number(b)) })
	return Where(results, param, most.Params[param])
}

// Pool returns a metric's samples from all of the results.
func Pool(results []report.Result, metric string) []float64 {
	var samples []float64
	for _, result := range results {
		samples = append(samples, result.Metrics[metric].Samples...)
	}
	return samples
}

// Median returns the median of a metric's samples.
func Median(result report.Result, metric string) float64 {
	return report.Median.Of(result.Metrics[metric].Samples)
}

// ByMedian orders results by a metric, lowest first.
func ByMedian(metric string) func(a, b report.Result) int {
	return func(a, b report.Result) int { return cmp.Compare(Median(a, metric), Median(b, metric)) }
}

// Extent words the range of some samples: "1.22 s to 2.41 s".
func Extent(unit report.Unit, samples []float64) string {
	if len(samples) == 0 {
		return "not measured"
	}
	least, most := unit.Format(slices.Min(samples)), unit.Format(slices.Max(samples))
	if least == most {
		return least
	}
	return least + " to " + most
}

// Join is strings.Join for named strings.
func Join[T ~string](names []T, separator string) string {
	texts := make([]string, len(names))
	for i, name := range names {
		texts[i] = string(name)
	}
	return strings.Join(texts, separator)
}

// ExtentByTTL words the range of a time at each TTL: "1.2 s to 2.4 s at TTL 2s and 3.1 s to 5.4 s at TTL 5s".
func ExtentByTTL(results []report.Result, metric string) string {
	var parts []string
	for _, result := range results {
		ttl := result.Params["ttl"]
		part := Extent(report.Seconds, Pool(Where(results, "ttl", ttl), metric)) + " at TTL " + ttl
		if !slices.Contains(parts, part) {
			parts = append(parts, part)
		}
	}
	return Join(parts, " and ")
}

// SpreadColumns show a metric whose trials differ by design.
func SpreadColumns(metric string, more ...report.Column) []report.Column {
	return append([]report.Column{
		{Heading: "trials", Metric: metric, Stat: report.Trials},
		{Heading: "min", Metric: metric, Stat: report.Min},
		{Heading: "median", Metric: metric},
		{Heading: "max", Metric: metric, Stat: report.Max},
	}, more...)
}
