package benchfailover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/bench/option"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

// Command is "etcdlab bench failover".
var Command = bench.Command{
	Name:    "failover",
	Summary: "Take an election's leader away, and time how long the next one takes",
	Example: "etcdlab bench failover --ttl 5s,30s --fault crash",
	Trials:  20,
	New:     func(c subject.Catalogue) runner.Experiment { return newFailover(c) },
}

const maxCandidates = 20

type experiment struct {
	elections           *subject.Selection
	ttls                bench.TTLs
	faults              []*Fault
	phases              []bench.Phase
	candidates, backlog int
	reap                bool
}

func newFailover(catalogue subject.Catalogue) *experiment {
	return &experiment{
		elections: subject.Select(catalogue.Of(subject.Election), "election", "stock"), ttls: bench.DefaultTTLs(2*time.Second, 5*time.Second),
		faults: []*Fault{&Crash, &Resign}, phases: []bench.Phase{bench.AtRandom}, candidates: 3,
	}
}

func (e *experiment) Flags(flags *pflag.FlagSet) {
	e.elections.Flags(flags, "election", "measure these: election is etcdlab's, and stock is etcd's own")
	e.elections.ServiceFlags(flags, e.ttls.Shortest)
	flags.Var(option.OneOf(Faults...).List(&e.faults), "fault",
		"take the leader away by crash, resign, pause, cut-off, or crash-with-etcd (needs --members 3); crash-main and pause-main spare what a service has started")
	flags.Var(option.Between(2, maxCandidates).One(&e.candidates), "candidates", "run this many candidates, the leader included")
	e.ttls.Bind(flags)
	bench.PhaseFlag(flags, &e.phases)
	BacklogFlag(flags, &e.backlog)
	ReapFlag(flags, &e.reap)
}

func (e *experiment) Study(ctx context.Context, setup runner.Setup) (runner.Study, error) {
	if err := CheckBacklog(e.backlog, setup); err != nil {
		return runner.Study{}, err
	}
	if e.backlog > 0 && slices.Contains(e.faults, &CrashWithEtcd) {
		return runner.Study{}, errors.New("a new leader of etcd starts every lease afresh, which undoes a --backlog; leave out that or crash-with-etcd")
	}
	elections, err := e.elections.Resolve(ctx, setup)
	if err != nil {
		return runner.Study{}, err
	}
	for _, fault := range e.faults {
		if fault.mainAlone && slices.ContainsFunc(elections, func(s subject.Subject) bool { return !s.Can(subject.Family) }) {
			return runner.Study{}, fmt.Errorf("the fault %s is only for a --service; leave it out, or the other elections", fault)
		}
	}
	ttls, err := e.ttls.Resolve(ctx, setup, elections...)
	if err != nil {
		return runner.Study{}, err
	}
	plan := runner.Plan{Section: failoverSection(e.faults...), Trials: setup.Trials, SideBySide: true, Answer: answerFailover}
	for _, fault := range e.faults {
		for _, ttl := range ttls {
			for _, phase := range e.phases {
				for _, election := range BesideReaped(elections, e.reap) {
					script := Script{Subject: election, TTL: ttl, Fault: *fault, Phase: phase, Waiters: e.candidates - 1}
					if fault.Expires {
						script.Backlog = e.backlog
					}
					plan.Cases = append(plan.Cases, Case(script, setup.Target.Conditions))
				}
			}
		}
	}
	return runner.Study{Plans: []runner.Plan{plan}}, nil
}

// Case times one election's failover, and judges it.
func Case(script Script, conditions lab.Conditions) runner.Case {
	params := Params("election", script)
	params["fault"], params["candidates"] = script.Fault.String(), strconv.Itoa(1+script.Waiters)
	return script.Case(params, conditions, func(t *runner.Trial, record Record) {
		record.Measure(t, script.Metric("failover"))
		t.Fact("successor", "c0→"+record.Successor().Who)
		judgeSingleLeader(t, script, record)
		switch {
		case script.Waiters == 1:
		case !script.Subject.Can(subject.FIFO):
			bench.LeaveOutOrder(t, script.Subject, bench.SuccessorOrder)
		case record.Joins == nil:
			t.LeaveOut(bench.SuccessorOrder.Name, bench.OrderNotShown)
		default:
			t.Check(bench.SuccessorOrder, report.Held, history.FirstInQueue(record.Successor(), record.Joins))
		}
	})
}

