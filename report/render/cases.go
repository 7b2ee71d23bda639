package render

import (
	"maps"
	"slices"
	"strings"

	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

// cases are the results of one scenario, with their parameters sorted into those that tell them
// apart and those that they share.
type cases struct {
	results []report.Result
	varying []string
	shared  []string
	// demonstrated is the section's check whose expected failures are the point of the experiment.
	demonstrated string
}

// casesOf picks a section's results, and takes the parameters in the section's order.
func casesOf(section report.Section, all []report.Result) cases {
	c := cases{demonstrated: section.Demonstrates}
	for _, result := range all {
		if result.Scenario == section.Scenario {
			c.results = append(c.results, result)
		}
	}
	present := namesIn(c.results, func(r report.Result) map[string]string { return r.Params })
	for _, name := range words.Distinct(slices.Concat(section.Params, present)) {
		switch _, used := slices.BinarySearch(present, name); {
		case !used:
		case slices.ContainsFunc(c.results, func(r report.Result) bool { return r.Params[name] != c.results[0].Params[name] }):
			c.varying = append(c.varying, name)
		default:
			c.shared = append(c.shared, name)
		}
	}
	return c
}

func scenariosIn(results []report.Result) []string {
	var scenarios []string
	for _, result := range results {
		scenarios = append(scenarios, result.Scenario)
	}
	return words.Distinct(scenarios)
}

// settings states the shared parameters: "threads 20, hold 5ms".
func (c cases) settings() string {
	if len(c.results) == 0 {
		return ""
	}
	return phrase(c.results[0].Params, c.shared)
}

// name tells a case from the others: "lock queue, ttl 2s".
func (c cases) name(result report.Result) string {
	return phrase(result.Params, c.varying)
}

func phrase(p report.Params, names []string) string {
	var pairs []string
	for _, name := range names {
		if p[name] != "" {
			pairs = append(pairs, name+" "+p[name])
		}
	}
	return strings.Join(pairs, ", ")
}

// namesIn lists, in order, every name that one of the results has in the picked map.
func namesIn[V any](results []report.Result, pick func(report.Result) map[string]V) []string {
	var names []string
	for _, result := range results {
		names = slices.AppendSeq(names, maps.Keys(pick(result)))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// groupBy gathers the values that have the same key. Both the groups and their values keep their order.
func groupBy[T any, K comparable](values []T, key func(T) K) [][]T {
	var groups [][]T
	index := map[K]int{}
	for _, value := range values {
		k := key(value)
		if _, ok := index[k]; !ok {
			index[k] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], value)
	}
	return groups
}

// keep returns the values that are wanted.
func keep[T any](values []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(values), func(value T) bool { return !wanted(value) })
}

// only keeps the cases that have one of the sets of parameters, or all if there are no sets.
func (c cases) only(sets []report.Params) cases {
	c.results = slices.DeleteFunc(slices.Clone(c.results), func(r report.Result) bool {
		return len(sets) > 0 && !slices.ContainsFunc(sets, func(set report.Params) bool { return maps.Equal(set, r.Params) })
	})
	return c
}
