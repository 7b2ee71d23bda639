package report

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var (
	steady     = []float64{100, 101, 99, 102, 98, 100}
	tenPercent = Gate{Threshold: 0.1}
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
func baseline() File {
	return File{Env: Env{Etcd: "3.7.5", Members: 1, Machine: "here"}, Results: []Result{{
		Scenario: "locks", Params: Params{"lock": "queue"},
		Metrics: map[string]Metric{
			"throughput": {Unit: PerSecond, Better: Higher, Samples: steady, Headline: true},
			"requests":   {Unit: Count, Better: Lower, Samples: fives, Headline: true, Portable: true},
			"wait_max":   metric(Seconds, steady...),
		},
		Checks: map[string]Check{"fifo": {Expected: Held, Observed: Held}},
	}}}
}

type edit func(*File)

func edited(edits ...edit) File {
	f := baseline()
	for _, e := range edits {
		e(&f)
	}
	return f
}

func samples(name string, values ...float64) edit {
	return func(f *File) {
		m := f.Results[0].Metrics[name]
		m.Samples = values
		f.Results[0].Metrics[name] = m
	}
}

func without(name string) edit {
	return func(f *File) { delete(f.Results[0].Metrics, name); delete(f.Results[0].Checks, name) }
}

func fifo(expected, observed Verdict) edit {
	return func(f *File) { f.Results[0].Checks["fifo"] = Check{Expected: expected, Observed: observed} }
}

func another(lock string, observed Verdict) edit {
	return func(f *File) {
		result := edited(fifo(Held, observed)).Results[0]
		result.Params["lock"] = lock
		f.Results = append(f.Results, result)
	}
}

func elsewhere(f *File)  { f.Env.Machine = "there" }
func stopped(f *File)    { f.Stopped = "interrupted" }
func unfinished(f *File) { f.Results[0].Unfinished = "etcd died" }

func slack(f *File) {
	m := f.Results[0].Metrics["throughput"]
	m.Slack = 40
	f.Results[0].Metrics["throughput"] = m
}

func noHeadlines(f *File) {
	for name, m := range f.Results[0].Metrics {
		m.Headline = false
		f.Results[0].Metrics[name] = m
	}
}

func pooled(t testing.TB, files ...File) Run {
	var run Run
	for _, f := range files {
		must(t, run.Add(f))
	}
	return run
}

func TestPortableGateIgnoresSpeedButNotRequests(t *testing.T) {
	gate := Gate{Threshold: 0.1, Portable: true}
	for metric, want := range map[string]Outcome{"throughput": AsExpected, "requests": Finding} {
		worse := map[string][]float64{"throughput": times(0.5, steady), "requests": times(2, fives)}[metric]
		if got := Compare(pooled(t, baseline()), pooled(t, edited(samples(metric, worse...))), gate).Outcome(); got != want {
			t.Errorf("worse %s: got %v, want %v", metric, got, want)
		}
	}
}

func TestCollapseFailsAtAnyThreshold(t *testing.T) {
	for _, threshold := range []float64{0.5, 1, 5} {
		c := Compare(pooled(t, baseline()), pooled(t, edited(samples("throughput", times(0.01, steady)...))), Gate{Threshold: threshold})
		if c.Outcome() != Finding {
			t.Errorf("at %v: got %v", threshold, c.Outcome().word())
		}
	}
}

func TestCompare(t *testing.T) {
	slower := samples("throughput", times(0.7, steady)...)
	zeros := samples("requests", times(0, fives)...)
	laidOut := func(f *File) { f.Sections = []Section{{Scenario: "locks"}} }
	for _, test := range []struct {
		name     string
		old, new []edit
		want     Outcome
		says     string
	}{
		{"unchanged", nil, nil, AsExpected, "no regression in 3"},
		{"slower", nil, []edit{slower}, Finding, "100/s to 70.0/s: -30.0%"},
		{"faster", []edit{slower}, nil, AsExpected, "improved"},
		{"slower within the threshold", nil, []edit{samples("throughput", times(0.92, steady)...)}, AsExpected, "-8.0%"},
		{"exactly at the threshold", nil, []edit{samples("requests", times(1.1, fives)...)}, AsExpected, "+10.0%"},
		{"one more request, never varying", nil, []edit{samples("requests", times(1.2, fives)...)}, Finding, "5 to 6"},
		{"zero stays zero", []edit{zeros}, []edit{zeros}, AsExpected, "Passed"},
		{"away from zero", []edit{zeros}, nil, Finding, "from 0"},
		{"noisy", nil, []edit{samples("throughput", 60, 70, 80, 85, 120, 130)}, AsExpected, "within noise"},
		{"halved, behind one stall", []edit{samples("throughput", 100, 101, 99, 102, 98, 30)}, []edit{samples("throughput", times(0.5, steady)...)}, Inconclusive, "--trials 12"},
		{"within the slack", []edit{slack}, []edit{slack, slower}, AsExpected, "-30.0%"},
		{"past the slack", []edit{slack}, []edit{slack, samples("throughput", times(0.5, steady)...)}, Finding, "-50.0%"},
		{"slack given afterwards", nil, []edit{slack, slower}, Finding, "-30.0%"},
		{"not a headline", nil, []edit{samples("wait_max", times(2, steady)...)}, AsExpected, "worse"},
		{"no longer a headline", nil, []edit{noHeadlines, laidOut, slower}, Finding, "REGRESSED"},
		{"required fields only", []edit{noHeadlines}, []edit{noHeadlines, samples("wait_max", times(2, steady)...)}, Finding, "wait_max"},
		{"nothing gates", []edit{noHeadlines, laidOut, without("fifo")}, []edit{noHeadlines, laidOut, without("fifo")}, Inconclusive, "no headline"},
		{"five trials", nil, []edit{samples("throughput", steady[:5]...)}, Inconclusive, "--trials 6"},
		{"no trials", []edit{samples("throughput")}, nil, Inconclusive, "--trials 6"},
		{"metric gone", nil, []edit{without("requests")}, Inconclusive, "requests is not in NEW"},
		{"metric added", []edit{without("requests")}, nil, AsExpected, "added"},
		{"unit changed", nil, []edit{func(f *File) { f.Results[0].Metrics["requests"] = metric(Seconds, fives...) }}, Inconclusive, "same unit"},

		{"slower elsewhere", nil, []edit{elsewhere, slower}, AsExpected, "different machines"},
		{"slower on another cluster", nil, []edit{func(f *File) { f.Env.Cluster = "1f" }, slower}, AsExpected, "different machines"},
		{"slower with TLS", nil, []edit{func(f *File) { f.Env.TLS = true }, slower}, AsExpected, "differ in TLS or auth"},
		{"slower with a password", nil, []edit{func(f *File) { f.Env.Auth = "password" }, slower}, AsExpected, "with password auth"},
		{"slower on three members", nil, []edit{func(f *File) { f.Env.Members = 3 }, slower}, AsExpected, "number of members"},
		{"slower on another etcd", nil, []edit{func(f *File) { f.Env.Etcd = "3.8.0" }, slower}, Finding, "3.8.0"},
		{"more requests elsewhere", nil, []edit{elsewhere, samples("requests", times(1.2, fives)...)}, Finding, "5 to 6"},
		{"only speeds elsewhere", []edit{without("requests"), without("fifo")}, []edit{elsewhere}, Inconclusive, "carries across"},

		{"check broke", nil, []edit{fifo(Held, Violated)}, Finding, "fifo is now violated"},
		{"check broke in one trial", nil, []edit{fifo(Held, Violated), samples("throughput", 100), stopped}, Finding, "1 regression"},
		{"check broke and was excused", nil, []edit{fifo(Either, Violated)}, Finding, "REGRESSED"},
		{"check still broken", []edit{fifo(Held, Violated)}, []edit{fifo(Held, Violated)}, Finding, "FAILING"},
		{"check mended", []edit{fifo(Held, Violated)}, nil, AsExpected, "improved"},
		{"check unknown", nil, []edit{fifo(Held, Unknown)}, Inconclusive, "fifo is now unknown"},
		{"check gone", nil, []edit{without("fifo")}, Inconclusive, "fifo is not in NEW"},
		{"check up to chance", []edit{fifo(Either, Held)}, []edit{fifo(Either, Violated)}, AsExpected, "tolerated"},
		{"control violated", []edit{fifo(Violated, Violated)}, []edit{fifo(Violated, Violated)}, AsExpected, "Passed"},
		{"control held", []edit{fifo(Violated, Violated)}, []edit{fifo(Violated, Held)}, Inconclusive, "undecided"},

		{"case gone", []edit{another("cas", Held)}, nil, Inconclusive, "with --lock cas"},
		{"case added", nil, []edit{another("cas", Held)}, AsExpected, "only NEW"},
		{"broken case added", nil, []edit{another("cas", Violated)}, Finding, "FAILING"},
		{"nothing in common", nil, []edit{func(f *File) { f.Results[0].Params["lock"] = "cas" }}, Inconclusive, "no case in common"},
		{"nothing at all", []edit{func(f *File) { f.Results = nil }}, []edit{func(f *File) { f.Results = nil }}, Inconclusive, "no case in common"},
		{"old stopped", []edit{stopped}, nil, Inconclusive, "OLD stopped early"},
		{"new unfinished", nil, []edit{unfinished}, Inconclusive, "etcd died"},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := Compare(pooled(t, edited(test.old...)), pooled(t, edited(test.new...)), tenPercent)
			text := drawComparison(t, FormatTable, c)
			closing := [...]string{AsExpected: "\nPassed:", Inconclusive: "\nInconclusive:", Finding: "\nFailed:"}[test.want]
			if c.Outcome() != test.want || !strings.Contains(text, test.says) || !strings.Contains(text, closing) {
				t.Errorf("got %s, want %s and %q:\n%s", c.Outcome().word(), test.want.word(), test.says, text)
			}
			if !json.Valid([]byte(drawComparison(t, FormatJSON, c))) {
				t.Error("the JSON is not valid")
			}
		})
	}
}

