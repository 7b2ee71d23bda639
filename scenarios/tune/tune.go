// Package tune finds the TTLs at which a crashed leader is replaced in time and a healthy one is kept.
package tune

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/bench/option"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/scenarios/benchfailover"
	"github.com/etcdlab/etcdlab/scenarios/probe"
)

const (
	maxBudget = 10 * time.Minute
	// boundMargin is added to a bound for what a few trials do not show: late timers and a slow commit.
	boundMargin = 100 * time.Millisecond
	// maxEtcdTrials caps the trials that need a cluster each. Few are enough, since the bounds assume
	// the worst luck, and what is seen at one TTL counts for the others.
	maxEtcdTrials = 3
)

// Tuning looks for the longest TTL whose worst failover fits a budget. That TTL also has to be long enough
// for a healthy leader to outlast a stall and, on a cluster that can lose its leader, etcd's election.
type Tuning struct {
	under, survive time.Duration
	elections      *subject.Selection
}

// New returns a tuning that has yet to be given its budget.
func New(catalogue subject.Catalogue) *Tuning {
	return &Tuning{survive: time.Second, elections: subject.Select(catalogue.Of(subject.Election), "election")}
}

// Flags binds the parameters.
func (e *Tuning) Flags(flags *pflag.FlagSet) {
	flags.Var(option.UpTo(maxBudget).One(&e.under), "under", "keep every failover within this time (required)")
	flags.Var(option.UpTo(maxBudget).One(&e.survive), "survive", "keep a healthy leader through a network stall this long; 0 leaves the stall out")
	e.elections.Flags(flags, "election", "measure these: election is etcdlab's, and stock is etcd's own")
	e.elections.ServiceFlags(flags, func() time.Duration { return 0 })
}

// Study plans the trials of each candidate TTL.
func (e *Tuning) Study(ctx context.Context, setup runner.Setup) (runner.Study, error) {
	if e.under == 0 {
		return runner.Study{}, errors.New("say how long a failover may take, such as --under 5s")
	}
	elections, err := e.elections.Resolve(ctx, setup)
	if err != nil {
		return runner.Study{}, err
	}
	if slices.ContainsFunc(elections, func(s subject.Subject) bool { return !s.Can(subject.Names) }) {
		return runner.Study{}, errors.New("tune runs several elections in one cluster, so the service's keys have to follow {name}")
	}
	shortest, err := bench.ShortestTTL(ctx, setup)
	if err != nil {
		return runner.Study{}, err
	}
	s := newTTLSearch(e.under, e.survive, elections, subject.TTL(shortest, elections...), setup.Target)
	study := runner.Study{Plans: s.plans(setup.Trials), Interpret: s.recommend}
	if len(setup.Target.Endpoints) > 0 {
		study.Plans = append(study.Plans, probe.Plan(1))
	}
	return study, nil
}

// ttlSearch is a tuning on a given cluster.
type ttlSearch struct {
	under, survive time.Duration
	elections      []subject.Subject
	target         lab.Config
	// strikesEtcd says that the cluster is ours, and outlives the loss of its leader.
	strikesEtcd bool
	ttls        []time.Duration
}

// newTTLSearch tries the TTLs around each end of the window, as far as arithmetic can foresee them.
func newTTLSearch(under, survive time.Duration, elections []subject.Subject, shortest time.Duration, target lab.Config) *ttlSearch {
	s := &ttlSearch{under: under, survive: survive, elections: elections, target: target, strikesEtcd: len(target.Endpoints) == 0 && target.Members >= 3}
	const second = time.Second
	if longest := under - runner.ExpiryScan - boundMargin; s.strikesEtcd {
		// Most clients renew after a third of the TTL, so two thirds of it have to outlast the election.
		longest, least := longest-s.etcdsDelay(), 3*s.longestElection()/2+second
		s.ttls = []time.Duration{longest - second, longest, least, least + second, least + 2*target.Conditions.Election()}
	} else {
		s.ttls = []time.Duration{longest / 2, longest - second, longest, longest + second} // The half is in case etcd is slow.
	}
	for i, ttl := range s.ttls {
		s.ttls[i] = max(ttl.Truncate(second), shortest)
	}
	slices.Sort(s.ttls)
	s.ttls = slices.Compact(s.ttls)
	return s
}

