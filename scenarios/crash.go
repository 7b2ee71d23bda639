package scenarios

import (
	"context"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"
)

var crashBench = Bench{
	Name:    "crash",
	Summary: "Kill a lock's holder, and time how long the waiter takes to get the lock",
	Example: "etcdlab bench crash --ttl 2s,10s --phase renewal",
	Trials:  20,
	New:     func() runner.Experiment { return newCrash() },
}

type crashScenario struct {
	locks  []subjectName
	ttls   []time.Duration
	phases []phase
}

func newCrash() *crashScenario {
	return &crashScenario{locks: []subjectName{"queue", "mutex"}, ttls: []time.Duration{2 * time.Second}, phases: []phase{randomPhase}}
}

func (s *crashScenario) Flags(flags *pflag.FlagSet) {
	lockFlag(flags, &s.locks)
	ttlFlag(flags, &s.ttls)
	phaseFlag(flags, &s.phases)
}

func (s *crashScenario) Study(_ context.Context, setup runner.Setup) (runner.Study, error) {
	plan, err := s.Plan(setup.Trials)
	return runner.Study{Plans: []runner.Plan{plan}}, err
}

func (s *crashScenario) Plan(trials int) (runner.Plan, error) {
	plan := runner.Plan{Section: crashSection, Trials: trials, SideBySide: true, Answer: concludeCrash}
	for _, ttl := range s.ttls {
		for _, when := range s.phases {
			for _, lock := range s.locks {
				plan.Cases = append(plan.Cases, crashCase(lock, ttl, when))
			}
		}
	}
	return plan, nil
}

func crashCase(lock subjectName, ttl time.Duration, when phase) runner.Case {
	return runner.Case{
		Params: report.Params{"lock": string(lock), "ttl": ttl.String(), "phase": string(when)},
		TTL:    ttl, Limit: successionLimit(ttl), Processes: 1,
		Run: func(ctx context.Context, t *runner.Trial) error {
			record, err := depose(ctx, t, newSeat(t, lock, ttl), crashing, when, 2)
			if err != nil {
				return err
			}
			record.measure(t, runner.Lower("takeover", report.Seconds).Gated().PortableIf(true))
			t.Check(runner.Property{Name: "mutual_exclusion"}, report.Held, history.OneAtATime(record.tenures))
			return nil
		},
	}
}

var crashSection = report.Section{
	Scenario: "crash",
	Title:    "A holder crashes",
	About:    "The time from the holder's SIGKILL until the waiter holds.",
	Params:   []string{"lock", "ttl", "phase"},
	Tables:   []report.Table{{Columns: spreadColumns("takeover", report.Column{Heading: "one holder", Check: "mutual_exclusion"})}},
	Charts:   []report.Chart{{Kind: report.Dots, Title: "Takeover after a crash", Of: "takeover", Against: "ttl"}},
}

func concludeCrash(results []report.Result) string {
	return "The waiter had the lock after " + extentByTTL(results, "takeover") + "."
}
