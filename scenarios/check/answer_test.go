package check

import (
	"testing"

	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/scenarios/check/trap"
)

func TestAnswerVouchesOnlyForWhatWasJudged(t *testing.T) {
	check := func(observed report.Verdict, severity report.Severity) report.Check {
		return report.Check{Expected: report.Held, Observed: observed, Severity: severity}
	}
	pass, stuck := check(report.Held, report.Safety), check(report.Violated, report.Liveness)
	unsafe := check(report.Violated, report.Safety)
	for _, test := range []struct {
		traps   []string
		checks  map[string]report.Check
		stopped string
		want    string
	}{
		{checks: map[string]report.Check{"crash": pass}, want: "cas passed everything that was tried."},
		{checks: map[string]report.Check{"crash": pass, "give-up": stuck}, want: "cas (give-up) failed only for liveness or availability."},
		{checks: map[string]report.Check{"crash": check(report.Unknown, report.Safety), "give-up": stuck}, want: "cas (give-up) could not be judged in full."},
		{checks: map[string]report.Check{"notice": unsafe, "notice/stale-read": unsafe, "give-up": stuck}, want: "cas (stale-read) is not safe."},
		{checks: map[string]report.Check{"give-up": stuck}, stopped: "interrupted", want: "cas (give-up) could not be judged in full."},
		{
			traps: []string{"contend", "long-hold", "crash", "pause"}, checks: map[string]report.Check{"crash": pass},
			want: "cas passed everything that was tried. That does not show safety, since --traps skipped cut-off, stale-release and shared-session.",
		},
	} {
		file := report.File{
			Sections: []report.Section{{}}, Stopped: test.stopped,
			Results: []report.Result{{Params: report.Params{"subject": "cas"}, Checks: test.checks}},
		}
		answer(&file, trap.Matrix{Subjects: []subject.Subject{subject.BuiltIn().Named("cas")}, Traps: test.traps}.SkippedForSafety())
		if got := file.Sections[0].Answer; got != test.want {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}
