package compare_test

import (
	"strings"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/compare"
)

func TestSlowdownNamesDriftUnlessTheSidesTookTurns(t *testing.T) {
	startedAt := func(f report.File, minutes ...int64) (run compare.Run) {
		for _, minute := range minutes {
			f.Env.Started = time.Unix(60*minute, 0)
			if err := run.Add(f); err != nil {
				t.Fatal(err)
			}
		}
		return run
	}
	slower, costlier := edited(samples("throughput", times(0.8, steady)...)), edited(samples("requests", times(2, fives)...))
	for name, c := range map[string]struct {
		after compare.Run
		noted bool
	}{
		"later":         {startedAt(slower, 5, 6), true},
		"earlier":       {startedAt(slower, 1), true},
		"in turns":      {startedAt(slower, 3, 5), false},
		"more requests": {startedAt(costlier, 5, 6), false},
	} {
		got := compare.Runs(startedAt(baseline(), 2, 4), c.after, tenPercent)
		if strings.Contains(strings.Join(got.Notes, " "), "drifted") != c.noted || got.Outcome() != report.Finding {
			t.Errorf("%s: got outcome %v with the notes %q", name, got.Outcome(), got.Notes)
		}
	}
}
