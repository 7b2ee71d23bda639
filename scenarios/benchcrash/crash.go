// Package benchcrash kills a lock's holder, and times the takeover. Its trial is that of benchfailover.
package benchcrash

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/scenarios/benchfailover"
)

// Command is "etcdlab bench crash".
var Command = bench.Command{
	Name:    "crash",
	Summary: "Kill a lock's holder, and time how long the waiter takes to get the lock",
	Example: "etcdlab bench crash --ttl 2s,10s --phase renewal",
	Trials:  20,
	New:     func(c subject.Catalogue) runner.Experiment { return newCrash(c) },
}

type experiment struct {
	locks   *subject.Selection
	ttls    bench.TTLs
	phases  []bench.Phase
	backlog int
	reap    bool
	// wrappers are commands that take a lock around a job.
	wrappers []string
}

func newCrash(catalogue subject.Catalogue) *experiment {
	return &experiment{
		locks: subject.Select(catalogue.Of(subject.Lock), "queue", "mutex"),
		ttls:  bench.DefaultTTLs(2 * time.Second), phases: []bench.Phase{bench.AtRandom},
	}
}

func (e *experiment) Flags(flags *pflag.FlagSet) {
	bench.LockFlags(flags, e.locks)
	e.locks.ServiceFlags(flags, e.ttls.Shortest)
	e.ttls.Bind(flags)
	bench.PhaseFlag(flags, &e.phases)
	benchfailover.BacklogFlag(flags, &e.backlog)
	benchfailover.ReapFlag(flags, &e.reap)
	flags.StringArrayVar(&e.wrappers, "wrap", nil, "also time the lock that this `command` takes around a job; it is given {endpoints}, {ttl} and {name}")
}

func (e *experiment) Study(ctx context.Context, setup runner.Setup) (runner.Study, error) {
	if err := benchfailover.CheckBacklog(e.backlog, setup); err != nil {
		return runner.Study{}, err
	}
	locks, err := e.locks.Resolve(ctx, setup)
	if err != nil {
		return runner.Study{}, err
	}
	wrappers, err := e.introduceWrappers(ctx, setup)
	if err != nil {
		return runner.Study{}, err
	}
	locks = benchfailover.BesideReaped(append(wrappers, locks...), e.reap)
	ttls, err := e.ttls.Resolve(ctx, setup, locks...)
	if err != nil {
		return runner.Study{}, err
	}
	plan := runner.Plan{Section: crashSection, Trials: setup.Trials, SideBySide: true, Answer: answerCrash}
	for _, ttl := range ttls {
		for _, phase := range e.phases {
			for _, lock := range locks {
				script := benchfailover.Script{Subject: lock, TTL: ttl, Fault: benchfailover.Crash, Phase: phase, Waiters: 1, Backlog: e.backlog}
				plan.Cases = append(plan.Cases, script.Case(benchfailover.Params("lock", script), setup.Target.Conditions, judgeCrash(script)))
			}
		}
	}
	return runner.Study{Plans: []runner.Plan{plan}}, nil
}

// introduceWrappers starts each once, to learn what it is. They are called wrap, wrap2 and so on, as in check.
func (e *experiment) introduceWrappers(ctx context.Context, setup runner.Setup) (subjects []subject.Subject, _ error) {
	for i, command := range e.wrappers {
		name := "wrap"
		if i > 0 {
			name = fmt.Sprint(name, i+1)
		}
		wrapper, err := subject.ParseWrapper(name, command, "", e.locks.StartTimeout())
		if err != nil {
			return nil, err
		}
		l, err := setup.Lab()
		if err != nil {
			return nil, err
		}
		s, err := wrapper.Introduce(ctx, l)
		if err != nil {
			return nil, runner.CannotMeasure(err)
		}
		subjects = append(subjects, s)
	}
	return subjects, nil
}

func judgeCrash(script benchfailover.Script) func(*runner.Trial, benchfailover.Record) {
	return func(t *runner.Trial, record benchfailover.Record) {
		record.Measure(t, script.Metric("takeover"))
		t.Check(bench.MutualExclusion, report.Held, history.OneAtATime(record.Tenures))
	}
}

var crashSection = report.Section{
	Scenario: "crash",
	Title:    "A holder crashes",
	About:    "Each time runs from the holder's SIGKILL until the waiter holds.",
	Params:   []string{"lock", "ttl", "phase", "backlog", "reap"},
	Tables: []report.Table{{Columns: bench.SpreadColumns("takeover",
		report.Column{Heading: "one holder", Check: bench.MutualExclusion.Name},
		benchfailover.ResolutionColumn,
	)}},
	Charts: []report.Chart{{Kind: report.Dots, Title: "Takeover after a crash", Of: "takeover", Against: "ttl"}},
}

func answerCrash(results []report.Result) string {
	results, reaped := benchfailover.SplitReaped(results, "lock", "takeover")
	return fmt.Sprintf("After a crash the lock stayed blocked for %s.%s%s", bench.ExtentByTTL(results, "takeover"), benchfailover.WhyBlocked(results), reaped)
}
