package check

import (
	"testing"

	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

func TestAnswerVouchesOnlyForWhatWasJudged(t *testing.T) {
	check := func(observed report.Verdict, severity report.Severity) report.Check {
		return report.Check{Expected: report.Held, Observed: observed, Severity: severity}
	}
	pass, stuck := check(report.Held, report.Safety), check(report.Violated, report.Liveness)
	for _, test := range []struct {
		traps   []string
		checks  map[string]report.Check
		stopped string
		want    string
	}{
		{checks: map[string]report.Check{"crash": pass}, want: "Passed every trap that was run: cas."},
		{checks: map[string]report.Check{"crash": pass, "give-up": stuck}, want: "Failed only traps for liveness or availability: cas (give-up)."},
		{checks: map[string]report.Check{"crash": check(report.Unknown, report.Safety), "give-up": stuck}, want: "Not judged in full: cas (which failed give-up)."},
		{checks: map[string]report.Check{"give-up": stuck}, stopped: "interrupted", want: "Not judged in full: cas (which failed give-up)."},
		{
			traps: []string{"contend", "long-hold", "crash", "pause"}, checks: map[string]report.Check{"crash": pass},
			want: "Passed every trap that was run: cas. That does not show safety, since --traps skipped cut-off, stale-release and shared-session.",
		},
	} {
		file := report.File{
			Sections: []report.Section{{}}, Stopped: test.stopped,
			Results: []report.Result{{Params: report.Params{"subject": "cas"}, Checks: test.checks}},
		}
		Matrix{Subjects: []subject.Subject{subject.BuiltIn().Named("cas")}, Traps: test.traps}.interpret(&file)
		if got := file.Sections[0].Answer; got != test.want {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}