func drawComparison(t testing.TB, format Format, c Comparison) string {
	var out strings.Builder
	must(t, format.WriteComparison(&out, c))
	return out.String()
}

func sampleComparison(t testing.TB) Comparison {
	return Compare(
		pooled(t, edited(another("cas", Held), another("mutex", Held))),
		pooled(t, edited(samples("requests", times(1.2, fives)...), another("cas", Violated))), tenPercent)
}

func TestComparisonLayout(t *testing.T) {
	golden(t, "comparison.txt", drawComparison(t, FormatTable, sampleComparison(t)))
	golden(t, "comparison.md", drawComparison(t, FormatMarkdown, sampleComparison(t)))
}

// noisySuite has 20 headlines of six trials, each with a deviation of 15%. The first is scaled.
func noisySuite(random *rand.Rand, factor float64) File {
	var f File
	for i := range 20 {
		wait := Metric{Unit: Seconds, Better: Lower, Headline: true}
		for range minTrials {
			wait.Samples = append(wait.Samples, factor*math.Exp(0.15*random.NormFloat64()))
		}
		f.Results = append(f.Results, Result{Scenario: fmt.Sprint(i), Metrics: map[string]Metric{"wait": wait}})
		factor = 1
	}
	return f
}

func TestChanceSeldomFailsAndRealChangeSeldomPasses(t *testing.T) {
	t.Parallel()
	const pairs = 300
	random := rand.New(rand.NewPCG(3, 4))
	unchanged, doubled := map[Outcome]int{}, map[Outcome]int{}
	for range pairs {
		old := pooled(t, noisySuite(random, 1))
		unchanged[Compare(old, pooled(t, noisySuite(random, 1)), tenPercent).Outcome()]++
		doubled[Compare(old, pooled(t, noisySuite(random, 2)), tenPercent).Outcome()]++
	}
	t.Logf("unchanged: %v; doubled: %v", unchanged, doubled)
	if unchanged[Finding] > pairs/21 || unchanged[AsExpected] < pairs*9/10 || doubled[Finding] < pairs*95/100 || doubled[AsExpected] > 0 {
		t.Error("too many false alarms or false passes")
	}
}

