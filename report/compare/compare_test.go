package compare_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/compare"
	"github.com/etcdlab/etcdlab/report/internal/reporttest"
	"github.com/etcdlab/etcdlab/report/render"
)

var (
	steady     = []float64{100, 101, 99, 102, 98, 100}
	tenPercent = compare.Gate{Threshold: 0.1}
	fives      = []float64{5, 5, 5, 5, 5, 5}
)

func times(factor float64, samples []float64) []float64 {
	var scaled []float64
	for _, sample := range samples {
		scaled = append(scaled, factor*sample)
	}
	return scaled
}

// baseline has a speed, a portable count, a figure that does not gate, and a check.
func baseline() report.File {
	return report.File{Env: report.Env{Etcd: "3.7.5", Members: 1, Machine: "here"}, Results: []report.Result{{
		Scenario: "locks", Params: report.Params{"lock": "queue"},
		Metrics: map[string]report.Metric{
			"throughput": {Unit: report.PerSecond, Better: report.Higher, Samples: steady, Headline: true},
			"requests":   {Unit: report.Count, Better: report.Lower, Samples: fives, Headline: true, Portable: true},
			"wait_max":   reporttest.Metric(report.Seconds, steady...),
		},
		Checks: map[string]report.Check{"fifo": {Expected: report.Held, Observed: report.Held}},
	}}}
}

type edit func(*report.File)

func edited(edits ...edit) report.File {
	f := baseline()
	for _, e := range edits {
		e(&f)
	}
	return f
}

func samples(name string, values ...float64) edit {
	return func(f *report.File) {
		m := f.Results[0].Metrics[name]
		m.Samples = values
		f.Results[0].Metrics[name] = m
	}
}

func without(name string) edit {
	return func(f *report.File) { delete(f.Results[0].Metrics, name); delete(f.Results[0].Checks, name) }
}

func fifo(expected, observed report.Verdict) edit {
	return func(f *report.File) {
		f.Results[0].Checks["fifo"] = report.Check{Expected: expected, Observed: observed}
	}
}

func another(lock string, observed report.Verdict) edit {
	return func(f *report.File) {
		result := edited(fifo(report.Held, observed)).Results[0]
		result.Params["lock"] = lock
		f.Results = append(f.Results, result)
	}
}

func elsewhere(f *report.File)  { f.Env.Machine = "there" }
func stopped(f *report.File)    { f.Stopped = "interrupted" }
func unfinished(f *report.File) { f.Results[0].Unfinished = "etcd died" }

func leftOut(f *report.File) {
	without("fifo")(f)
	f.Results[0].LeftOut = map[string]string{"fifo": "it has no queue"}
}

func fsync(asked, measured float64) edit {
	return func(f *report.File) {
		f.Env.Conditions = []report.Condition{{Name: "fsync", Asked: asked, Measured: measured}}
	}
}

func outage(factor float64) edit {
	return func(f *report.File) {
		m := reporttest.Metric(report.Seconds, times(factor, steady)...)
		m.Headline, m.Portable = true, true
		f.Results[0].Metrics["outage"] = m
	}
}

func slack(f *report.File) {
	m := f.Results[0].Metrics["throughput"]
	m.Slack = 40
	f.Results[0].Metrics["throughput"] = m
}

func noHeadlines(f *report.File) {
	for name, m := range f.Results[0].Metrics {
		m.Headline = false
		f.Results[0].Metrics[name] = m
	}
}

func pooled(files ...report.File) compare.Run {
	var run compare.Run
	for _, f := range files {
		must.Do(run.Add(f))
	}
	return run
}

func TestPortableGateIgnoresSpeedButNotRequests(t *testing.T) {
	gate := compare.Gate{Threshold: 0.1, Portable: true}
	for metric, want := range map[string]report.Outcome{"throughput": report.AsExpected, "requests": report.Finding} {
		worse := map[string][]float64{"throughput": times(0.5, steady), "requests": times(2, fives)}[metric]
		if got := compare.Runs(pooled(baseline()), pooled(edited(samples(metric, worse...))), gate).Outcome(); got != want {
			t.Errorf("worse %s: got %v, want %v", metric, got, want)
		}
	}
}

