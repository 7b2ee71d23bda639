package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
)

// seeds tells the saved runs apart, since copies of one run count only once.
var seeds atomic.Int64

// savedRequests saves a run in which each trial made the same number of requests.
func savedRequests(path string, requests float64, trials int) string {
	metric := report.Metric{Unit: report.Count, Better: report.Lower, Headline: true, Samples: slices.Repeat([]float64{requests}, trials)}
	result := report.Result{Scenario: "locks", Metrics: map[string]report.Metric{"requests": metric}}
	must.Do(report.Save(path, report.File{Env: report.Env{Seed: seeds.Add(1)}, Results: []report.Result{result}}))
	return path
}

func TestCompare(t *testing.T) {
	t.Parallel()
	files, halves := t.TempDir(), t.TempDir()
	five := savedRequests(filepath.Join(files, "five.json"), 5, 6)
	six := savedRequests(filepath.Join(files, "six.json"), 6, 6)
	half := savedRequests(filepath.Join(halves, "a.json"), 6, 3)
	savedRequests(filepath.Join(halves, "b.json"), 6, 3)
	cut := filepath.Join(files, "cut.json")
	must.Do(os.WriteFile(cut, must.Get(os.ReadFile(five))[:80], 0o644))
	copies, elsewhere := t.TempDir(), filepath.Join(files, "elsewhere.json")
	for _, name := range []string{"a.json", "b.json"} {
		must.Do(os.WriteFile(filepath.Join(copies, name), must.Get(os.ReadFile(half)), 0o644))
	}
	moved := must.Get(report.Load(six))
	moved.Env.Machine = "another"
	must.Do(report.Save(elsewhere, moved))

	for _, test := range []struct {
		args []string
		code exitCode
		says string
	}{
		{[]string{five, five}, exitOK, "Passed"},
		{[]string{five, six}, exitFinding, "requests went from 5 to 6"},
		{[]string{five, six, "--threshold", "25%"}, exitOK, "Passed"},
		{[]string{five, six, "--format", "markdown"}, exitFinding, "**REGRESSED**"},
		{[]string{five, six, "--format", "json"}, exitFinding, `"outcome": "failed"`},
		{[]string{five, half}, exitInconclusive, "--trials 6"},
		{[]string{five, halves}, exitFinding, "requests went from 5 to 6"},
		{[]string{five, copies}, exitInconclusive, "count only once"},
		{[]string{five, elsewhere}, exitInconclusive, "--portable"},
		{[]string{five, cut}, exitUsage, "cut.json: it is truncated"},
		{[]string{five, six, "--threshold", "0.1"}, exitUsage, "such as 10%"},
		{[]string{five, six, "--threshold", "NaN%"}, exitUsage, "such as 10%"},
		{[]string{five, six, "--format", "benchstat"}, exitUsage, "table, markdown, json, html"},
	} {
		p := start(t, append([]string{"compare"}, test.args...)...).expect(test.code)
		if said := p.stdout.String() + p.stderr.String(); !strings.Contains(said, test.says) {
			t.Errorf("%v: no %q in:\n%s", test.args, test.says, said)
		}
	}
}

func TestRunWithoutFiguresKeepsTheFile(t *testing.T) {
	t.Parallel()
	out := savedRequests(filepath.Join(t.TempDir(), "good.json"), 5, 6)
	before := string(must.Get(os.ReadFile(out)))
	start(t, "bench", "locks", "--lock=queue", "--trials=1", "--timeout=1ms", "--out", out).expect(exitInconclusive, "kept "+out)
	if after := string(must.Get(os.ReadFile(out))); after != before {
		t.Errorf("the file became:\n%s", after)
	}
}
