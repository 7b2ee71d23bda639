package benchfencing

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/bench/option"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/subject/counter"
	"github.com/etcdlab/etcdlab/report"
)

// Command is "etcdlab bench fencing".
var Command = bench.Command{
	Name:    "fencing",
	Summary: "Freeze a lock's holder past its TTL, and count lost updates with and without fencing",
	Example: "etcdlab bench fencing --lock queue,mutex --ttl 5s --pause 7s",
	Trials:  3,
	New:     func(c subject.Catalogue) runner.Experiment { return newFencing(c) },
}

type experiment struct {
	locks *subject.Selection
	ttls  bench.TTLs
	// pause is 0 unless it was given.
	pause time.Duration
}

func newFencing(catalogue subject.Catalogue) *experiment {
	return &experiment{locks: subject.Select(catalogue.Of(subject.Lock), "queue"), ttls: bench.DefaultTTLs(2 * time.Second)}
}

func (e *experiment) Flags(flags *pflag.FlagSet) {
	bench.LockFlags(flags, e.locks)
	e.ttls.Bind(flags)
	flags.Var(option.Positive(option.UpTo(2*option.MaxTTL)).One(&e.pause), "pause",
		"freeze the holder for this long (default: the TTL and 1s, or until the lock has passed on)")
}

func (e *experiment) Study(ctx context.Context, setup runner.Setup) (runner.Study, error) {
	ttls, err := e.ttls.Resolve(ctx, setup)
	if err != nil {
		return runner.Study{}, err
	}
	for _, ttl := range ttls {
		if e.pause > 0 && e.pause <= ttl {
			return runner.Study{}, fmt.Errorf("a pause of %v proves nothing at a TTL of %v, since the holder keeps its lock; use --pause %v or more",
				e.pause, ttl, ttl+time.Second)
		}
	}
	locks, err := e.locks.Resolve(ctx, setup)
	if err != nil {
		return runner.Study{}, err
	}
	plan := runner.Plan{Section: fencingSection, Trials: setup.Trials, SideBySide: true, Answer: answerFencing}
	for _, ttl := range ttls {
		for _, lock := range locks {
			if !lock.Can(subject.Token) {
				return runner.Study{}, errors.New(lock.Name + " gives no fencing token, so nothing can stop a paused holder's late write; " +
					`have its driver claim the ability token, and answer "acquired ID TOKEN" with its key's create revision`)
			}
			script := Script{Lock: lock, TTL: ttl, Pause: e.pause}
			if e.pause == 0 {
				script.Pause, script.Overtime = ttl+time.Second, setup.Target.Conditions.Scale(15*time.Second)
			}
			for _, script.Fencing = range []counter.Fencing{counter.Unfenced, counter.FencedWrites, counter.FullyFenced} {
				for _, script.Order = range []Order{Late, Between} {
					plan.Cases = append(plan.Cases, script.Case(setup.Target.Conditions))
				}
			}
		}
	}
	return runner.Study{Plans: []runner.Plan{plan}}, nil
}

var fencingSection = report.Section{
	Scenario: "fencing",
	Title:    "A holder is paused",
	// The table gives the updates that were lost, which is the result, in place of a check that failed.
	Demonstrates: bench.NoLostUpdate.Name,
	About: "A reads a counter and is frozen, and B gets the lock. A's write lands after B's (late), " +
		"or between B's read and write. The counter checks tokens never (off), on writes, or on reads too (full).",
	Params: []string{"lock", "ttl", "pause", "fencing", "order"},
	Tables: []report.Table{{Columns: []report.Column{
		{Heading: "trials", Metric: "lost_updates", Stat: report.Trials},
		{Heading: "lost updates", Metric: "lost_updates", Stat: report.Sum},
	}}},
}

func answerFencing(results []report.Result) string {
	lost := func(mode counter.Fencing) string {
		samples := bench.Pool(bench.Where(results, "fencing", mode), "lost_updates")
		return fmt.Sprintf("%.0f in %d trials", report.Sum.Of(samples), len(samples))
	}
	return fmt.Sprintf("A lock is safe against a pause only if the resource checks its token on reads as well as writes. "+
		"The updates lost were %s that way, %s with only writes checked, and %s with no check.",
		lost(counter.FullyFenced), lost(counter.FencedWrites), lost(counter.Unfenced))
}
