package scenarios

import (
	"context"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/report"
)

var failoverBench = Bench{
	Name:    "failover",
	Summary: "Take an election's leader away, and time how long the next one takes",
	Example: "etcdlab bench failover --ttl 5s,30s --fault crash",
	Trials:  20,
	New:     func() Scenario { return newFailover() },
}

const maxCandidates = 20

// leaderFault is how a leader goes.
type leaderFault string

const (
	crashFault  leaderFault = "crash"
	resignFault leaderFault = "resign"
)

type failoverScenario struct {
	elections  []subjectName
	ttls       []time.Duration
	faults     []leaderFault
	phases     []phase
	candidates int
}

func newFailover() *failoverScenario {
	return &failoverScenario{
		elections: []subjectName{"etcdlab", "stock"}, ttls: []time.Duration{2 * time.Second, 5 * time.Second},
		faults: []leaderFault{crashFault, resignFault}, phases: []phase{randomPhase}, candidates: 3,
	}
}

func (s *failoverScenario) Flags(flags *pflag.FlagSet) {
	flags.Var(oneOf(electionFamily.names()...).List(&s.elections), "election", "etcdlab's, or etcd's own: stock")
	flags.Var(oneOf(crashFault, resignFault).List(&s.faults), "fault", "how the leader goes: crash (SIGKILL) or resign")
	flags.Var(Between(2, maxCandidates).One(&s.candidates), "candidates", "candidates, the leader included")
	ttlFlag(flags, &s.ttls)
	phaseFlag(flags, &s.phases)
}

func (s *failoverScenario) Plan(trials int) (Plan, error) {
	plan := Plan{Section: failoverSection, Trials: trials, SideBySide: true, Conclude: concludeFailover}
	for _, fault := range s.faults {
		for _, ttl := range s.ttls {
			for _, when := range s.phases {
				for _, election := range s.elections {
					plan.Cases = append(plan.Cases, s.failover(election, ttl, fault, when))
				}
			}
		}
	}
	return plan, nil
}

func (s *failoverScenario) failover(election subjectName, ttl time.Duration, fault leaderFault, when phase) Case {
	leader, actors := resigning, 0
	if fault == crashFault {
		leader, actors = crashing, 1
	}
	return Case{
		Params: report.Params{
			"election": string(election), "ttl": ttl.String(), "fault": string(fault), "phase": string(when),
			"candidates": strconv.Itoa(s.candidates),
		},
		TTL: ttl, Limit: successionLimit(ttl), Actors: actors,
		Run: func(ctx context.Context, t *Trial) error {
			record, err := depose(ctx, t, t.seat(election, ttl), leader, when, s.candidates)
			if err != nil {
				return err
			}
			// The TTL decides how long a crash takes; the disk decides for a resignation.
			failover := lower("failover", report.Seconds).headline().portable(fault == crashFault)
			failover.Slack = 0.05 // resigning takes a few milliseconds, which a busy machine doubles
			record.measure(t, failover)
			t.note("successor", "c0→"+record.successor().Who)
			t.check("single_leader", report.Held, history.OneAtATime(record.tenures))
			t.check("successor_order", report.Held, history.NextInLine(record.successor(), record.joins))
			return nil
		},
	}
}

var failoverSection = report.Section{
	Scenario: "failover",
	Title:    "Election failover",
	About:    "The time from the leader's SIGKILL, or its call to resign, until the next candidate leads.",
	Params:   []string{"election", "ttl", "fault", "phase", "candidates"},
	Tables: []report.Table{{Columns: spreadColumns("failover",
		report.Column{Heading: "successor", Fact: "successor"},
		report.Column{Heading: "one leader", Check: "single_leader"},
	)}},
	Charts: []report.Chart{{Kind: report.Dots, Title: "Failover against the TTL", Of: "failover", Against: "ttl"}},
}

func concludeFailover(results []report.Result) string {
	var parts []string
	if crashes := where(results, "fault", crashFault); len(crashes) > 0 {
		parts = append(parts, "a crash took "+extentByTTL(crashes, "failover"))
	}
	if resignations := where(results, "fault", resignFault); len(resignations) > 0 {
		parts = append(parts, "a resignation took "+extent(report.Seconds, pool(resignations, "failover")))
	}
	return "The next in line always took over; " + join(parts, "; ") + "."
}
