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
}

func newCrash(catalogue subject.Catalogue) *experiment {
	return &experiment{
		locks: subject.Select(catalogue.Of(subject.Lock), "queue", "mutex"),
		ttls:  bench.DefaultTTLs(2 * time.Second), phases: []bench.Phase{bench.AtRandom},
	}
}

func (e *experiment) Flags(flags *pflag.FlagSet) {
	bench.LockFlags(flags, e.locks)
	e.ttls.Bind(flags)
	bench.PhaseFlag(flags, &e.phases)
	benchfailover.BacklogFlag(flags, &e.backlog)
}

func (e *experiment) Study(ctx context.Context, setup runner.Setup) (runner.Study, error) {
	if err := benchfailover.CheckBacklog(e.backlog, setup); err != nil {
		return runner.Study{}, err
	}
	locks, err := e.locks.Resolve(ctx, setup)
	if err != nil {
		return runner.Study{}, err
	}
	ttls, err := e.ttls.Resolve(ctx, setup)
	if err != nil {
		return runner.Study{}, err
	}
	plan := runner.Plan{Section: crashSection, Trials: setup.Trials, SideBySide: true, Answer: answerCrash}
	for _, ttl := range ttls {
		for _, phase := range e.phases {
			for _, lock := range locks {
				script := benchfailover.Script{Subject: lock, TTL: ttl, Fault: benchfailover.Crash, Phase: phase, Waiters: 1, Backlog: e.backlog}
				plan.Cases = append(plan.Cases, script.Case(benchfailover.Params("lock", script), setup.Target.Conditions, judgeCrash))
			}
		}
	}
	return runner.Study{Plans: []runner.Plan{plan}}, nil
}

func judgeCrash(t *runner.Trial, record benchfailover.Record) {
	record.Measure(t, runner.Lower("takeover", report.Seconds).Gated().PortableIf(true))
	t.Check(bench.MutualExclusion, report.Held, history.OneAtATime(record.Tenures))
}

var crashSection = report.Section{
	Scenario: "crash",
	Title:    "A holder crashes",
	About:    "The time from the holder's SIGKILL until the waiter holds.",
	Params:   []string{"lock", "ttl", "phase", "backlog"},
	Tables: []report.Table{{Columns: bench.SpreadColumns("takeover",
		report.Column{Heading: "one holder", Check: bench.MutualExclusion.Name, Explain: "The waiter did not enter before the holder was dead."},
	)}},
	Charts: []report.Chart{{Kind: report.Dots, Title: "Takeover after a crash", Of: "takeover", Against: "ttl"}},
}

func answerCrash(results []report.Result) string {
	return fmt.Sprintf("After a crash the lock stayed blocked for %s.%s", bench.ExtentByTTL(results, "takeover"), benchfailover.WhyBlocked(results))
}
