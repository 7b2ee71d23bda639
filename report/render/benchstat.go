package render

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

// benchstat writes Go's benchmark format: a line for each trial, and a unit for each metric.
func benchstat(f report.File) string {
	// benchstat sets side by side only what has the same configuration. That is right for the
	// machine, but would keep two versions of etcd apart, so the rest is a comment.
	lines := []string{"# " + words.OneLine(describeEnv(f.Env)), "machine: " + words.OneLine(words.Join(", ", f.Env.Machine, f.Env.Cluster, f.Env.Security(), f.Env.Asked()))}
	if f.Stopped != "" {
		lines = append(lines, "# stopped early: "+words.OneLine(f.Stopped))
	}
	var units []string
	for _, result := range f.Results {
		for _, remark := range remarks(result) {
			lines = append(lines, "# "+words.OneLine(benchmarkName(result)+": "+remark))
		}
		var trials []string
		for _, name := range slices.Sorted(maps.Keys(result.Metrics)) {
			metric := result.Metrics[name]
			unit := benchmarkWord(name) + map[report.Unit]string{report.Seconds: "-sec", report.PerSecond: "/s"}[metric.Unit]
			if metric.Better == report.Lower || metric.Better == report.Higher {
				units = append(units, fmt.Sprintf("Unit %s better=%s", unit, metric.Better))
			}
			for i, sample := range metric.Samples {
				if i == len(trials) {
					trials = append(trials, benchmarkName(result)+" 1")
				}
				trials[i] += fmt.Sprintf(" %v %s", sample, unit)
			}
		}
		lines = append(lines, trials...)
	}
	return strings.Join(append(lines, words.Distinct(units)...), "\n") + "\n"
}

// remarks lists what a reader of the figures alone would miss.
func remarks(r report.Result) []string {
	texts := slices.Clone(r.Notes)
	if r.Unfinished != "" {
		texts = append(texts, "unfinished: "+r.Unfinished)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Checks)) {
		if check := r.Checks[name]; worthExplaining(check) {
			texts = append(texts, words.Join(": ", name, checkCell(check).Text, check.Evidence))
		}
	}
	return texts
}

// benchmarkName is like "BenchmarkLocks/lock=queue/threads=20".
func benchmarkName(r report.Result) string {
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
