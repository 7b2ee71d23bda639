package scenarios

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/option"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"
)

var failoverBench = Bench{
	Name:    "failover",
	Summary: "Take an election's leader away, and time how long the next one takes",
	Example: "etcdlab bench failover --ttl 5s,30s --fault crash",
	Trials:  20,
	New:     func() runner.Experiment { return newFailover() },
}

const maxCandidates = 20

// leaderFault is how a leader goes.
type leaderFault string

const (
	crashFault         leaderFault = "crash"
	resignFault        leaderFault = "resign"
	pauseFault         leaderFault = "pause"
	cutOffFault        leaderFault = "cut-off"
	crashWithEtcdFault leaderFault = "crash-with-etcd"
)

// leaderFaults says how each is brought about.
var leaderFaults = map[leaderFault]struct {
	phrase  string
	install install
	actors  int
	harm    Harm
	// livesOn says that the old leader is still there when its successor enters.
	livesOn bool
}{
	crashFault:         {phrase: "a crash", install: crashing, actors: 1},
	resignFault:        {phrase: "a resignation", install: resigning},
	pauseFault:         {phrase: "a pause", install: pausing, actors: 1, livesOn: true},
	cutOffFault:        {phrase: "a cut-off", install: cuttingOff, livesOn: true},
	crashWithEtcdFault: {phrase: "a crash along with etcd's leader", install: crashingWithEtcd, actors: 1, harm: MemberFaults},
}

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
	flags.Var(option.OneOf(electionFamily.names()...).List(&s.elections), "election", "etcdlab's, or etcd's own: stock")
	flags.Var(option.OneOf(slices.Sorted(maps.Keys(leaderFaults))...).List(&s.faults), "fault",
		"how the leader goes: crash, resign, pause, cut-off, or crash-with-etcd (needs --members 3)")
	flags.Var(option.Between(2, maxCandidates).One(&s.candidates), "candidates", "candidates, the leader included")
	ttlFlag(flags, &s.ttls)
	phaseFlag(flags, &s.phases)
}

func (s *failoverScenario) Study(_ context.Context, setup runner.Setup) (runner.Study, error) {
	plan, err := s.Plan(setup.Trials)
	return runner.Study{Plans: []runner.Plan{plan}}, err
}

func (s *failoverScenario) Plan(trials int) (runner.Plan, error) { return s.plan(trials), nil }

func (s *failoverScenario) plan(trials int) runner.Plan {
	plan := runner.Plan{Section: s.section(), Trials: trials, SideBySide: true, Answer: s.conclude}
	for _, fault := range s.faults {
		for _, ttl := range s.ttls {
			for _, when := range s.phases {
				for _, election := range s.elections {
					plan.Cases = append(plan.Cases, s.failover(election, ttl, fault, when))
				}
			}
		}
	}
	return plan
}

func (s *failoverScenario) failover(election subjectName, ttl time.Duration, fault leaderFault, when phase) runner.Case {
	how := leaderFaults[fault]
	return runner.Case{
		Params: report.Params{
			"election": string(election), "ttl": ttl.String(), "fault": string(fault), "phase": string(when),
			"candidates": strconv.Itoa(s.candidates),
		},
		TTL: ttl, Limit: successionLimit(ttl), Processes: how.actors, OwnCluster: how.harm.own(),
		Run: func(ctx context.Context, t *runner.Trial) error {
			record, err := depose(ctx, t, newSeat(t, election, ttl), how.install, when, s.candidates)
			if err != nil {
				return err
			}
			// The TTL decides how long a fault takes; the disk decides for a resignation.
			failover := runner.Lower("failover", report.Seconds).Gated().PortableIf(fault != resignFault)
			failover.Slack = 0.05 // resigning takes a few milliseconds, which a busy machine doubles
			record.measure(t, failover)
			t.Fact("successor", "c0→"+record.successor().Who)
			if how.livesOn {
				t.Measure(runner.Lower("two_leaders", report.Seconds), record.overlap().Seconds())
			}
			// Stock does not promise to tell a leader before its lease expires.
			t.Check(runner.Property{Name: "single_leader"}, runner.HeldUnless(how.livesOn && election == "stock"), history.OneAtATime(record.tenures))
			if s.candidates > 2 {
				t.Check(runner.Property{Name: "successor_order"}, report.Held, history.NextInLine(record.successor(), record.joins))
			}
			return nil
		},
	}
}

func (s *failoverScenario) section() report.Section {
	section := report.Section{
		Scenario: "failover",
		Title:    "Election failover",
		About:    "The time from the fault, or the leader's call to resign, until the next candidate leads.",
		Params:   []string{"election", "ttl", "fault", "phase", "candidates"},
		Charts:   []report.Chart{{Kind: report.Dots, Title: "Failover against the TTL", Of: "failover", Against: "ttl"}},
	}
	columns := spreadColumns("failover", report.Column{Heading: "successor", Fact: "successor"})
	oneLeader := report.Column{Heading: "one leader", Check: "single_leader"}
	if !slices.ContainsFunc(s.faults, func(f leaderFault) bool { return leaderFaults[f].livesOn }) {
		section.Tables = []report.Table{{Columns: append(columns, oneLeader)}}
		return section
	}
	section.About += " A paused leader wakes as soon as it has a successor, and at once asks whether it leads; " +
		"only fencing stops work that it had already begun."
	section.Tables = []report.Table{{Columns: columns}, {Title: "Time for which two believed that they led", Columns: []report.Column{
		{Heading: "median", Metric: "two_leaders"}, {Heading: "max", Metric: "two_leaders", Stat: report.Max}, oneLeader,
	}}}
	return section
}

func (s *failoverScenario) conclude(results []report.Result) string {
	var parts []string
	for _, fault := range s.faults {
		took := extentByTTL(where(results, "fault", fault), "failover")
		if fault == resignFault {
			took = extent(report.Seconds, pool(where(results, "fault", fault), "failover"))
		}
		parts = append(parts, leaderFaults[fault].phrase+" took "+took)
	}
	for _, election := range s.elections {
		overlaps := pool(where(results, "election", election), "two_leaders")
		if both := slices.DeleteFunc(slices.Clone(overlaps), func(s float64) bool { return s == 0 }); len(both) > 0 {
			parts = append(parts, fmt.Sprintf("%s had two leaders in %d of %d trials, for up to %s",
				election, len(both), len(overlaps), report.Seconds.Format(slices.Max(both))))
		} else if len(overlaps) > 0 {
			parts = append(parts, fmt.Sprintf("%s had two leaders in none of %d trials", election, len(overlaps)))
		}
	}
	return "The next in line always took over; " + join(parts, "; ") + "."
}