func TestOnlyTheUserMayLeaveSpeedsOut(t *testing.T) {
	tenth := samples("throughput", times(0.1, steady)...)
	for name, differently := range map[string]edit{"machine": elsewhere, "conditions": fsync(0.004, 0)} {
		for portable, want := range map[bool]report.Outcome{false: report.Inconclusive, true: report.AsExpected} {
			c := compare.Runs(pooled(baseline()), pooled(edited(differently, tenth)), compare.Gate{Threshold: 0.1, Portable: portable})
			if c.Outcome() != want {
				t.Errorf("other %s, portable %v: got %v, want %v", name, portable, c.Outcome(), want)
			}
		}
	}
}

func TestOldBaselinePassesDespiteWhatItCouldNotRecord(t *testing.T) {
	storage := func(kind report.Storage) edit { return func(f *report.File) { f.Env.Storage = kind } }
	uncontended := func(f *report.File) {
		leftOut(f)
		f.Results[0].LeftOut["fifo"] = report.NoContention + "; use several --threads"
	}
	for name, c := range map[string]struct {
		before, after report.File
		want          report.Outcome
	}{
		"a check that could not fail": {baseline(), edited(uncontended), report.AsExpected},
		"unknown storage":             {baseline(), edited(storage(report.InMemory)), report.AsExpected},
		"other storage":               {edited(storage(report.OnDisk)), edited(storage(report.InMemory)), report.Inconclusive},
	} {
		if got := compare.Runs(pooled(c.before), pooled(c.after), tenPercent).Outcome(); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestCopiesOfATrialCountOnce(t *testing.T) {
	one := edited(samples("throughput", 100), samples("requests", 5))
	sixInOneFile := one
	sixInOneFile.Results = slices.Repeat(one.Results, 6)
	for name, copies := range map[string][]report.File{"files": slices.Repeat([]report.File{one}, 6), "cases": {sixInOneFile}} {
		c := compare.Runs(pooled(baseline()), pooled(copies...), tenPercent)
		if trials := c.Cases[0].Metrics[0].New.Trials; trials != 1 || c.Outcome() != report.Inconclusive || len(c.Notes) != 1 {
			t.Errorf("copies of %s: got %d trials, outcome %v and the notes %q", name, trials, c.Outcome(), c.Notes)
		}
	}
}

func TestCollapseFailsAtAnyThreshold(t *testing.T) {
	for _, threshold := range []float64{0.5, 1, 5} {
		c := compare.Runs(pooled(baseline()), pooled(edited(samples("throughput", times(0.01, steady)...))), compare.Gate{Threshold: threshold})
		if c.Outcome() != report.Finding {
			t.Errorf("at %v: got %v", threshold, c.Outcome())
		}
	}
}

func TestCompare(t *testing.T) {
	slower := samples("throughput", times(0.7, steady)...)
	zeros := samples("requests", times(0, fives)...)
	laidOut := func(f *report.File) { f.Sections = []report.Section{{Scenario: "locks"}} }
	for _, test := range []struct {
		name     string
		old, new []edit
		want     report.Outcome
		says     string
	}{
		{"unchanged", nil, nil, report.AsExpected, "no regression in 3"},
		{"slower", nil, []edit{slower}, report.Finding, "100/s to 70.0/s: -30.0%"},
		{"faster", []edit{slower}, nil, report.AsExpected, "improved"},
		{"slower within the threshold", nil, []edit{samples("throughput", times(0.92, steady)...)}, report.AsExpected, "-8.0%"},
		{"exactly at the threshold", nil, []edit{samples("requests", times(1.1, fives)...)}, report.AsExpected, "+10.0%"},
		{"one more request, never varying", nil, []edit{samples("requests", times(1.2, fives)...)}, report.Finding, "5 to 6"},
		{"zero stays zero", []edit{zeros}, []edit{zeros}, report.AsExpected, "Passed"},
		{"away from zero", []edit{zeros}, nil, report.Finding, "from 0"},
		{"noisy", nil, []edit{samples("throughput", 60, 70, 80, 85, 120, 130)}, report.AsExpected, "within the noise"},
		{"halved, behind one stall", []edit{samples("throughput", 100, 101, 99, 102, 98, 30)}, []edit{samples("throughput", times(0.5, steady)...)}, report.Inconclusive, "--trials 12"},
		{"within the slack", []edit{slack}, []edit{slack, slower}, report.AsExpected, "-30.0%"},
		{"past the slack", []edit{slack}, []edit{slack, samples("throughput", times(0.5, steady)...)}, report.Finding, "-50.0%"},
		{"slack given afterwards", nil, []edit{slack, slower}, report.Finding, "-30.0%"},
		{"not a headline", nil, []edit{samples("wait_max", times(2, steady)...)}, report.AsExpected, "worse"},
		{"no longer a headline", nil, []edit{noHeadlines, laidOut, slower}, report.Finding, "REGRESSED"},
		{"required fields only", []edit{noHeadlines}, []edit{noHeadlines, samples("wait_max", times(2, steady)...)}, report.Finding, "wait_max"},
		{"nothing gates", []edit{noHeadlines, laidOut, without("fifo")}, []edit{noHeadlines, laidOut, without("fifo")}, report.Inconclusive, "no headline"},
		{"five trials", nil, []edit{samples("throughput", steady[:5]...)}, report.Inconclusive, "--trials 6"},
		{"no trials", []edit{samples("throughput")}, nil, report.Inconclusive, "--trials 6"},
		{"metric gone", nil, []edit{without("requests")}, report.Inconclusive, "requests is not in NEW"},
		{"metric added", []edit{without("requests")}, nil, report.AsExpected, "added"},
		{"unit changed", nil, []edit{func(f *report.File) { f.Results[0].Metrics["requests"] = reporttest.Metric(report.Seconds, fives...) }}, report.Inconclusive, "same unit"},

		{"slower elsewhere", nil, []edit{elsewhere, slower}, report.Inconclusive, "different machines"},
		{"slower on another cluster", nil, []edit{func(f *report.File) { f.Env.Cluster = "1f" }, slower}, report.Inconclusive, "different machines"},
		{"slower with TLS", nil, []edit{func(f *report.File) { f.Env.TLS = true }, slower}, report.Inconclusive, "differ in TLS or auth"},
		{"slower with a password", nil, []edit{func(f *report.File) { f.Env.Auth = "password" }, slower}, report.Inconclusive, "with password auth"},
		{"slower on three members", nil, []edit{func(f *report.File) { f.Env.Members = 3 }, slower}, report.Inconclusive, "number of members"},
		{"slower under other conditions", nil, []edit{fsync(0.004, 0), slower}, report.Inconclusive, "different conditions"},
		{"slower under the same conditions", []edit{fsync(0.004, 0.0041)}, []edit{fsync(0.004, 0.0046), slower}, report.Finding, "with fsync 4ms"},
		{"more requests under other conditions", nil, []edit{fsync(0.004, 0), samples("requests", times(1.2, fives)...)}, report.Finding, "5 to 6"},
		{"portable time under other conditions", []edit{outage(1)}, []edit{fsync(0.004, 0), outage(3)}, report.Inconclusive, "different conditions"},
		{"portable time elsewhere", []edit{outage(1)}, []edit{elsewhere, outage(3)}, report.Finding, "outage went"},
		{"disturbed", nil, []edit{func(f *report.File) { f.Results[0].Notes = []string{"etcdlab was paused"} }}, report.AsExpected, "NEW, locks lock=queue: etcdlab was paused"},
		{"slower on another etcd", nil, []edit{func(f *report.File) { f.Env.Etcd = "3.8.0" }, slower}, report.Finding, "3.8.0"},
		{"more requests elsewhere", nil, []edit{elsewhere, samples("requests", times(1.2, fives)...)}, report.Finding, "5 to 6"},
		{"only speeds elsewhere", []edit{without("requests"), without("fifo")}, []edit{elsewhere}, report.Inconclusive, "--portable"},
		{"no speeds elsewhere", []edit{without("throughput")}, []edit{elsewhere}, report.AsExpected, "no regression in 2"},

		{"check broke", nil, []edit{fifo(report.Held, report.Violated)}, report.Finding, "fifo fails in NEW"},
		{"check broke in one trial", nil, []edit{fifo(report.Held, report.Violated), samples("throughput", 100), stopped}, report.Finding, "1 regression"},
		{"check broke and was excused", nil, []edit{fifo(report.Either, report.Violated)}, report.Finding, "REGRESSED"},
		{"check still broken", []edit{fifo(report.Held, report.Violated)}, []edit{fifo(report.Held, report.Violated)}, report.Finding, "FAILING"},
		{"check mended", []edit{fifo(report.Held, report.Violated)}, nil, report.AsExpected, "improved"},
		{"check unknown", nil, []edit{fifo(report.Held, report.Unknown)}, report.Inconclusive, "fifo is now unknown"},
		{"check left out", nil, []edit{leftOut}, report.Inconclusive, "fifo is left out in NEW: it has no queue"},
		{"check never applied", []edit{leftOut}, []edit{leftOut}, report.AsExpected, "no regression in 2"},
		{"check gone", nil, []edit{without("fifo")}, report.Inconclusive, "fifo is not in NEW"},
		{"check up to chance", []edit{fifo(report.Either, report.Held)}, []edit{fifo(report.Either, report.Violated)}, report.AsExpected, "tolerated"},
		{"control violated", []edit{fifo(report.Violated, report.Violated)}, []edit{fifo(report.Violated, report.Violated)}, report.AsExpected, "Passed"},
		{"control held", []edit{fifo(report.Violated, report.Violated)}, []edit{fifo(report.Violated, report.Held)}, report.Inconclusive, "undecided"},

		{"case gone", []edit{another("cas", report.Held)}, nil, report.Inconclusive, "with lock cas"},
		{"case added", nil, []edit{another("cas", report.Held)}, report.AsExpected, "only NEW"},
		{"broken case added", nil, []edit{another("cas", report.Violated)}, report.Finding, "FAILING"},
		{"nothing in common", nil, []edit{func(f *report.File) { f.Results[0].Params["lock"] = "cas" }}, report.Inconclusive, "no case in common"},
		{"nothing at all", []edit{func(f *report.File) { f.Results = nil }}, []edit{func(f *report.File) { f.Results = nil }}, report.Inconclusive, "no case in common"},
		{"old stopped", []edit{stopped}, nil, report.Inconclusive, "OLD stopped early"},
		{"new unfinished", nil, []edit{unfinished}, report.Inconclusive, "etcd died"},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := compare.Runs(pooled(edited(test.old...)), pooled(edited(test.new...)), tenPercent)
			text := drawComparison(render.Table, c)
			verdict := [...]string{report.AsExpected: "Passed:", report.Inconclusive: "Inconclusive:", report.Finding: "Failed:"}[test.want]
			if c.Outcome() != test.want || !strings.Contains(strings.Join(strings.Fields(text), " "), test.says) || strings.Count(text, verdict) != 1 || !strings.HasPrefix(text, verdict) {
				t.Errorf("got %v, want %v and %q:\n%s", c.Outcome(), test.want, test.says, text)
			}
			if !json.Valid([]byte(drawComparison(render.JSON, c))) {
				t.Error("the JSON is not valid")
			}
		})
	}
}

