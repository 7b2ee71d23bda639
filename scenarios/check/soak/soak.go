// Package soak has worker processes increment counters under a lock, while a seeded random schedule
// of faults strikes the workers, their links and etcd's members.
package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/subject/counter"
	"github.com/etcdlab/etcdlab/report"
)

// Longest bounds a soak, whose record of the counters is kept in memory.
const Longest = 6 * time.Hour

// Accepts reports whether a subject can be soaked.
func Accepts(s subject.Subject) bool {
	return s.Kind == subject.Lock && !s.Control && s.Can(subject.Resident)
}

// Plan soaks each subject twice: with fencing, and without it as the control. Members are struck in
// every way that the target allows.
func Plan(subjects []subject.Subject, length, ttl time.Duration, setup runner.Setup) (runner.Plan, error) {
	conditions := setup.Target.Conditions
	if shortest := (openingPause(ttl, conditions) + time.Second).Round(time.Second); length < shortest {
		return runner.Plan{}, fmt.Errorf("a soak of %v proves nothing at a TTL of %v; use --soak %v or more", length, ttl, shortest)
	}
	faults, ownCluster := possibleFaults(setup.Target)
	plan := runner.Plan{Section: section, Trials: setup.Trials, SideBySide: true, Answer: answer}
	for _, s := range subjects {
		if !Accepts(s) {
			return runner.Plan{}, fmt.Errorf("%s cannot be soaked; give a --driver, or choose among %s",
				s.Name, strings.Join(subject.BuiltIn().Of(subject.Lock).Names(), ", "))
		}
		modes, leftOut := []counter.Fencing{counter.FullyFenced, counter.Unfenced}, map[string]string{}
		if !s.Can(subject.Token) {
			modes, leftOut[noLostUpdate.Name] = modes[1:], withoutToken
		}
		for _, fencing := range modes {
			plan.Cases = append(plan.Cases, runner.Case{
				Params: report.Params{"subject": s.Name, "fencing": string(fencing), "soak": length.String(), "ttl": ttl.String()},
				TTL:    ttl, Limit: length + 3*recovery(ttl, conditions) + conditions.Scale(time.Minute),
				Processes: workerCount * max(s.Cost(), 1), Connections: 6 * workerCount, OwnCluster: ownCluster,
				Control: fencing == counter.Unfenced && s.Can(subject.Token), LeftOut: leftOut,
				Run: func(ctx context.Context, t *runner.Trial) error {
					// Every case of a run gets the same schedule, so a seed replays it for one subject too.
					random := rand.New(rand.NewPCG(uint64(t.Seed), uint64(t.Index)))
					return run(ctx, t, s, ttl, fencing, newSchedule(random, faults, length, ttl, conditions), repeatCommand(s, length, ttl, t.Seed, setup.Target))
				},
			})
		}
	}
	return plan, nil
}

func repeatCommand(s subject.Subject, length, ttl time.Duration, seed int64, target lab.Config) string {
	words := []string{"etcdlab", "check", "--subject", s.Name}
	if s.Flags != nil {
		words = append(words[:2], s.Flags...)
	}
	words = append(words, "--soak", length.String(), "--ttl", ttl.String(), "--seed", fmt.Sprint(seed))
	if len(target.Endpoints) == 0 && target.Members < 3 {
		words = append(words, "--members", "1") // A soak has three unless it is told otherwise.
	}
	return shellescape.QuoteCommand(append(words, target.Flags()...))
}

// possibleFaults returns what can be done on the target. If that includes faults of members, it also
// returns the settings of the cluster that each trial then needs for itself.
func possibleFaults(target lab.Config) (faults []kind, ownCluster func(*lab.Config) error) {
	faults = append(faults, clientFaults...)
	var needs []fault.Needs
	for _, f := range memberFaults {
		if f.Needs.Check(target) == nil {
			faults, needs = append(faults, kind{onMember, f.Name}), append(needs, f.Needs)
		}
	}
	if needs == nil {
		return faults, nil
	}
	return faults, func(config *lab.Config) error {
		for _, need := range needs {
			*config = need.Apply(*config)
		}
		return nil
	}
}

// recovery is ample for dead workers' leases to expire, and for etcd's own timeouts to pass.
func recovery(ttl time.Duration, conditions lab.Conditions) time.Duration {
	return 3*ttl + conditions.Scale(20*time.Second)
}

// run performs one trial.
func run(ctx context.Context, t *runner.Trial, s subject.Subject, ttl time.Duration, fencing counter.Fencing, faults schedule, repeat string) error {
	etcd, err := t.Connect(t.Lab.Instrument())
	if err != nil {
		return err
	}
	t.WatchStalls(etcd)
	w := newWorkload(t, s, ttl, fencing, etcd)
	w.repeat = repeat
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	running, ctx := errgroup.WithContext(ctx)
	for _, worker := range w.workers {
		running.Go(func() error { return w.keepRunning(ctx, worker) })
	}
	in := &injector{workload: w, landed: map[target]int{}}
	err = judgeUnderFaults(ctx, t, in, faults)
	stop()
	if failure := running.Wait(); failure != nil {
		return failure
	}
	if err != nil {
		return err
	}
	t.Fact("schedule", faults.digest())
	recordFaults(t, in.landed)
	recordCounters(t, w, fencing)
	return nil
}

// judgeUnderFaults judges mutual exclusion, injects the faults, and judges progress.
func judgeUnderFaults(ctx context.Context, t *runner.Trial, in *injector, faults schedule) error {
	stuck, err := in.awaitTurns(ctx)
	if err != nil {
		return err
	}
	// Under faults two may be inside with no lock to blame, so exclusion is judged before the first.
	exclusion, _ := in.worst(func(r *resource) history.Judgement { return r.witness.MutualExclusion() })
	in.check(t, mutualExclusion, report.Held, exclusion)
	if stuck != nil {
		in.check(t, progressOf(stuck), report.Held, history.Violated("%s never got the lock, even before any fault", stuck))
		return nil
	}

	t.TolerateAnything()
	if err := in.run(ctx, faults); err != nil {
		return err
	}
	calm := time.Now()
	if stuck, err = in.awaitTurns(ctx); err != nil {
		return err
	}
	judgement := history.Held("every worker had had a turn %s after the last fault", report.Seconds.Format(time.Since(calm).Seconds()))
	if stuck != nil {
		judgement = history.Violated("%s got no turn in the %v after the last fault", stuck, in.recovery.Round(time.Second))
		if _, err := t.Lab.Verify(ctx, in.ttl); err != nil {
			judgement = history.Unknown("etcd itself did not recover: %v", err)
		}
	}
	in.check(t, progressOf(stuck), report.Held, judgement)
	return context.Cause(ctx)
}
