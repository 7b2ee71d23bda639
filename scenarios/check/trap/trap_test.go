package trap

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/subject/subjecttest"
	"github.com/etcdlab/etcdlab/report"
)

func TestMain(m *testing.M) { subjecttest.Main(m) }

// violators names, for every trap, a subject that fails it.
var violators = map[string]string{
	"contend": "broken", "long-hold": "unrenewed", "crash": "leaseless", "pause": "tokenless", "cut-off": "trusting",
	"stale-release": "broken", "mixed": "queue", "dead-waiter": "trusting", "zombie": "stock", "shared-session": "mutex",
	"stuck-waiter": "mutex", "give-up": "littering", "nested-name": "mutex", "deadline": "mutex", "lost-reply": "mutex",
	"late-watch": "forgetful", "vacancy": "stock", "stalled-follower": "mutex", "restore": "mutex",
	"silent-member": "mutex", "short-outage": "mutex", "dead-connection": "mutex", "login-storm": "impatient", "proxy": "pedantic",
	"long-outage": "endpoints", "compacted": "endpoints", "stale-member": "endpoints", "sibling-service": "endpoints",
}

// slow reports whether a trap is left to the long tests, because it needs a cluster or a long wait.
func slow(t trap) bool {
	return t.cluster != nil || t.name == shortOutage.name || t.name == deadConnection.name
}

// spring has each trap meet one subject, in no more than four trials. The subject's partner in
// mixed locks nothing if the subject is expected to fail. It returns the results by trap.
//
// Its callers do not run in parallel: a study takes the whole machine, and several starve each other.
func spring(t *testing.T, victims map[string]string, expected report.Verdict) map[string]report.Result {
	plan := runner.Plan{Section: report.Section{Scenario: "check"}, Trials: 1, SideBySide: true}
	matrix, catalogue := Matrix{TTL: 4 * time.Second, ShortestTTL: 2 * time.Second}, subjecttest.Catalogue()
	for _, trap := range traps {
		if victims[trap.name] == "" || slow(trap) && testing.Short() {
			continue
		}
		s, partner := catalogue.Named(victims[trap.name]), catalogue.Named("mutex")
		if expected == report.Violated {
			s.Flaws, partner = []string{trap.name}, catalogue.Named("careless")
		}
		c := matrix.newCase(trap, s, trap.variantsFor(s, []subject.Subject{partner}))
		c.Variants = min(c.Variants, 4)
		plan.Cases = append(plan.Cases, c)
	}
	results := map[string]report.Result{}
	file := runnertest.RunStudy(t, labtest.Shared(), runner.Study{Plans: []runner.Plan{plan}})
	for _, result := range file.Results {
		results[result.Params["trap"]] = result
	}
	if len(results) != len(plan.Cases) {
		t.Fatalf("%d of %d cases have a result; stopped: %s", len(results), len(plan.Cases), file.Stopped)
	}
	return results
}

func TestEveryTrapCatchesASubject(t *testing.T) {
	for _, name := range Names() {
		if violators[name] == "" {
			t.Errorf("no subject is known to fail %s", name)
		}
	}
	for name, result := range spring(t, violators, report.Violated) {
		runnertest.ExpectCheck(t, result, name, report.Violated)
		drawn := slices.ContainsFunc(result.Timelines, func(l report.Timeline) bool { return l.Check == name && len(l.Spans) > 0 })
		check := result.Checks[name]
		if check.Severity == "" || check.Why == "" || check.Remedy == "" || !strings.Contains(check.Repeat, "--traps "+name) || !drawn {
			t.Errorf("%s is not explained: %+v", name, check)
		}
	}
}

// The whole matrix runs in CI. This test shows that each trap can be passed.
func TestEveryTrapCanBePassed(t *testing.T) {
	sound := map[string]string{"vacancy": "etcdlab"}
	for _, trap := range traps {
		if trap.script == nil && trap.variants == nil {
			sound[trap.name] = "discovery"
		} else if sound[trap.name] == "" {
			sound[trap.name] = "queue"
		}
	}
	for name, result := range spring(t, sound, report.Held) {
		runnertest.ExpectCheck(t, result, name, report.Held)
	}
}

func TestTrapsSeeThroughSubtlerMistakes(t *testing.T) {
	mistakes := map[string]string{
		"contend": "racy", "zombie": "hasty", "long-hold": "alarmist", "crash": "rude-reader", "pause": "lease-token",
		"cut-off": "alarmist", "shared-session": "once-only", "stale-release": "two-step", "lost-reply": "optimist",
	}
	if !testing.Short() {
		mistakes["dead-waiter"] = "sleeper"
	}
	for name, result := range spring(t, mistakes, report.Violated) {
		want := report.Violated
		if name == "cut-off" || name == "shared-session" { // A signal or an error that always comes proves nothing.
			want = report.Unknown
		}
		runnertest.ExpectCheck(t, result, name, want)
		if name == "lost-reply" && result.Checks[name].Severity != report.Safety {
			t.Errorf("two holders count as %s", result.Checks[name].Severity)
		}
	}
}

func TestTrapThatCannotLandIsNoPass(t *testing.T) {
	t.Parallel()
	catalogue := subject.BuiltIn()
	polling := subject.Subject{Name: "polling", Form: subject.LookThenTake(50 * time.Millisecond)}
	study, err := Matrix{
		Subjects: []subject.Subject{polling}, Control: catalogue.Named("broken"), Traps: []string{"late-watch"}, TTL: 2 * time.Second, Trials: 1,
	}.Study()
	if err != nil {
		t.Fatal(err)
	}
	file := runnertest.RunStudy(t, labtest.Shared(), study)
	runnertest.ExpectOutcome(t, file, report.Inconclusive)
	if result := file.Results[0]; len(result.Checks) > 0 || result.LeftOut["late-watch"] != noWatch {
		t.Errorf("got %+v", result)
	}
}

func TestHolderThatStopsDuringAStallOfEtcdIsNotAccused(t *testing.T) {
	t.Parallel()
	queue := subject.BuiltIn().Named("queue")
	for _, stalling := range []trap{longHold, loginStorm} {
		if slow(stalling) && testing.Short() {
			continue
		}
		t.Run(stalling.name, func(t *testing.T) {
			t.Parallel()
			script := stalling.script
			stalling.script = func(tr *trial) history.Judgement {
				if tr.Attempt == 1 {
					runnertest.StallLater(tr.ctx, tr.Lab, time.Second, tr.ttl+500*time.Millisecond)
				}
				return script(tr)
			}
			c := Matrix{TTL: 3 * time.Second}.newCase(stalling, queue, stalling.variantsFor(queue, nil))
			runnertest.ExpectCheck(t, runnertest.ExpectRepeated(t, labtest.Start(t, 1), c), stalling.name, report.Held)
		})
	}
}

func TestElectionsMeetTheSameTrapsAsLocks(t *testing.T) {
	t.Parallel()
	met := func(name string) (names []string) {
		cases, _ := Matrix{TTL: 3 * time.Second, Target: lab.Config{Members: 1}}.casesOf(subject.BuiltIn().Named(name))
		for _, c := range cases {
			if name := c.Params["trap"]; name != "vacancy" { // That one is for elections alone.
				names = append(names, name)
			}
		}
		return names
	}
	for election, lock := range map[string]string{"etcdlab": "queue", "stock": "mutex"} {
		if got, want := met(election), met(lock); len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("%s meets %v, but %s meets %v", election, got, lock, want)
		}
	}
}
