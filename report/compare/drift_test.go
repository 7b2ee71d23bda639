package compare_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/compare"
	"github.com/etcdlab/etcdlab/report/render"
)

// timed gives the throughput and the median wait of a workload whose operations each take so many
// milliseconds, of which work follow the reference's round.
func timed(operation, work, round float64) edit {
	return func(f *report.File) {
		samples("throughput", times(10/operation, steady)...)(f)
		wait(50, times(operation/5, steady)...)(f)
		for _, name := range []string{"throughput", "wait"} {
			m := f.Results[0].Metrics[name]
			m.References = slices.Repeat([]report.Reference{{Round: round / 1000, Share: work / operation}}, len(steady))
			f.Results[0].Metrics[name] = m
		}
	}
}

// unsteady has the reference vary from trial to trial.
func unsteady(e edit) edit {
	return func(f *report.File) {
		e(f)
		for _, name := range []string{"throughput", "wait"} {
			f.Results[0].Metrics[name].References[0].Round *= 1.2
			f.Results[0].Metrics[name].References[1].Round /= 2
		}
	}
}

func TestDriftIsToldFromARegression(t *testing.T) {
	quiet, busy := timed(6, 1, 0.5), timed(9, 4, 2)
	for _, test := range []struct {
		name     string
		old, new edit
		want     report.Outcome
		says     string
	}{
		{"the machine got busy", quiet, busy, report.AsExpected, "2 figures moved with the speed of the machine"},
		{"the machine got quiet", busy, quiet, report.AsExpected, "2 figures moved with the speed of the machine"},
		{"a workload that never waits, on a busy machine", timed(1, 1, 0.5), timed(3, 3, 1.5), report.AsExpected, "drift"},
		{"slower on a steady machine", quiet, timed(7.5, 1, 0.5), report.Finding, "-20.0% REGRESSED"},
		{"slower, and the machine got busier", quiet, timed(8.5, 2, 1), report.Finding, "-29.4%, or -20.0% without the machine's drift"},
		{"slower, and the machine got quieter", timed(7, 2, 1), timed(7.5, 1, 0.5), report.Finding, "-6.7%, or -20.0% without"},
		{"a busy machine does not excuse time on timers", timed(25, 1, 0.5), timed(35, 4, 2), report.Finding, "REGRESSED"},
		{"slower by less than the correction may be off", quiet, timed(10.5, 4, 2), report.Inconclusive, "suspect"},
		{"slower on an unsteady machine", timed(6, 6, 0.5), unsteady(timed(7.5, 7.5, 0.5)), report.Inconclusive, "suspect"},
		{"paced by a timer, and the machine got quiet", timed(5, 3, 1.5), timed(5, 1, 0.5), report.Inconclusive, "suspect"},
	} {
		c := compare.Runs(pooled(edited(test.old)), pooled(edited(test.new)), tenPercent)
		text := strings.Join(strings.Fields(drawComparison(render.Table, c)), " ")
		if c.Outcome() != test.want || !strings.Contains(text, test.says) {
			t.Errorf("%s: got %v, want %v and %q:\n%s", test.name, c.Outcome(), test.want, test.says, text)
		}
	}
}

func TestShortWaitFailsOnlyOnASteadyMachine(t *testing.T) {
	waits := func(milliseconds, slowestRound float64) compare.Run {
		f := edited(timed(10, 0, 0.5))
		m := f.Results[0].Metrics["wait"]
		m.Samples, m.References[0].Round = times(milliseconds/100_000, steady), slowestRound/1000
		f.Results[0].Metrics["wait"] = m
		return pooled(f)
	}
	for slowestRound, want := range map[float64]report.Outcome{0.6: report.Finding, 2: report.Inconclusive} {
		if got := compare.Runs(waits(0.5, slowestRound), waits(1, 0.5), tenPercent).Outcome(); got != want {
			t.Errorf("with a round of %v ms: got %v, want %v", slowestRound, got, want)
		}
	}
}

func TestPooledFilesKeepTheirReferences(t *testing.T) {
	quiet := pooled(edited(timed(6, 1, 0.5)))
	c := compare.Runs(quiet, pooled(edited(timed(9, 4, 2)), edited(timed(8, 3, 1.5))), tenPercent)
	if !slices.Contains(c.Rulings(), compare.Drift) || c.Outcome() != report.AsExpected {
		t.Errorf("got %v", c.Rulings())
	}
	// References that cover only some of the samples cannot be matched to them.
	c = compare.Runs(quiet, pooled(baseline(), edited(timed(9, 4, 2))), tenPercent)
	if throughput := c.Cases[0].Metrics[1]; throughput.Name != "throughput" || throughput.Corrected != nil {
		t.Errorf("got %+v", throughput)
	}
}

func TestSlowdownWithoutAReferenceIsNoAccusation(t *testing.T) {
	startedAt := func(f report.File, minutes ...int64) compare.Run {
		var files []report.File
		for _, minute := range minutes {
			f.Env.Started = time.Unix(60*minute, 0)
			files = append(files, f)
		}
		return pooled(files...)
	}
	slower := edited(samples("throughput", times(0.8, steady)...))
	for name, test := range map[string]struct {
		after compare.Run
		want  report.Outcome
	}{
		"later":                {startedAt(slower, 5, 6), report.Inconclusive},
		"earlier":              {startedAt(slower, 1), report.Inconclusive},
		"only NEW has one":     {startedAt(edited(timed(12.5, 1, 0.5)), 5), report.Inconclusive},
		"in turns":             {startedAt(slower, 3, 5), report.Finding},
		"too slow to be drift": {startedAt(edited(samples("throughput", times(0.1, steady)...)), 5), report.Finding},
		"more requests":        {startedAt(edited(samples("requests", times(2, fives)...)), 5), report.Finding},
		"no slower":            {startedAt(edited(timed(10, 1, 0.5)), 5), report.AsExpected},
	} {
		c := compare.Runs(startedAt(baseline(), 2, 4), test.after, tenPercent)
		text := drawComparison(render.Table, c)
		if c.Outcome() != test.want || strings.Contains(text, "maybe drift") != (test.want == report.Inconclusive) {
			t.Errorf("%s: got %v, want %v:\n%s", name, c.Outcome(), test.want, text)
		}
	}
}
