package report

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// trial is one trial in which everything bears the trial's name.
func trial(t *testing.T, name string, observed Verdict, wait int64) Result {
	histogram := hdrhistogram.New(1, 1e6, 3)
	must(t, histogram.RecordValue(wait))
	distribution, err := NewDistribution(histogram)
	must(t, err)
	return Result{
		Scenario: "locks", Params: Params{"lock": "queue"},
		Metrics:       map[string]Metric{"wait": {Unit: Seconds, Better: Lower, Samples: []float64{float64(wait)}}},
		Checks:        map[string]Check{"fifo": {Expected: Held, Observed: observed, Evidence: name}},
		Facts:         map[string][]string{"first": {name}},
		Distributions: map[string]Distribution{"wait": distribution},
		Timelines:     []Timeline{{Title: name, Check: "fifo"}, {Title: name}},
		Notes:         []string{name},
	}
}

func TestMergeKeepsEveryTrial(t *testing.T) {
	first := trial(t, "a", Held, 10)
	first.LeftOut = map[string]string{"pause": "no token", "order": "no queue"}
	second := trial(t, "b", Held, 20)
	second.Checks["order"], second.Unfinished = Check{Expected: Held, Observed: Held}, "etcd died"
	var all Result
	must(t, all.Merge(first))
	must(t, all.Merge(second))

	histogram, err := all.Distributions["wait"].Histogram()
	must(t, err)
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
		verdicts []Verdict
		kept     string
	}{
		{[]Verdict{Held, Held}, "a"},
		{[]Verdict{Held, Unknown, Held}, "b"},
		{[]Verdict{Unknown, Held, Violated}, "c"},
		{[]Verdict{Held, Violated, Unknown, Violated}, "b"},
	} {
		var all Result
		for i, verdict := range test.verdicts {
			must(t, all.Merge(trial(t, string(rune('a'+i)), verdict, 1)))
		}
		want := []Timeline{{Title: test.kept, Check: "fifo"}, {Title: test.kept}}
		if all.Checks["fifo"].Evidence != test.kept || !reflect.DeepEqual(all.Timelines, want) {
			t.Errorf("%v: got %v and %v, want those of %s", test.verdicts, all.Checks, all.Timelines, test.kept)
		}
	}
}

func TestFailedMergeChangesNothing(t *testing.T) {
	otherUnit, damaged := trial(t, "b", Violated, 1), trial(t, "b", Violated, 1)
	otherUnit.Metrics["wait"] = Metric{Unit: Count, Better: Lower}
	damaged.Distributions["wait"] = "HISTFAAAAA=="
	for _, more := range []Result{otherUnit, damaged} {
		all := trial(t, "a", Held, 1)
		wantError(t, all.Merge(more), "wait")
		if !reflect.DeepEqual(all, trial(t, "a", Held, 1)) {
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
		if Differ(test.a, test.b) != test.want || Differ(test.b, test.a) != test.want {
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
			if Differ(samples[:trials], samples[trials:]) {
				alarms++
			}
		}
		if alarms > pairs*6/100 {
			t.Errorf("with %d trials, %d of %d pairs differ by chance", trials, alarms, pairs)
		}
	}
}