func drawComparison(format render.Format, c compare.Comparison) string {
	var out strings.Builder
	must.Do(format.WriteComparison(&out, c))
	return out.String()
}

// noisySuite has 20 headlines of six trials, each with a deviation of 15%. The first is scaled.
func noisySuite(random *rand.Rand, factor float64) report.File {
	var f report.File
	for i := range 20 {
		wait := report.Metric{Unit: report.Seconds, Better: report.Lower, Headline: true}
		for range compare.MinTrials {
			wait.Samples = append(wait.Samples, factor*math.Exp(0.15*random.NormFloat64()))
		}
		f.Results = append(f.Results, report.Result{Scenario: fmt.Sprint(i), Metrics: map[string]report.Metric{"wait": wait}})
		factor = 1
	}
	return f
}

func TestChanceSeldomFailsAndRealChangeSeldomPasses(t *testing.T) {
	t.Parallel()
	const pairs = 300
	random := rand.New(rand.NewPCG(3, 4))
	unchanged, doubled := map[report.Outcome]int{}, map[report.Outcome]int{}
	for range pairs {
		old := pooled(noisySuite(random, 1))
		unchanged[compare.Runs(old, pooled(noisySuite(random, 1)), tenPercent).Outcome()]++
		doubled[compare.Runs(old, pooled(noisySuite(random, 2)), tenPercent).Outcome()]++
	}
	t.Logf("unchanged: %v; doubled: %v", unchanged, doubled)
	if unchanged[report.Finding] > pairs/21 || unchanged[report.AsExpected] < pairs*9/10 || doubled[report.Finding] < pairs*95/100 || doubled[report.AsExpected] > 0 {
		t.Error("too many false alarms or false passes")
	}
}

