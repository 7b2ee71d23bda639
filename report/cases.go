package report

import (
	"maps"
	"slices"
	"strings"
)

// cases are the results of one scenario, with their parameters sorted into those that tell them
// apart and those that they share.
type cases struct {
	results []Result
	varying []string
	shared  []string
}

// casesOf picks a section's results, and takes the parameters in the section's order.
func casesOf(section Section, all []Result) cases {
	var c cases
	for _, result := range all {
		if result.Scenario == section.Scenario {
			c.results = append(c.results, result)
		}
	}
	present := namesIn(c.results, func(r Result) map[string]string { return r.Params })
	for _, name := range distinct(slices.Concat(section.Params, present)) {
		switch _, used := slices.BinarySearch(present, name); {
		case !used:
		case slices.ContainsFunc(c.results, func(r Result) bool { return r.Params[name] != c.results[0].Params[name] }):
			c.varying = append(c.varying, name)
		default:
			c.shared = append(c.shared, name)
		}
	}
	return c
}

func scenariosIn(results []Result) []string {
	var scenarios []string
	for _, result := range results {
		scenarios = append(scenarios, result.Scenario)
	}
	return distinct(scenarios)
}

// settings states the shared parameters: "threads 20, hold 5ms".
func (c cases) settings() string {
	if len(c.results) == 0 {
		return ""
	}
	return c.results[0].Params.phrase(c.shared)
}

// name tells a case from the others: "lock queue, ttl 2s".
func (c cases) name(result Result) string {
	return result.Params.phrase(c.varying)
}

func (p Params) phrase(names []string) string {
	var pairs []string
	for _, name := range names {
		if p[name] != "" {
			pairs = append(pairs, name+" "+p[name])
		}
	}
	return strings.Join(pairs, ", ")
}

// namesIn lists, in order, every name that one of the results has in the picked map.
func namesIn[V any](results []Result, pick func(Result) map[string]V) []string {
	var names []string
	for _, result := range results {
		names = slices.AppendSeq(names, maps.Keys(pick(result)))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// distinct keeps the first of each value.
func distinct[T comparable](values []T) []T {
	var firsts []T
	seen := map[T]bool{}
	for _, value := range values {
		if !seen[value] {
			seen[value] = true
			firsts = append(firsts, value)
		}
	}
	return firsts
}

// joinPresent joins the texts that are not empty.
func joinPresent(separator string, texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), separator)
}
