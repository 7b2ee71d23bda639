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
		{checks: map[string]report.Check{"crash": pass, "give-up": stuck}, want: "cas is not reliable, though none of its failures is one of safety: it failed give-up."},
		{checks: map[string]report.Check{"crash": check(report.Unknown, report.Safety), "give-up": stuck}, want: "cas has no verdict, because not every check could be decided, and it failed give-up."},
		{checks: map[string]report.Check{"notice": unsafe, "notice/stale-read": unsafe, "give-up": stuck}, want: "cas is not safe: it failed stale-read."},
		{checks: map[string]report.Check{"give-up": stuck}, stopped: "interrupted", want: "cas has no verdict, because not every check could be decided, and it failed give-up."},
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

func TestAnswerSaysWhoseEachSubjectIs(t *testing.T) {
	subjects := append(subject.BuiltIn(), subject.Subject{Name: "mine", Flags: []string{"--driver", "./mine"}})
	file := report.File{Sections: []report.Section{{}}}
	for _, name := range []string{"cas", "mutex", "stock", "queue", "mine", "broken"} {
		check := report.Check{Expected: report.Held, Observed: report.Violated, Severity: report.Safety}
		if name == "cas" || name == "queue" {
			check.Observed = report.Held
		}
		file.Results = append(file.Results, report.Result{Params: report.Params{"subject": name}, Checks: map[string]report.Check{"crash": check}, Control: name == "broken"})
	}
	nameOwners(&file, subjects)
	answer(&file, nil)
	if got := file.Sections[0].Answer; got != "mine, and etcd's mutex and stock are not safe. etcdlab's cas and queue passed everything that was tried." {
		t.Errorf("got %q", got)
	}
}
