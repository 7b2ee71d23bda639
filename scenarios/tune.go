package scenarios

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/option"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"

	"github.com/etcdlab/etcdlab/internal/clock"
)

const (
	maxBudget = 10 * time.Minute
	// boundMargin is added to a bound for what a few trials do not show: late timers and a slow commit.
	boundMargin = 100 * time.Millisecond
	// maxEtcdTrials caps the trials that need a cluster each. They inform, and decide nothing.
	maxEtcdTrials = 5
)

// Tuning looks for the longest TTL whose worst failover fits a budget.
type Tuning struct {
	under, survive time.Duration
	election       subjectName
}

// NewTuning returns a tuning that has yet to be given its budget.
func NewTuning() *Tuning { return &Tuning{survive: time.Second, election: "etcdlab"} }

// Flags binds the parameters.
func (s *Tuning) Flags(flags *pflag.FlagSet) {
	flags.Var(option.UpTo(maxBudget).One(&s.under), "under", "the longest failover that you can afford (required)")
	flags.Var(option.UpTo(maxBudget).One(&s.survive), "survive", "a network stall that should not depose a healthy leader")
	flags.Var(option.OneOf(electionFamily.names()...).One(&s.election), "election", "etcdlab's, or etcd's own: stock")
}

// Study asks etcd for its shortest TTL, which follows from its election timeout.
func (s *Tuning) Study(ctx context.Context, setup runner.Setup) (runner.Study, error) {
	if s.under == 0 {
		return runner.Study{}, errors.New("say how long a failover may take, such as --under 5s")
	}
	l, err := setup.Lab()
	if err != nil {
		return runner.Study{}, err
	}
	shortest, err := l.ShortestTTL(ctx)
	if err != nil {
		return runner.Study{}, runner.CannotMeasure(err)
	}
	return s.study(setup.Trials, shortest, setup.Target.Members > 1), nil
}

// study plans the trials for a cluster that grants no TTL below shortest. With killEtcd it also
// has a leader die together with etcd's.
func (s *Tuning) study(trials int, shortest time.Duration, killEtcd bool) runner.Study {
	candidates := runner.Plan{Section: candidateSection, Trials: trials, SideBySide: true, Answer: s.concludeStalls}
	ttls := s.candidates(shortest)
	for _, ttl := range ttls {
		candidates.Cases = append(candidates.Cases, runner.Case{
			Params: report.Params{"election": string(s.election), "ttl": ttl.String(), "survive": s.survive.String()},
			TTL:    ttl, Limit: successionLimit(ttl) + s.survive, Processes: 1,
			Run: func(ctx context.Context, t *runner.Trial) error { return s.try(ctx, t, newSeat(t, s.election, ttl)) },
		})
	}
	study := runner.Study{Plans: []runner.Plan{candidates}, Interpret: func(file *report.File) { s.recommend(file, ttls) }}
	if killEtcd {
		both := failoverScenario{
			elections: []subjectName{s.election}, ttls: ttls, faults: []leaderFault{crashWithEtcdFault},
			phases: []phase{renewalPhase}, candidates: 2,
		}
		study.Plans = append(study.Plans, both.plan(min(trials, maxEtcdTrials)))
	}
	return study
}

// candidates are the longest TTL that could fit, its neighbours, and half of it in case etcd is slow.
func (s *Tuning) candidates(shortest time.Duration) []time.Duration {
	likely := (s.under - runner.ExpiryScan - boundMargin).Truncate(time.Second)
	ttls := []time.Duration{(likely / 2).Truncate(time.Second), likely - time.Second, likely, likely + time.Second}
	for i := range ttls {
		ttls[i] = max(ttls[i], shortest)
	}
	slices.Sort(ttls)
	return slices.Compact(ttls)
}

// try has three leaders meet three fates at once.
func (s *Tuning) try(ctx context.Context, t *runner.Trial, at seat) error {
	var crash, resignation succession
	var deposed float64
	var parts errgroup.Group
	parts.Go(func() (err error) {
		crash, err = depose(ctx, t, at.named("crash"), crashing, renewalPhase, 2)
		return err
	})
	parts.Go(func() (err error) {
		resignation, err = depose(ctx, t, at.named("resign"), resigning, renewalPhase, 2)
		return err
	})
	parts.Go(func() error {
		survived, err := survives(ctx, t, at.named("stall"), s.survive)
		if !survived {
			deposed = 1
		}
		return err
	})
	if err := parts.Wait(); err != nil {
		return err
	}
	crash.measure(t, runner.Lower("failover", report.Seconds).Gated().PortableIf(true))
	resignation.measure(t, runner.Lower("handover", report.Seconds))
	t.Measure(runner.Lower("failover_bound", report.Seconds), failoverBound(at.TTL, crash.vacancy(), resignation.vacancy()).Seconds())
	t.Measure(runner.Lower("deposed", report.Count), deposed)
	t.Check(runner.Property{Name: "single_leader"}, report.Held, history.OneAtATime(crash.tenures))
	return nil
}

// failoverBound assumes the worst luck, whatever the trial had: a whole TTL left, and a whole wait
// for etcd's scan. Deleting the key and telling the successor then takes as long as after a resignation.
func failoverBound(ttl, seen, handover time.Duration) time.Duration {
	return max(seen, ttl+runner.ExpiryScan+handover) + boundMargin
}

// survives stalls a healthy leader's link at a random moment. A stall that falls between two
// renewals has not missed: that luck is part of the odds.
func survives(ctx context.Context, t *runner.Trial, at seat, stall time.Duration) (bool, error) {
	leader, err := takeOverLink(ctx, t, at)
	if err != nil {
		return false, err
	}
	if err := t.Settle(ctx); err != nil {
		return false, err
	}
	if err := randomPhase.await(ctx, t, leader.renewals); err != nil {
		return false, err
	}
	leader.link.Stall()
	if err := await.Sleep(ctx, stall); err != nil {
		return false, err
	}
	leader.link.Resume()
	// The first acknowledgement may be one that the stall had held up, so it takes two.
	for resumed, acks := clock.Now(), 0; acks < 2; {
		select {
		case at := <-leader.renewals:
			if at > resumed {
				acks++
			}
		case <-leader.held.Context().Done():
			return false, context.Cause(ctx)
		}
	}
	return leader.held.Err() == nil, nil
}

var candidateSection = report.Section{
	Scenario: "tune-ttl",
	Title:    "Candidate TTLs",
	About: "A leader is killed just after a renewal, which is the worst moment. The bound also assumes the longest wait for " +
		"etcd's expiry scan and the slowest hand-over seen, and adds 100 ms. Another leader's link stalls at a random moment.",
	Params: []string{"election", "ttl", "survive"},
	Tables: []report.Table{{Columns: spreadColumns("failover",
		report.Column{Heading: "bound", Metric: "failover_bound", Stat: report.Max},
		report.Column{Heading: "deposed by the stall", Metric: "deposed", Stat: report.Sum},
	)}},
	Charts: []report.Chart{{Kind: report.Dots, Title: "Failover against the TTL", Of: "failover", Against: "ttl"}},
}

func (s *Tuning) concludeStalls(results []report.Result) string {
	var parts []string
	for _, result := range results {
		parts = append(parts, deposals(result)+" at TTL "+result.Params["ttl"])
	}
	return fmt.Sprintf("A stall of %v deposed a healthy leader in %s.", s.survive, join(parts, ", "))
}

func deposals(result report.Result) string {
	deposed := result.Metrics["deposed"].Samples
	return fmt.Sprintf("%.0f of %d trials", report.Sum.Of(deposed), len(deposed))
}
