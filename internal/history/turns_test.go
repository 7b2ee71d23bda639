package history

import (
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/report"
)

func TestTurnsAreJudgedByRevisions(t *testing.T) {
	turn := func(worker int, token, asked, entered, left int64) Turn {
		return Turn{Entry: Entry{Token: token, Joined: asked}, Worker: worker, Asked: asked, Entered: entered, Left: left}
	}
	reader := func(turn Turn) Turn { turn.Shared = true; return turn }
	for name, test := range map[string]struct {
		turns           []Turn
		exclusion, fifo report.Verdict
	}{
		"one after another":       {[]Turn{turn(2, 2, 2, 5, 6), turn(1, 1, 1, 3, 4)}, report.Held, report.Held},
		"overlap, with tokens":    {[]Turn{turn(1, 1, 1, 3, 5), turn(2, 2, 2, 4, 6)}, report.Violated, report.Held},
		"overlap, without tokens": {[]Turn{turn(1, 0, 1, 3, 6), turn(2, 0, 2, 4, 5)}, report.Violated, report.Held},
		"stale token":             {[]Turn{turn(1, 2, 1, 3, 4), turn(2, 1, 2, 5, 6)}, report.Violated, report.Held},
		"overtaken":               {[]Turn{turn(1, 1, 2, 3, 4), turn(2, 2, 1, 5, 6)}, report.Held, report.Violated},
		"they never met":          {[]Turn{turn(1, 1, 1, 2, 3), turn(2, 2, 4, 5, 6)}, report.Unknown, report.Unknown},
		"only one's own threads":  {[]Turn{turn(1, 1, 1, 3, 4), turn(1, 2, 2, 5, 6), turn(2, 3, 7, 8, 9)}, report.Unknown, report.Unknown},
		"readers share":           {[]Turn{reader(turn(1, 1, 1, 3, 5)), reader(turn(2, 2, 2, 4, 6))}, report.Held, report.Held},
		"writer beside a reader":  {[]Turn{reader(turn(1, 1, 1, 3, 5)), turn(2, 2, 2, 4, 6)}, report.Violated, report.Held},
	} {
		if got := JudgeTurns(test.turns, 2, test.turns[0].Token != 0); got.MutualExclusion.Verdict != test.exclusion || got.FIFO.Verdict != test.fifo {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestHoldsThatCannotFitAreAViolationAndOthersNoPass(t *testing.T) {
	for names, want := range map[int]report.Verdict{1: report.Violated, 2: report.Unknown} {
		if got := HoldsFit(2*time.Second, names, time.Second); got.Verdict != want {
			t.Errorf("%d names: got %+v", names, got)
		}
	}
}