// whyUntold says, for each ability, why a leader that lacks it cannot be judged when it lives on.
var whyUntold = map[subject.Ability]string{
	subject.Lost:   "its driver does not say when the leadership may be lost; give it the ability lost",
	subject.Probed: "a frozen driver can say nothing until it wakes; bench fencing shows what a pause costs",
}

func judgeSingleLeader(t *runner.Trial, script Script, record Record) {
	fault, judgement := script.Fault, history.OneAtATime(record.Tenures)
	if told := script.Subject.Can(fault.SaysLoss); fault.LivesOn && told {
		t.Measure(runner.Lower("two_leaders", report.Seconds), record.Overlap().Seconds())
	} else if fault.LivesOn && judgement.Verdict != report.Violated {
		t.LeaveOut(bench.SingleLeader.Name, whyUntold[fault.SaysLoss])
		return
	}
	// A service cannot be asked the moment it wakes, and what it did until then is for fencing to stop. It has a TTL to step down.
	onlyFencing := fault.freezes && script.Subject.Can(subject.Polled) && record.Overlap() <= script.TTL+history.NoticeSlack
	t.Check(bench.SingleLeader, runner.HeldUnless(onlyFencing || fault.LivesOn && script.Subject.HasFlaw("cut-off")), judgement)
}

func failoverSection(faults ...*Fault) report.Section {
	section := report.Section{
		Scenario: "failover",
		Title:    "Election failover",
		About:    "Each time runs from the fault, or the call to resign, until the next candidate leads.",
		Params:   []string{"election", "ttl", "fault", "phase", "candidates", "backlog", "reap"},
		Charts:   []report.Chart{{Kind: report.Dots, Title: "Failover against the TTL", Of: "failover", Against: "ttl"}},
	}
	columns := bench.SpreadColumns("failover", report.Column{Heading: "successor", Fact: "successor", Explain: "c0 was the leader, and c1 had waited longest."}, ResolutionColumn)
	oneLeader := report.Column{Heading: "one leader", Check: bench.SingleLeader.Name}
	if !slices.ContainsFunc(faults, func(f *Fault) bool { return f.LivesOn }) {
		section.Tables = []report.Table{{Columns: append(columns, oneLeader)}}
		return section
	}
	section.About += " A paused leader wakes as soon as it has a successor, and at once asks whether it leads."
	section.Tables = []report.Table{
		{Columns: append(columns, report.Column{Heading: "max overlap", Metric: "two_leaders", Stat: report.Max}, oneLeader)},
		{Title: "Time for which two candidates both acted as the leader", Columns: bench.SpreadColumns("two_leaders")},
	}
	return section
}

func answerFailover(everything []report.Result) string {
	results, reaped := SplitReaped(everything, "election", "failover")
	var times, overlaps []string
	for _, fault := range Faults {
		if cases := bench.Where(results, "fault", fault.Name); len(cases) > 0 && fault.Expires {
			times = append(times, "After "+fault.Phrase+", failover took "+bench.ExtentByTTL(cases, "failover")+".")
		} else if len(cases) > 0 {
			times = append(times, "After "+fault.Phrase+", failover took "+bench.Extent(report.Seconds, bench.Pool(cases, "failover"))+".")
		}
	}
	answer := strings.Join(times, " ") + reaped
	for _, election := range bench.NamesOf(results, "election", nil) {
		all := bench.Pool(bench.Where(everything, "election", election), "two_leaders")
		if both := slices.DeleteFunc(slices.Clone(all), func(seconds float64) bool { return seconds == 0 }); len(both) > 0 {
			overlaps = append(overlaps, fmt.Sprintf("%s had two leaders in %d of %d trials, for up to %s", election, len(both), len(all), report.Seconds.Format(slices.Max(both))))
		} else if len(all) > 0 {
			overlaps = append(overlaps, fmt.Sprintf("%s never had two leaders in %s", election, words.Plural(strconv.Itoa(len(all)), "trial")))
		}
	}
	if len(overlaps) > 0 {
		return answer + " While the old leader lived on, " + strings.Join(overlaps, "; ") + "." +
			words.When(len(bench.Where(results, "fault", Pause.Name)) > 0, " Only fencing stops work that a paused leader had already begun.")
	}
	return answer + WhyBlocked(results)
}