// longestElection is the worst luck in one round of votes: each follower waits for a random time of
// one to two election timeouts before it stands.
func (s *ttlSearch) longestElection() time.Duration {
	return 2*s.target.Conditions.Election() + 2*s.target.Conditions.Commit()
}

// etcdsDelay is the most that the death of etcd's leader adds to a failover. Its successor starts
// every TTL afresh, and adds one election timeout.
func (s *ttlSearch) etcdsDelay() time.Duration {
	return s.longestElection() + s.target.Conditions.Election()
}

func (s *ttlSearch) plans(trials int) []runner.Plan {
	alone := runner.Plan{Section: candidateSection, Trials: trials, SideBySide: true, Answer: s.answerStalls}
	withEtcd := runner.Plan{Section: withEtcdSection, Trials: min(trials, maxEtcdTrials), SideBySide: true}
	for _, election := range s.elections {
		for _, ttl := range s.ttls {
			script := benchfailover.Script{Subject: election, TTL: ttl, Fault: benchfailover.Crash, Phase: bench.AtRenewal, Waiters: 1}
			alone.Cases = append(alone.Cases, s.candidateCase(script))
			withEtcd.Cases = append(withEtcd.Cases, s.withEtcdCase(script))
		}
	}
	if !s.strikesEtcd {
		return []runner.Plan{alone}
	}
	return []runner.Plan{alone, withEtcd}
}

var candidateSection = report.Section{
	Scenario: "tune-ttl",
	Title:    "Candidate TTLs",
	About:    "A leader is killed just after a renewal, which is the worst moment. Another leader's network stalls at a random moment.",
	Params:   []string{"election", "ttl", "survive"},
	Tables: []report.Table{{Columns: bench.SpreadColumns("failover",
		report.Column{Heading: "bound", Metric: "failover_bound", Stat: report.Max, Explain: "This is a failover with the longest wait for etcd's expiry scan and the slowest hand-over seen, and 100 ms more."},
		report.Column{Heading: "deposed by the stall", Metric: "deposed", Stat: report.Sum},
		benchfailover.ResolutionColumn,
	)}},
	Charts: []report.Chart{{Kind: report.Dots, Title: "Failover against the TTL", Of: "failover", Against: "ttl"}},
}

var withEtcdSection = report.Section{
	Scenario: "failover",
	Title:    "etcd's leader dies too",
	About:    fmt.Sprintf("A leader is killed together with etcd's leader, while %d healthy leaders of other elections try to outlast that.", healthyLeaders),
	Params:   []string{"election", "ttl", "fault", "phase", "candidates"},
	Tables: []report.Table{{Columns: bench.SpreadColumns("failover",
		report.Column{Heading: "etcd's election", Metric: "etcd_election", Stat: report.Max},
		report.Column{Heading: "renewal lag", Metric: "renewal_lag", Stat: report.Max, Explain: "After that election, a healthy leader took this much longer to renew its lease."},
		report.Column{Heading: "healthy leaders lost", Metric: "sessions_lost", Stat: report.Sum},
		report.Column{Heading: "of", Metric: "sessions", Stat: report.Sum},
	)}},
}

func (s *ttlSearch) answerStalls(results []report.Result) string {
	var parts []string
	for _, ttl := range bench.NamesOf(results, "ttl", nil) {
		parts = append(parts, deposals(bench.Where(results, "ttl", ttl))+" at TTL "+ttl)
	}
	return fmt.Sprintf("A stall of %v deposed a healthy leader in %s.", s.survive, words.And(parts))
}

func deposals(results []report.Result) string {
	deposed := bench.Pool(results, "deposed")
	if len(deposed) == 0 {
		return "an unknown number of trials"
	}
	return fmt.Sprintf("%.0f of %d trials", report.Sum.Of(deposed), len(deposed))
}
