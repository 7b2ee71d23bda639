package render

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/compare"
	"github.com/etcdlab/etcdlab/report/internal/reporttest"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata")

// golden holds text against a file in testdata.
func golden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		must.Do(os.WriteFile(path, []byte(got), 0o644))
	}
	want, err := os.ReadFile(path)
	must.Do(err)
	if got != string(want) {
		t.Errorf("output differs from %s (renew it with -update):\n%s", path, got)
	}
}

func draw(t testing.TB, format Format, f report.File) string {
	t.Helper()
	var out strings.Builder
	must.Do(format.Write(&out, f))
	return out.String()
}

func comparisonOf(t testing.TB, before, after report.File) compare.Comparison {
	t.Helper()
	var runs [2]compare.Run
	must.Do(errors.Join(runs[0].Add(before), runs[1].Add(after)))
	return compare.Runs(runs[0], runs[1], compare.Gate{Threshold: 0.1})
}

func drawComparison(t testing.TB, format Format, c compare.Comparison) string {
	t.Helper()
	var out strings.Builder
	must.Do(format.WriteComparison(&out, c))
	return out.String()
}

// speeds has a case for each lock, with a speed, a count, a figure that does not gate, and a check.
func speeds(locks ...string) report.File {
	f := report.File{Env: report.Env{Etcd: "3.7.5", Members: 1, Machine: "here"}}
	steady := []float64{100, 101, 99, 102, 98, 100}
	for _, lock := range locks {
		f.Results = append(f.Results, report.Result{
			Scenario: "locks", Params: report.Params{"lock": lock},
			Metrics: map[string]report.Metric{
				"throughput": {Unit: report.PerSecond, Better: report.Higher, Samples: slices.Clone(steady), Headline: true},
				"requests":   {Unit: report.Count, Better: report.Lower, Samples: []float64{5, 5, 5, 5, 5, 5}, Headline: true},
				"wait_max":   reporttest.Metric(report.Seconds, steady...),
			},
			Checks: map[string]report.Check{"exclusion": {Expected: report.Held, Observed: report.Held, Severity: report.Safety}},
		})
	}
	return f
}

func scale(m report.Metric, factor float64) {
	for i := range m.Samples {
		m.Samples[i] *= factor
	}
}

func sampleComparison(t testing.TB) compare.Comparison {
	after := speeds("queue", "cas")
	scale(after.Results[0].Metrics["requests"], 1.2)
	scale(after.Results[0].Metrics["throughput"], 1.5)
	after.Results[1].Checks["exclusion"] = report.Check{Expected: report.Held, Observed: report.Violated, Severity: report.Safety, Evidence: "2 inside"}
	return comparisonOf(t, speeds("queue", "cas", "mutex"), after)
}
