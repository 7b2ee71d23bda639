package compare_test

import (
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/compare"
	"github.com/etcdlab/etcdlab/report/internal/reporttest"
)

func wait(percentile float64, milliseconds ...float64) edit {
	return func(f *report.File) {
		m := reporttest.Metric(report.Seconds, times(0.001, milliseconds)...)
		m.Percentile = percentile
		f.Results[0].Metrics["wait"] = m
	}
}

func TestWaitsGate(t *testing.T) {
	// These two are real trials of a free lock on an idle machine.
	short, shortTail := []float64{0.38, 0.39, 0.39, 0.41, 0.43, 0.47}, []float64{0.6, 1.06, 1.39, 1.47, 1.53, 1.78}
	stalled := []float64{100, 101, 99, 102, 98, 5000}
	for _, test := range []struct {
		name       string
		percentile float64
		old, new   []float64
		want       report.Outcome
	}{
		{"median a fifth longer", 50, steady, times(1.2, steady), report.Finding},
		{"short median a third longer", 50, short, times(1.35, short), report.AsExpected},
		{"short median doubled", 50, short, times(2, short), report.Finding},
		{"median doubled, behind one stall", 50, stalled, times(2, steady), report.Finding},
		{"median halved", 50, steady, times(0.5, steady), report.AsExpected},
		{"tail a third longer", 99, steady, times(1.35, steady), report.AsExpected},
		{"tail doubled", 99, steady, times(2, steady), report.Finding},
		{"short tail tripled", 99, shortTail, times(3, shortTail), report.AsExpected},
		{"short tail ten times longer", 99, times(0.1, shortTail), shortTail, report.Finding},
		{"tail ten times longer, behind one stall", 99, stalled, times(10, stalled), report.Finding},
		{"tail ten times longer in three trials", 99, steady[:3], times(10, steady[:3]), report.Finding},
		{"tail ten times longer in one trial", 99, steady[:1], times(10, steady[:1]), report.Inconclusive},
		{"tail with one stall", 99, steady, stalled, report.AsExpected},
	} {
		// The other metrics of a large suite make the level of significance as strict as it gets.
		suite := noisySuite(rand.New(rand.NewPCG(1, 2)), 1)
		suite.Env = baseline().Env
		c := compare.Runs(pooled(suite, edited(wait(test.percentile, test.old...))), pooled(suite, edited(wait(test.percentile, test.new...))), tenPercent)
		if c.Outcome() != test.want {
			t.Errorf("%s: got %v, want %v", test.name, c.Outcome(), test.want)
		}
	}
}

func TestWaitsOfTheFirstReleaseGate(t *testing.T) {
	for name, wait := range map[string]string{"locks": "wait", "kv": "latency", "watch": "delivery"} {
		path := "../testdata/schema1-" + name + ".json"
		original := must.Get(compare.LoadRun(path))
		for _, test := range []struct {
			metric string
			factor float64
			want   report.Outcome
		}{
			{wait + "_p50", 1, report.AsExpected},
			{wait + "_p50", 2, report.Finding},
			{wait + "_p99", 10, report.Finding},
			{wait + "_max", 10, report.AsExpected},
		} {
			// The first release did not mark its waits, and today's does.
			for _, marked := range []bool{false, true} {
				f := must.Get(report.Load(path))
				m := f.Results[0].Metrics[test.metric]
				m.Samples = times(test.factor, m.Samples)
				if !marked {
					m.Percentile = 0
				}
				f.Results[0].Metrics[test.metric] = m
				changed := filepath.Join(t.TempDir(), "new.json")
				must.Do(report.Save(changed, f))
				run := must.Get(compare.LoadRun(changed))
				if got := compare.Runs(original, run, tenPercent).Outcome(); got != test.want {
					t.Errorf("%s, %s times %v, marked %v: got %v, want %v", name, test.metric, test.factor, marked, got, test.want)
				}
			}
		}
	}
}