func TestFolderIsPooled(t *testing.T) {
	folder := t.TempDir()
	half := edited(samples("throughput", 70, 71, 69), samples("requests", 5, 5, 5))
	must.Do(report.Save(filepath.Join(folder, "1.json"), half))
	half.Env.Seed++
	must.Do(report.Save(filepath.Join(folder, "2.json"), half))
	must.Do(report.Save(filepath.Join(folder, "notes.txt"), edited(elsewhere)))
	run := must.Get(compare.LoadRun(folder))
	if c := compare.Runs(pooled(baseline()), run, tenPercent); !slices.Equal(c.Rulings(), []compare.Ruling{compare.Same, compare.Regressed, compare.Same}) {
		t.Errorf("got %v", c.Rulings())
	}

	must.Do(report.Save(filepath.Join(folder, "3.json"), edited(elsewhere)))
	_, err := compare.LoadRun(folder)
	reporttest.WantError(t, err, "3.json: it measured etcd 3.7.5 on there")
	_, err = compare.LoadRun(t.TempDir())
	reporttest.WantError(t, err, "no .json file")
}

func TestPoolingKeepsTheWorst(t *testing.T) {
	for want, e := range map[report.Outcome]edit{report.Finding: fifo(report.Held, report.Violated), report.Inconclusive: unfinished} {
		run := pooled(baseline(), edited(e), baseline())
		if got := compare.Runs(pooled(baseline()), run, tenPercent).Outcome(); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	run := pooled(baseline())
	reporttest.WantError(t, run.Add(edited(func(f *report.File) { f.Env.Members = 3 })), "3 members")
	reporttest.WantError(t, run.Add(edited(fsync(0.01, 0))), "fsync 10ms")
}

func TestKnownFailureOfALockIsNoRegressionButANewOneIs(t *testing.T) {
	failing := func(names ...string) compare.Run {
		return pooled(edited(func(f *report.File) {
			for _, name := range names {
				promise, _, _ := strings.Cut(name, report.CauseSeparator)
				failed := report.Check{Expected: report.Held, Observed: report.Violated, Severity: report.Safety}
				f.Results[0].Checks[promise] = failed
				failed.Repeat = "etcdlab check"
				f.Results[0].Checks[name] = failed
			}
		}))
	}
	known := failing("cut-off", "exclusion/late-notice")
	for want, runs := range map[report.Outcome][]compare.Run{
		report.AsExpected: {known},
		report.Finding:    {failing("cut-off", "exclusion/late-notice", "exclusion/fails-open"), failing("cut-off", "pause", "exclusion/late-notice")},
	} {
		for i, run := range runs {
			if got := compare.Runs(known, run, tenPercent).Outcome(); got != want {
				t.Errorf("run %d is %v, want %v", i, got, want)
			}
		}
	}
}
