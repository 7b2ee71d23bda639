package soak

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/subject/counter"
	"github.com/etcdlab/etcdlab/internal/subject/subjecttest"
	"github.com/etcdlab/etcdlab/report"
)

func TestMain(m *testing.M) { subjecttest.Main(m) }

func named(names ...string) (subjects []subject.Subject) {
	for _, name := range names {
		subjects = append(subjects, subjecttest.Catalogue().Named(name))
	}
	return subjects
}

func plan(t *testing.T, subjects []subject.Subject, length, ttl time.Duration, target lab.Config) runner.Study {
	t.Helper()
	plan, err := Plan(subjects, length, ttl, runner.Setup{Trials: 1, Target: target})
	if err != nil {
		t.Fatal(err)
	}
	return runner.Study{Plans: []runner.Plan{plan}}
}

func TestUpdatesAreLostUnlessTokensGrowAndAreChecked(t *testing.T) {
	t.Parallel()
	study := plan(t, named("queue", "tokenless"), 7*time.Second, 3*time.Second, lab.Config{})
	study.Plans[0].Cases = study.Plans[0].Cases[:3]
	results := runnertest.RunStudy(t, labtest.Shared(), study).Results
	for i, want := range []report.Verdict{report.Held, report.Violated, report.Violated} {
		runnertest.ExpectCheck(t, results[i], "no_lost_update", want)
		runnertest.ExpectCheck(t, results[i], "progress", report.Held)
		if proved := len(results[i].Timelines) > 0; proved != (want == report.Violated) || results[i].Control != (i == 1) {
			t.Errorf("%s: control %v, timelines %+v", results[i].Params, results[i].Control, results[i].Timelines)
		}
	}
	if repeat := results[2].Checks["no_lost_update"].Repeat; !strings.HasPrefix(repeat, "etcdlab check --subject tokenless --soak 7s --ttl 3s --seed ") {
		t.Errorf("it is to be repeated with %q", repeat)
	}
}

func TestSubjectWithoutATokenIsToldWhatToAdd(t *testing.T) {
	t.Parallel()
	plain := named("cas")
	plain[0].Abilities = nil
	file := runnertest.RunStudy(t, labtest.Shared(), plan(t, plain, 6*time.Second, 3*time.Second, lab.Config{}))
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	result, answer := file.Results[0], file.Sections[0].Answer
	if _, judged := result.Checks["no_lost_update"]; judged || result.Control || len(file.Results) != 1 ||
		!strings.Contains(result.LeftOut["no_lost_update"], `"token"`) || !strings.Contains(answer, "cannot keep out") {
		t.Errorf("%s\n%+v", answer, file.Results)
	}
}

func runOnce(t *testing.T, name string, ownCluster func(*lab.Config) error, faults schedule) report.Result {
	return runnertest.RunStudy(t, labtest.Shared(), runner.Study{Plans: []runner.Plan{{Trials: 1, Cases: []runner.Case{{
		Limit: 3 * time.Minute, OwnCluster: ownCluster,
		Run: func(ctx context.Context, t *runner.Trial) error {
			return run(ctx, t, named(name)[0], 2*time.Second, counter.FullyFenced, faults, "")
		},
	}}}}}).Results[0]
}

func TestLockThatExcludesNobodyIsCaught(t *testing.T) {
	t.Parallel()
	runnertest.ExpectCheck(t, runOnce(t, "careless", nil, nil), "mutual_exclusion", report.Violated)
}

func TestLockThatOutlivesItsHolderMakesNoProgress(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits out the time for recovery")
	}
	t.Parallel()
	result := runOnce(t, "leaseless", nil, schedule{{kind: kind{onHolder, fault.Kill.Name}}})
	runnertest.ExpectCheck(t, result, "progress", report.Violated)
	if evidence := result.Checks["progress"].Evidence; !strings.Contains(evidence, "after the last fault") {
		t.Error(evidence)
	}
}

func TestWorkersRecoverFromEveryKindOfFault(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes half a minute")
	}
	t.Parallel()
	kinds, ownCluster := possibleFaults(lab.Config{Members: 3})
	faults := newSchedule(nil, nil, 0, 2*time.Second, lab.Conditions{})
	for i, k := range kinds {
		faults = append(faults, scheduled{kind: k, at: faults[0].lasts + time.Duration(i)*2*time.Second, lasts: time.Second, pick: i})
	}
	result := runOnce(t, "handoff", func(config *lab.Config) error {
		config.Members = 3
		return ownCluster(config)
	}, faults)
	for _, check := range []string{"mutual_exclusion", "no_lost_update", "progress"} {
		runnertest.ExpectCheck(t, result, check, report.Held)
	}
	for _, target := range []target{onHolder, onWaiter, onLink, onMember} {
		if report.Sum.Of(result.Metrics["faults_"+string(target)].Samples) < 1 {
			t.Errorf("no fault landed on a %s", target)
		}
	}
}

func TestPauseOfOurOwnStartsTheTimeForRecoveryAfresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, start := &workload{ttl: 2 * time.Second, recovery: 10 * time.Second}, time.Now()
		_ = w.waitUntil(t.Context(), func() bool {
			if time.Since(start) == 9*time.Second {
				time.Sleep(time.Minute)
			}
			return false
		})
		if waited := time.Since(start).Round(time.Second); waited != 79*time.Second {
			t.Errorf("waited %v", waited)
		}
	})
}

func TestPlanRefusesWhatWouldProveNothing(t *testing.T) {
	for want, c := range map[string]struct {
		name   string
		length time.Duration
	}{"proves nothing": {"queue", 2 * time.Second}, "cannot be soaked": {"election", time.Minute}} {
		if _, err := Plan(named(c.name), c.length, 2*time.Second, runner.Setup{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMembersAreStruckOnlyAsTheTargetAllows(t *testing.T) {
	theirs := lab.Config{Endpoints: []string{"127.0.0.1:1"}}
	if err := plan(t, named("queue"), time.Minute, 2*time.Second, theirs).Check(theirs); err != nil {
		t.Error(err)
	}
	for _, target := range []lab.Config{theirs, {Members: 1}} {
		if faults, own := possibleFaults(target); own != nil || !slices.Equal(faults, clientFaults) {
			t.Errorf("%+v: %v", target, faults)
		}
	}
	ours := lab.Config{Members: 3}
	faults, _ := possibleFaults(ours)
	if slices.Contains(faults, kind{onMember, fault.StallDisk.Name}) != (fault.StallDisk.Needs.Check(ours) == nil) {
		t.Errorf("got %v", faults)
	}
}

func TestSeedReplaysTheSchedule(t *testing.T) {
	of := func(seed uint64) schedule {
		return newSchedule(rand.New(rand.NewPCG(seed, 0)), clientFaults, time.Minute, 2*time.Second, lab.Conditions{})
	}
	if first := of(1); !slices.Equal(first, of(1)) || first.digest() == of(2).digest() || len(first) < 30 {
		t.Errorf("got %v", first)
	}
}
