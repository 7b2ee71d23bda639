package report_test

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/internal/reporttest"
)

// trial is one trial in which everything bears the trial's name.
func trial(name string, observed report.Verdict, wait int64) report.Result {
	histogram := hdrhistogram.New(1, 1e6, 3)
	must.Do(histogram.RecordValue(wait))
	distribution, err := report.NewDistribution(histogram)
	must.Do(err)
	return report.Result{
		Scenario: "locks", Params: report.Params{"lock": "queue"},
		Metrics:       map[string]report.Metric{"wait": {Unit: report.Seconds, Better: report.Lower, Samples: []float64{float64(wait)}}},
		Checks:        map[string]report.Check{"fifo": {Expected: report.Held, Observed: observed, Evidence: name}},
		Facts:         map[string][]string{"first": {name}},
		Distributions: map[string]report.Distribution{"wait": distribution},
		Timelines:     []report.Timeline{{Title: name, Check: "fifo"}, {Title: name}},
		Notes:         []string{name},
	}
}

func TestMergeKeepsEveryTrial(t *testing.T) {
	first := trial("a", report.Held, 10)
	first.LeftOut = map[string]string{"pause": "no token", "order": "no queue"}
	second := trial("b", report.Held, 20)
	second.Checks["order"], second.Unfinished = report.Check{Expected: report.Held, Observed: report.Held}, "etcd died"
	var all report.Result
	must.Do(all.Merge(first))
	must.Do(all.Merge(second))

	histogram, err := all.Distributions["wait"].Histogram()
	must.Do(err)
	got := []any{all.Scenario, all.Metrics["wait"].Samples, all.Facts["first"], all.Notes, histogram.TotalCount(), all.LeftOut, all.Unfinished}
	want := []any{"locks", []float64{10, 20}, []string{"a", "b"}, []string{"a", "b"}, int64(2), map[string]string{"pause": "no token"}, "etcd died"}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if len(first.Metrics["wait"].Samples) != 1 || len(first.Checks) != 1 || len(first.LeftOut) != 2 {
		t.Errorf("the first trial was changed: %v", first)
	}
}

func TestMergeKeepsTheWorstVerdictWithItsEvidence(t *testing.T) {
	for _, test := range []struct {
		verdicts []report.Verdict
		kept     string
	}{
		{[]report.Verdict{report.Held, report.Held}, "a"},
		{[]report.Verdict{report.Held, report.Unknown, report.Held}, "b"},
		{[]report.Verdict{report.Unknown, report.Held, report.Violated}, "c"},
		{[]report.Verdict{report.Held, report.Violated, report.Unknown, report.Violated}, "b"},
	} {
		var all report.Result
		for i, verdict := range test.verdicts {
			must.Do(all.Merge(trial(string(rune('a'+i)), verdict, 1)))
		}
		want := []report.Timeline{{Title: test.kept, Check: "fifo"}, {Title: test.kept}}
		if all.Checks["fifo"].Evidence != test.kept || !reflect.DeepEqual(all.Timelines, want) {
			t.Errorf("%v: got %v and %v, want those of %s", test.verdicts, all.Checks, all.Timelines, test.kept)
		}
	}
}

func TestFailedMergeChangesNothing(t *testing.T) {
	otherUnit, damaged := trial("b", report.Violated, 1), trial("b", report.Violated, 1)
	otherUnit.Metrics["wait"] = report.Metric{Unit: report.Count, Better: report.Lower}
	damaged.Distributions["wait"] = "HISTFAAAAA=="
	for _, more := range []report.Result{otherUnit, damaged} {
		all := trial("a", report.Held, 1)
		reporttest.WantError(t, all.Merge(more), "wait")
		if !reflect.DeepEqual(all, trial("a", report.Held, 1)) {
			t.Errorf("got %v", all)
		}
	}
}

func TestDiffer(t *testing.T) {
	for _, test := range []struct {
		a, b []float64
		want bool
	}{
		{nil, nil, false},
		{[]float64{1, 1}, []float64{9, 9}, false},
		{[]float64{5, 5, 5}, []float64{6, 6, 6}, true},
		{[]float64{100, 100, 100}, []float64{103, 103, 103}, false},
		{[]float64{100, 110, 90}, []float64{200, 180, 210}, true},
		{[]float64{100, 140, 60}, []float64{150, 190, 170}, false},
		{[]float64{10, 12, 14, 16, 18, 20}, []float64{19, 21, 23, 25, 27, 29}, true},
	} {
		if report.Differ(test.a, test.b) != test.want || report.Differ(test.b, test.a) != test.want {
			t.Errorf("%v and %v: want %v", test.a, test.b, test.want)
		}
	}
}

func TestChanceSeldomDiffers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, trials := range []int{3, 4, 6} {
		const pairs = 500
		alarms := 0
		for range pairs {
			samples := slices.Repeat([]float64{100}, 2*trials)
			for i := range samples {
				samples[i] += 20 * random.NormFloat64()
			}
			if report.Differ(samples[:trials], samples[trials:]) {
				alarms++
			}
		}
		if alarms > pairs*6/100 {
			t.Errorf("with %d trials, %d of %d pairs differ by chance", trials, alarms, pairs)
		}
	}
}

func TestSharesAddUpForEachWorker(t *testing.T) {
	var merged report.Result
	for _, longest := range []float64{3, 1} {
		trial := report.Result{Workers: []report.WorkerShare{{Worker: 1, Operations: 5, Elapsed: 1, Waited: 4, Longest: longest}, {Worker: 2, Operations: 1}}}
		if err := merged.Merge(trial); err != nil {
			t.Fatal(err)
		}
	}
	if got := merged.Workers; len(got) != 2 || got[0] != (report.WorkerShare{Worker: 1, Operations: 10, Elapsed: 2, Waited: 8, Longest: 3}) || got[1].Operations != 2 {
		t.Errorf("got %+v", got)
	}
}

func TestFailureOfSafetyIsNotHiddenBehindAMilderOne(t *testing.T) {
	var merged report.Result
	for _, severity := range []report.Severity{report.Liveness, report.Safety, report.Availability} {
		check := report.Check{Expected: report.Held, Observed: report.Violated, Severity: severity}
		if err := merged.Merge(report.Result{Checks: map[string]report.Check{"trap": check}}); err != nil {
			t.Fatal(err)
		}
	}
	if got := merged.Checks["trap"].Severity; got != report.Safety {
		t.Errorf("got %s", got)
	}
}
