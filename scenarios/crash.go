package scenarios

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/property"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/succession"
	"github.com/etcdlab/etcdlab/report"
)

var crashBench = Bench{
	Name:    "crash",
	Summary: "Kill a lock's holder, and time how long the waiter takes to get the lock",
	Example: "etcdlab bench crash --ttl 2s,10s --phase renewal",
	Trials:  20,
	New:     func(c subject.Catalogue) runner.Experiment { return newCrash(c) },
}

type crashExperiment struct {
	locks   *subject.Selection
	ttls    ttlList
	phases  []succession.Phase
	backlog int
}

func newCrash(catalogue subject.Catalogue) *crashExperiment {
	return &crashExperiment{
		locks: subject.Select(catalogue.Of(subject.Lock), "queue", "mutex"),
		ttls:  defaultTTLs(2 * time.Second), phases: []succession.Phase{succession.AtRandom},
	}
}

func (e *crashExperiment) Flags(flags *pflag.FlagSet) {
	lockFlags(flags, e.locks)
	e.ttls.bind(flags)
	phaseFlag(flags, &e.phases)
	backlogFlag(flags, &e.backlog)
}

func (e *crashExperiment) Study(ctx context.Context, setup runner.Setup) (runner.Study, error) {
	if err := checkBacklog(e.backlog, setup); err != nil {
		return runner.Study{}, err
	}
	locks, err := e.locks.Resolve(ctx, setup)
	if err != nil {
		return runner.Study{}, err
	}
	ttls, err := e.ttls.resolve(ctx, setup)
	if err != nil {
		return runner.Study{}, err
	}
	plan := runner.Plan{Section: crashSection, Trials: setup.Trials, SideBySide: true, Answer: answerCrash}
	for _, ttl := range ttls {
		for _, phase := range e.phases {
			for _, lock := range locks {
				script := succession.Script{Subject: lock, TTL: ttl, Fault: succession.Crash, Phase: phase, Waiters: 1, Backlog: e.backlog}
				plan.Cases = append(plan.Cases, script.Case(successionParams("lock", script), setup.Target.Conditions, judgeCrash))
			}
		}
	}
	return runner.Study{Plans: []runner.Plan{plan}}, nil
}

func judgeCrash(t *runner.Trial, record succession.Record) {
	record.Measure(t, runner.Lower("takeover", report.Seconds).Gated().PortableIf(true))
	t.Check(property.MutualExclusion, report.Held, history.OneAtATime(record.Tenures))
}

func checkBacklog(backlog int, setup runner.Setup) error {
	if backlog > 0 && len(setup.Target.Endpoints) > 0 {
		return errors.New("a --backlog would keep everybody's leases from expiring, so it needs an etcd that etcdlab starts; leave out --endpoints")
	}
	return nil
}

// successionParams names the script's subject under the given parameter.
func successionParams(subjectParam string, script succession.Script) report.Params {
	params := report.Params{subjectParam: script.Subject.Name, "ttl": script.TTL.String(), "phase": string(script.Phase)}
	if script.Backlog > 0 {
		params["backlog"] = strconv.Itoa(script.Backlog)
	}
	return params
}

var crashSection = report.Section{
	Scenario: "crash",
	Title:    "A holder crashes",
	About:    "The time from the holder's SIGKILL until the waiter holds.",
	Params:   []string{"lock", "ttl", "phase", "backlog"},
	Tables: []report.Table{{Columns: spreadColumns("takeover",
		report.Column{Heading: "one holder", Check: property.MutualExclusion.Name, Explain: "The waiter did not enter before the holder was dead."},
	)}},
	Charts: []report.Chart{{Kind: report.Dots, Title: "Takeover after a crash", Of: "takeover", Against: "ttl"}},
}

func answerCrash(results []report.Result) string {
	return fmt.Sprintf("After a crash the lock stayed blocked for %s.%s", extentByTTL(results, "takeover"), whyBlocked(results))
}

// whyBlocked blames a backlog, if there was one.
func whyBlocked(results []report.Result) string {
	for _, result := range results {
		if backlog := result.Params["backlog"]; backlog != "" {
			return " etcd first had to expire " + counted(backlog, "abandoned lease") + ", and it expires at most 1,000 a second."
		}
	}
	return ""
}
