package scenarios

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/option"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"
)

var fencingBench = Bench{
	Name:    "fencing",
	Summary: "Freeze a lock's holder past its TTL, and count lost updates with and without fencing",
	Example: "etcdlab bench fencing --lock queue,mutex --ttl 5s --pause 7s",
	Trials:  3,
	New:     func() runner.Experiment { return newFencing() },
}

// wakeOrder is where the woken holder's write lands among its successor's accesses.
type wakeOrder string

const (
	lateOrder    wakeOrder = "late"    // B reads, B writes, A writes
	betweenOrder wakeOrder = "between" // B reads, A writes, B writes
)

type fencingScenario struct {
	locks []subjectName
	ttls  []time.Duration
	pause time.Duration
}

func newFencing() *fencingScenario {
	return &fencingScenario{locks: []subjectName{"queue"}, ttls: []time.Duration{2 * time.Second}, pause: 3 * time.Second}
}

func (s *fencingScenario) Flags(flags *pflag.FlagSet) {
	lockFlag(flags, &s.locks)
	ttlFlag(flags, &s.ttls)
	flags.Var(option.UpTo(2*option.MaxTTL).One(&s.pause), "pause", "how long the holder is frozen; must outlast the TTL")
}

func (s *fencingScenario) Study(_ context.Context, setup runner.Setup) (runner.Study, error) {
	plan, err := s.Plan(setup.Trials)
	return runner.Study{Plans: []runner.Plan{plan}}, err
}

func (s *fencingScenario) Plan(trials int) (runner.Plan, error) {
	plan := runner.Plan{Section: fencingSection, Trials: trials, SideBySide: true, Answer: concludeFencing}
	for _, ttl := range s.ttls {
		if s.pause <= ttl {
			return runner.Plan{}, fmt.Errorf("a pause of %v proves nothing at a TTL of %v, since the holder keeps its lock; use --pause %v or more",
				s.pause, ttl, ttl+time.Second)
		}
		for _, lock := range s.locks {
			for _, mode := range []fencing{noFencing, writeFencing, fullFencing} {
				for _, order := range []wakeOrder{lateOrder, betweenOrder} {
					plan.Cases = append(plan.Cases, s.fencingCase(lock, ttl, mode, order))
				}
			}
		}
	}
	return plan, nil
}

func (s *fencingScenario) fencingCase(lock subjectName, ttl time.Duration, mode fencing, order wakeOrder) runner.Case {
	// A resource that checks only writes has not seen B's token yet when A's write comes first.
	expected := report.Held
	if mode == noFencing || mode == writeFencing && order == betweenOrder {
		expected = report.Violated
	}
	return runner.Case{
		Params: report.Params{
			"lock": string(lock), "ttl": ttl.String(), "pause": s.pause.String(), "fencing": string(mode), "order": string(order),
		},
		TTL: ttl, Limit: s.pause + 30*time.Second, Processes: 1,
		Run: func(ctx context.Context, t *runner.Trial) error {
			record, err := pauseHolder(ctx, t, newSeat(t, lock, ttl), s.pause, mode, order)
			switch {
			case errors.Is(err, errPauseMissed):
				t.Check(runner.Property{Name: "no_lost_update"}, expected, history.Unknown("%v", err))
				return nil
			case errors.Is(err, errNoExclusion):
				t.Check(runner.Property{Name: "mutual_exclusion"}, report.Held, history.Violated("%v", err))
				return nil
			case err != nil:
				return err
			}
			t.Measure(runner.Lower("lost_updates", report.Count), float64(record.accesses.LostUpdates()))
			t.Check(runner.Property{Name: "no_lost_update"}, expected, record.accesses.NoLostUpdate())
			t.Draw(record.timeline())
			return nil
		},
	}
}

var fencingSection = report.Section{
	Scenario: "fencing",
	Title:    "A holder is paused",
	About: "A is frozen between reading a counter and writing it, and B gets the lock. A's write lands after B's (late), " +
		"or between B's read and B's write (between). The counter checks tokens never (off), on writes, or on reads too (full).",
	Params: []string{"lock", "ttl", "pause", "fencing", "order"},
	Tables: []report.Table{{Columns: []report.Column{
		{Heading: "trials", Metric: "lost_updates", Stat: report.Trials},
		{Heading: "lost updates", Metric: "lost_updates", Stat: report.Sum},
		{Heading: "no lost update", Check: "no_lost_update"},
	}}},
}

func concludeFencing(results []report.Result) string {
	lost := func(mode fencing) float64 {
		return report.Sum.Of(pool(where(results, "fencing", mode), "lost_updates"))
	}
	return fmt.Sprintf("Updates lost: %.0f without fencing, %.0f with tokens checked on writes only, %.0f with reads checked too.",
		lost(noFencing), lost(writeFencing), lost(fullFencing))
}