func TestFolderIsPooled(t *testing.T) {
	folder := t.TempDir()
	half := edited(samples("throughput", 70, 71, 69), samples("requests", 5, 5, 5))
	must(t, Save(filepath.Join(folder, "1.json"), half))
	must(t, Save(filepath.Join(folder, "2.json"), half))
	must(t, Save(filepath.Join(folder, "notes.txt"), edited(elsewhere)))
	run, err := LoadRun(folder)
	must(t, err)
	if c := Compare(pooled(t, baseline()), run, tenPercent); !slices.Equal(c.rulings(), []Ruling{Same, Regressed, Same}) {
		t.Errorf("got %v", c.rulings())
	}

	must(t, Save(filepath.Join(folder, "3.json"), edited(elsewhere)))
	_, err = LoadRun(folder)
	wantError(t, err, "3.json: it measured etcd 3.7.5 on there")
	_, err = LoadRun(t.TempDir())
	wantError(t, err, "no .json file")
}

func TestPoolingKeepsTheWorst(t *testing.T) {
	for want, e := range map[Outcome]edit{Finding: fifo(Held, Violated), Inconclusive: unfinished} {
		run := pooled(t, baseline(), edited(e), baseline())
		if got := Compare(pooled(t, baseline()), run, tenPercent).Outcome(); got != want {
			t.Errorf("got %s, want %s", got.word(), want.word())
		}
	}
	run := pooled(t, baseline())
	wantError(t, run.Add(edited(func(f *File) { f.Env.Members = 3 })), "3 members")
}
