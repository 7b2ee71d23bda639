package search

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// Longest bounds --search and --soak.
const Longest = 6 * time.Hour

// replayCopies is how often --replay runs its schedule, since a failure may depend on a race.
const replayCopies = 6

// Settings say what to do to each subject.
type Settings struct {
	TTL time.Duration
	// Budget is the time for the search or the soak. With 0, a search takes as long as every single fault needs.
	Budget time.Duration
	Soak   bool
	// Replay, if set, is the only schedule to run.
	Replay *Schedule
	// UntilFirst ends the search at its first finding.
	UntilFirst bool
}

// Accepts reports whether a subject can be searched.
func Accepts(s subject.Subject) bool { return s.Kind != subject.Registry && !s.Control }

// Plan searches or soaks the subjects, one after the other.
func Plan(subjects []subject.Subject, settings Settings, setup runner.Setup) (runner.Plan, error) {
	if shortest := settings.TTL + 3*time.Second; settings.Soak && settings.Budget < shortest {
		return runner.Plan{}, fmt.Errorf("a soak of %v proves nothing at a TTL of %v; use --soak %v or more", settings.Budget, settings.TTL, shortest)
	}
	if settings.Replay != nil {
		for _, f := range settings.Replay.allFaults() {
			if err := impossible(f, setup.Target); err != nil {
				return runner.Plan{}, fmt.Errorf("the fault %s: %w", f.name, err)
			}
			if (f == freezeMain || f == killAll) && slices.ContainsFunc(subjects, func(s subject.Subject) bool { return !s.Can(subject.Family) }) {
				return runner.Plan{}, fmt.Errorf("the fault %s is only for a --service", f.name)
			}
		}
	}
	plan := runner.Plan{Section: settings.section(), Trials: 1, SideBySide: settings.Soak}
	for _, s := range subjects {
		if settings.Replay != nil && !s.Can(settings.Replay.workload.needs...) {
			return runner.Plan{}, fmt.Errorf("%s lacks the abilities %v, which that workload needs", s.Name, s.Lacks(settings.Replay.workload.needs...))
		}
		params := report.Params{"subject": s.Name, "ttl": settings.TTL.String()}
		if s.Reaped {
			params["reap"] = "true"
		}
		if settings.Soak {
			params["soak"] = settings.Budget.String()
		}
		plan.Cases = append(plan.Cases, runner.Case{
			Params: params, TTL: settings.TTL, Limit: runner.LongestTrial, Processes: 3 * soakLanes * max(s.Cost(), 1) / 2, Connections: 18 * soakLanes,
			Run: func(ctx context.Context, t *runner.Trial) error { return settings.run(ctx, t, s) },
		})
	}
	return plan, nil
}

func (settings Settings) run(ctx context.Context, t *runner.Trial, subj subject.Subject) error {
	t.TolerateAnything() // Each of its own trials is repeated if it was disturbed.
	etcd, err := t.Connect(t.Lab.Instrument())
	if err != nil {
		return err
	}
	s := &search{
		Settings: settings, ctx: ctx, runner: t, subject: subj, target: t.Lab.Config(), givenTTL: settings.TTL, ttl: settings.TTL,
		shared: &site{lab: t.Lab, etcd: etcd}, recorded: map[*workload][]sighting{}, suspects: map[history.Cause][]finding{},
		verdicts: map[history.Cause]verdict{}, considered: map[history.Cause]finding{},
		pacer: newPacer(ctx, subj.Cost(), func(ctx context.Context) error {
			_, err := etcd.Get(ctx, t.Prefix)
			return err
		}),
	}
	s.allow(cmp.Or(settings.Budget, defaultTTLs*settings.TTL))
	switch {
	case settings.Replay != nil:
		s.report(s.replay(*settings.Replay))
	case settings.Soak:
		s.soak()
		s.report(s.confirm())
	default:
		s.systematic()
		s.report(s.confirm())
	}
	return nil
}

// replay runs one schedule. A failure stands if it is seen twice, or if no starved process can explain it.
func (s *search) replay(schedule Schedule) (verdicts []verdict) {
	s.record(again) // for the real TTL
	s.coverage, s.suspects = coverage{}, map[history.Cause][]finding{}
	count := s.affordable(replayCopies)
	if schedule.strikesEtcd() && len(schedule.strikes) > 1 { // These run one after the other.
		count = 2
	}
	outcomes := s.performAll(slices.Repeat([]Schedule{schedule}, count))
	s.coverage.partial = !slices.ContainsFunc(outcomes, func(o outcome) bool { return len(o.landed.strikes) == len(schedule.strikes) })
	for _, found := range s.unsettled(false) {
		if f := slices.MinFunc(found, byGravity); len(found) > 1 && !f.disturbed {
			verdicts = append(verdicts, verdict{finding: f, confirmed: true, replayed: true, seen: len(found)})
		} else {
			verdicts = append(verdicts, s.confirmCause(found))
		}
	}
	return verdicts
}

func (s *search) replayCommand(schedule Schedule) string {
	words := slices.Concat([]string{"etcdlab", "check"}, s.subject.Naming(), []string{"--ttl", s.givenTTL.String()}, s.target.Flags())
	return s.runner.Redact(shellescape.QuoteCommand(append(words, "--replay", schedule.String())))
}
