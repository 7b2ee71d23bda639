package search

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/subject/subjecttest"
	"github.com/etcdlab/etcdlab/report"
)

func TestMain(m *testing.M) { subjecttest.Main(m) }

func perform(t *testing.T, name string, settings Settings) report.Result {
	settings.TTL = max(settings.TTL, 2*time.Second)
	plan := must.Get(Plan([]subject.Subject{subjecttest.Catalogue().Named(name)}, settings, runner.Setup{}))
	return runnertest.RunStudy(t, labtest.Shared(), runner.Study{Plans: []runner.Plan{plan}}).Results[0]
}

func TestScheduleIsReadAsItWasWritten(t *testing.T) {
	for _, text := range []string{"contended", "holder:A.hold.renew=stall,B.release.txn-delete=delay+compact"} {
		if got := must.Get(Parse(text)).String(); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
	for _, text := range []string{"", "holder:A.hold=stall", "holder:C.hold.renew=stall", "holder:A.hold.renew=explode", "holder:" + strings.Repeat("A.hold.renew=lose,", 101)} {
		if _, err := Parse(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestReplayFailsAFlawedLockAndPassesASoundOne(t *testing.T) {
	t.Parallel()
	schedule := must.Get(Parse("holder:A.hold.begins=delete"))
	t.Run("sound", func(t *testing.T) {
		t.Parallel()
		if result := perform(t, "queue", Settings{Replay: &schedule, TTL: 4 * time.Second}); result.Outcome() != report.AsExpected {
			t.Errorf("got %+v", result.Checks)
		}
	})
	t.Run("flawed", func(t *testing.T) {
		t.Parallel()
		check := perform(t, "trusting", Settings{Replay: &schedule}).Checks["notice/unwatched-key"]
		told := slices.ContainsFunc(check.Story, func(line string) bool { return strings.Contains(line, "A has its key deleted") })
		if check.Outcome() != report.Finding || !told || !strings.HasSuffix(check.Repeat, "--replay "+schedule.String()) {
			t.Errorf("got %+v", check)
		}
	})
}

func TestScheduleThatDoesNotLandIsNoPass(t *testing.T) {
	t.Parallel()
	schedule := must.Get(Parse("again:A.hold.snapshot=lose"))
	if result := perform(t, "queue", Settings{Replay: &schedule, TTL: 4 * time.Second}); result.Outcome() != report.Inconclusive {
		t.Errorf("got %+v", result.Checks)
	}
}

func TestSearchThatRunsOutOfTimeIsNoPass(t *testing.T) {
	t.Parallel()
	result := perform(t, "queue", Settings{Budget: time.Millisecond, TTL: 4 * time.Second})
	if result.Outcome() != report.Inconclusive || !strings.Contains(result.Checks["exclusion"].Evidence, "--search") {
		t.Errorf("got %+v", result.Checks)
	}
}

func TestLockThatFailsWithNoFaultIsNotStruck(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs every workload, with thousands of turns")
	}
	t.Parallel()
	result := perform(t, "careless", Settings{})
	runnertest.ExpectCheck(t, result, "exclusion", report.Violated)
	runnertest.ExpectLeftOut(t, result, "restraint", "fails without any")
}

func TestSoakShrinksWhatItFinds(t *testing.T) {
	if testing.Short() {
		t.Skip("it soaks for a while")
	}
	result, shrunk := perform(t, "trusting", Settings{Soak: true, Budget: 20 * time.Second}), false
	for _, check := range result.Checks {
		shrunk = shrunk || check.Outcome() == report.Finding && strings.Count(check.Repeat, "=") == 1
	}
	if !shrunk {
		t.Errorf("got %+v", result.Checks)
	}
}
