package report

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// benchstat writes Go's benchmark format: a line for each trial, and a unit for each metric.
func (f File) benchstat() string {
	// benchstat sets side by side only what has the same configuration. That is right for the
	// machine, but would keep two versions of etcd apart, so the rest is a comment.
	lines := []string{"# " + oneLine(f.Env.sentence()), "machine: " + oneLine(joinPresent(", ", f.Env.Machine, f.Env.Cluster, f.Env.security()))}
	if f.Stopped != "" {
		lines = append(lines, "# stopped early: "+oneLine(f.Stopped))
	}
	var units []string
	for _, result := range f.Results {
		for _, n := range (cases{results: []Result{result}}).notes() {
			lines = append(lines, "# "+oneLine(joinPresent(": ", n.Label.Text, result.benchmarkName(), n.Text)))
		}
		var trials []string
		for _, name := range slices.Sorted(maps.Keys(result.Metrics)) {
			metric := result.Metrics[name]
			unit := benchmarkWord(name) + map[Unit]string{Seconds: "-sec", PerSecond: "/s"}[metric.Unit]
			if metric.Better == Lower || metric.Better == Higher {
				units = append(units, fmt.Sprintf("Unit %s better=%s", unit, metric.Better))
			}
			for i, sample := range metric.Samples {
				if i == len(trials) {
					trials = append(trials, result.benchmarkName()+" 1")
				}
				trials[i] += fmt.Sprintf(" %v %s", sample, unit)
			}
		}
		lines = append(lines, trials...)
	}
	return strings.Join(append(lines, distinct(units)...), "\n") + "\n"
}

// benchmarkName is like "BenchmarkLocks/lock=queue/threads=20".
func (r Result) benchmarkName() string {
	scenario := benchmarkWord(r.Scenario)
	name := "Benchmark" + strings.ToUpper(scenario[:1]) + scenario[1:]
	for _, param := range slices.Sorted(maps.Keys(r.Params)) {
		name += "/" + benchmarkWord(param) + "=" + benchmarkWord(r.Params[param])
	}
	return name
}

// benchmarkWord hides the format's separators: space, slash and equals sign. Go prints "µs".
func benchmarkWord(text string) string {
	return url.QueryEscape(strings.ReplaceAll(cmp.Or(text, "_"), "µ", "u"))
}
