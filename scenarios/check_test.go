package scenarios

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/report"
)

func planCheck(target lab.Config, args ...string) (runner.Plan, error) {
	check, flags := NewCheck(), pflag.NewFlagSet("check", pflag.ContinueOnError)
	check.Flags(flags)
	if err := flags.Parse(args); err != nil {
		return runner.Plan{}, err
	}
	return check.Plan(1, target)
}

// violators names, for every trap, a subject that falls into it.
var violators = map[trapName]subjectName{
	"contend": control, "long-hold": "unrenewed", "crash": "leaseless", "pause": "tokenless", "cut-off": "heedless",
	"dead-waiter": "trusting", "stuck-waiter": "mutex", "give-up": "littering", "shared-session": "mutex",
	"nested-name": "mutex", "deadline": "mutex", "lost-reply": "mutex", "late-watch": "forgetful",
	"zombie": "stock", "vacancy": "stock", "silent-member": "mutex",
	"long-outage": "endpoints", "compacted": "endpoints", "stale-member": "endpoints",
}

// libraryTraps leaves out the one that takes two commands, which the tests of "check --wrap" spring.
var libraryTraps = slices.DeleteFunc(slices.Clone(traps), func(tr trap) bool { return tr.name == mixedTrap.name })

// spring runs traps, with no more than four variants of each.
func spring(t *testing.T, victim func(trap) (subject, bool)) report.File {
	plan := runner.Plan{Section: checkSection(), Trials: 1, SideBySide: true, Fold: "trap", Answer: concludeCheck}
	for _, tr := range libraryTraps {
		if s, ok := victim(tr); ok {
			tr.variants = min(tr.variants, 4)
			plan.Cases = append(plan.Cases, tr.against(s, 4*time.Second))
		}
	}
	return runPlan(t, labtest.Shared(), plan)
}

func TestEveryTrapCatchesASubject(t *testing.T) {
	t.Parallel()
	file := spring(t, func(tr trap) (subject, bool) { return violators[tr.name].find(), true })
	for _, tr := range libraryTraps {
		result := where(file.Results, "subject", violators[tr.name].find().title())[0]
		runnertest.ExpectCheck(t, result, string(tr.name), report.Violated)
		told := slices.ContainsFunc(result.Timelines, func(l report.Timeline) bool { return l.Check == string(tr.name) && l.Caption != "" })
		if check := result.Checks[string(tr.name)]; check.Why == "" || check.Remedy == "" || !told {
			t.Errorf("%s is not explained: %+v", tr.name, check)
		}
	}
}

// The libraries' own tests spring each trap on each of them. This one shows that the traps can be held.
func TestEveryTrapCanBeHeld(t *testing.T) {
	t.Parallel()
	file := spring(t, func(tr trap) (subject, bool) {
		return subjects[slices.IndexFunc(subjects, func(s subject) bool { return s.name != "cas" && s.flaws == nil && tr.applies(s) })], true
	})
	runnertest.ExpectOutcome(t, file, report.AsExpected)
}

func TestTrapsSeeThroughSubtlerMistakes(t *testing.T) {
	t.Parallel()
	mistakes := map[trapName]subjectName{"contend": "racy", "zombie": "hasty-election", "long-hold": "alarmist", "crash": "rude-reader", "cut-off": "alarmist"}
	file := spring(t, func(tr trap) (subject, bool) {
		name, ok := mistakes[tr.name]
		return cmp.Or(name, control).find(), ok
	})
	for trap, name := range mistakes {
		want := report.Violated
		if trap == "cut-off" { // a signal that is always on proves nothing
			want = report.Unknown
		}
		runnertest.ExpectCheck(t, where(file.Results, "subject", name)[0], string(trap), want)
	}
}

func TestControlRunsEveryTime(t *testing.T) {
	t.Parallel()
	file := runPlan(t, labtest.Shared(), must(planCheck(lab.Config{}, "--subject=queue", "--traps=contend,give-up")))
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	if len(file.Results) != 2 || len(file.Results[0].Checks) != 2 || file.Results[0].Params["trap"] != "" {
		t.Fatalf("want one result for queue and one for the control: %+v", file.Results)
	}
	runnertest.ExpectCheck(t, file.Results[1], "contend", report.Violated)
}

func TestCheckRefusesWhatWouldProveNothing(t *testing.T) {
	for args, want := range map[string]string{
		"--subject=cas --traps=late-watch":       "applies to cas",
		"--subject=queue --traps=contend,zombie": "zombie applies to none",
		"--soak=2s":                              "proves nothing",
		"--soak=0s":                              "above zero",
		"--soak=30s --traps=crash":               "instead of",
		"--soak=30s --subject=election":          "cannot be soaked",
	} {
		if _, err := planCheck(lab.Config{}, strings.Fields(args)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestSomebodysMembersAreNeverStruck(t *testing.T) {
	theirs := lab.Config{Endpoints: []string{"127.0.0.1:1"}}
	for args, refused := range map[string]bool{"": false, "--soak=30s": false, "--traps=silent-member": true, "--traps=compacted": true} {
		study := runner.Study{Plans: []runner.Plan{must(planCheck(theirs, strings.Fields(args)...))}}
		if err := study.Check(theirs); (err != nil) != refused {
			t.Errorf("%q: got %v", args, err)
		}
	}
}

func TestSoakLosesUpdatesUnlessTokensGrowAndAreChecked(t *testing.T) {
	t.Parallel()
	plan := must(planCheck(lab.Config{}, "--soak=7s", "--ttl=3", "--subject=queue,tokenless"))
	plan.Cases = plan.Cases[:3]
	results := runPlan(t, labtest.Shared(), plan).Results
	for i, want := range []report.Verdict{report.Held, report.Violated, report.Violated} {
		runnertest.ExpectCheck(t, results[i], "no_lost_update", want)
		runnertest.ExpectCheck(t, results[i], "progress", report.Held)
		if proved := len(results[i].Timelines) > 0; proved != (want == report.Violated) {
			t.Errorf("%s: timelines %+v", results[i].Params, results[i].Timelines)
		}
	}
}

func soakOnce(t *testing.T, name subjectName, mode fencing, faults schedule) report.Result {
	return runPlan(t, labtest.Shared(), runner.Plan{Trials: 1, Cases: []runner.Case{{Limit: time.Minute, Run: func(ctx context.Context, t *runner.Trial) error {
		return soak(ctx, t, newSeat(t, name, 2*time.Second), mode, faults)
	}}}}).Results[0]
}

func TestSoakCatchesALockThatExcludesNobody(t *testing.T) {
	t.Parallel()
	runnertest.ExpectCheck(t, soakOnce(t, "careless", noFencing, nil), "mutual_exclusion", report.Violated)
}

func TestLockThatOutlivesItsHolderMakesNoProgress(t *testing.T) {
	t.Parallel()
	record := soakOnce(t, "leaseless", fullFencing, schedule{{soakFault: soakFault{onHolder, doKill}}})
	runnertest.ExpectCheck(t, record, "progress", report.Violated)
	if evidence := record.Checks["progress"].Evidence; !strings.Contains(evidence, "after the last fault") {
		t.Error(evidence)
	}
}

func TestSeedReplaysTheSchedule(t *testing.T) {
	of := func(seed uint64) schedule {
		return newSchedule(rand.New(rand.NewPCG(seed, 0)), clientFaults, time.Minute, 2*time.Second)
	}
	if first := of(1); !slices.Equal(first, of(1)) || first.digest() == of(2).digest() || len(first) < 30 {
		t.Errorf("got %v", first)
	}
}
