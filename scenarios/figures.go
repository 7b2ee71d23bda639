package scenarios

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/etcdlab/etcdlab/report"
)

// These pick figures out of results and word them, for conclusions and claims.

// where keeps the results that have a parameter at the given value.
func where[V ~string](results []report.Result, param string, value V) []report.Result {
	return slices.DeleteFunc(slices.Clone(results), func(r report.Result) bool { return r.Params[param] != string(value) })
}

func matching(results []report.Result, scenario string, params report.Params) []report.Result {
	results = slices.DeleteFunc(slices.Clone(results), func(r report.Result) bool { return r.Scenario != scenario })
	for param, value := range params {
		results = where(results, param, value)
	}
	return results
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

// extentByTTL words the range of a time at each TTL: "1.2 s to 2.4 s at TTL 2s and 3.1 s to 5.4 s at TTL 5s".
func extentByTTL(results []report.Result, metric string) string {
	var parts []string
	for _, result := range results {
		ttl := result.Params["ttl"]
		part := extent(report.Seconds, pool(where(results, "ttl", ttl), metric)) + " at TTL " + ttl
		if !slices.Contains(parts, part) {
			parts = append(parts, part)
		}
	}
	return join(parts, " and ")
}

// spreadColumns show a metric whose trials differ by design.
func spreadColumns(metric string, more ...report.Column) []report.Column {
	return append([]report.Column{
		{Heading: "trials", Metric: metric, Stat: report.Trials},
		{Heading: "min", Metric: metric, Stat: report.Min},
		{Heading: "median", Metric: metric},
		{Heading: "max", Metric: metric, Stat: report.Max},
	}, more...)
}
