package compare_test

import (
	"testing"

	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/compare"
)

func TestBaselineSurvivesARenamedElectionAndADroppedDefault(t *testing.T) {
	runOf := func(election string, locks ...string) (run compare.Run) {
		passed := map[string]report.Check{"safe": {Expected: report.Held, Observed: report.Held}}
		results := []report.Result{{Scenario: "failover", Params: report.Params{"election": election}, Checks: passed}}
		for _, lock := range locks {
			results = append(results,
				report.Result{Scenario: "locks", Params: report.Params{"lock": lock}, Checks: passed},
				report.Result{Scenario: "check", Params: report.Params{"subject": lock}, Checks: passed})
		}
		must.Do(run.Add(report.File{Results: results}))
		return run
	}
	old := runOf("etcdlab", "queue", "handoff")
	if c := compare.Runs(old, runOf("election", "queue"), compare.Gate{}); c.Outcome() != report.AsExpected || len(c.Cases) != 3 {
		t.Errorf("got %+v", c.Cases)
	}
	if c := compare.Runs(old, runOf("election", "handoff"), compare.Gate{}); c.Outcome() == report.AsExpected {
		t.Error("a run without queue passed")
	}
}

func TestDriverMatchesABuiltInSubjectsNameOnlyInAnEarlierRelease(t *testing.T) {
	runOf := func(subject string, apart bool) (run compare.Run) {
		must.Do(run.Add(report.File{Env: report.Env{DriversApart: apart}, Results: []report.Result{{
			Scenario: "check", Params: report.Params{"subject": subject},
			Checks: map[string]report.Check{"safe": {Expected: report.Held, Observed: report.Held}},
		}}}))
		return run
	}
	for apart, cases := range map[bool]int{false: 1, true: 2} {
		c := compare.Runs(runOf("mutex", apart), runOf("mutex-driver", true), compare.Gate{})
		if len(c.Cases) != cases || (c.Outcome() == report.AsExpected) == apart {
			t.Errorf("a baseline with drivers apart (%v) gave %+v", apart, c.Cases)
		}
	}
}
