package scenarios

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"
)

const maxSoak = 6 * time.Hour

func (c *Check) planSoak(chosen []subject, trials int, target lab.Config) (runner.Plan, error) {
	if len(c.traps) > 0 {
		return runner.Plan{}, errors.New("--soak runs instead of the traps; leave out one of --soak and --traps")
	}
	if shortest := openingPause(c.ttl) + time.Second; c.soak < shortest {
		return runner.Plan{}, fmt.Errorf("a soak of %v proves nothing at a TTL of %v; use --soak %v or more", c.soak, c.ttl, shortest)
	}
	// The members suffer whatever can be done to them.
	harm, faults := Harmless, clientFaults
	if MemberFaults.check(target) == nil {
		harm, faults = MemberFaults, slices.Concat(faults, memberFaults)
	}
	if Partitions.check(target) == nil {
		harm, faults = Partitions, slices.Concat(faults, partitionFaults)
	}
	plan := runner.Plan{Section: soakSection, Trials: trials, SideBySide: true, Answer: concludeSoak}
	for _, s := range chosen {
		if !anyLock(s) {
			if len(c.subjects) > 0 {
				return runner.Plan{}, fmt.Errorf("%s cannot be soaked; choose among %s", s.title(), join(lockFamily.names(), ", "))
			}
			continue
		}
		for _, mode := range []fencing{fullFencing, noFencing} {
			plan.Cases = append(plan.Cases, runner.Case{
				Params: report.Params{"subject": string(s.name), "fencing": string(mode), "soak": c.soak.String(), "ttl": c.ttl.String()},
				TTL:    c.ttl, Limit: c.soak + 2*recovery(c.ttl) + time.Minute, Processes: soakWorkers, OwnCluster: harm.own(),
				Run: func(ctx context.Context, t *runner.Trial) error {
					// Every case of a run gets the same schedule, so a seed replays it for one subject too.
					random := rand.New(rand.NewPCG(uint64(t.Seed), uint64(t.Index)))
					at := newSeat(t, s.name, c.ttl)
					at.Reads = 0.25
					return soak(ctx, t, at, mode, newSchedule(random, faults, c.soak, c.ttl))
				},
			})
		}
	}
	return plan, nil
}

// recovery is ample for dead workers' leases to expire, and for etcd's own time-outs to pass.
func recovery(ttl time.Duration) time.Duration { return 3*ttl + 20*time.Second }

func soak(ctx context.Context, t *runner.Trial, at seat, mode fencing, faults schedule) error {
	t.TolerateAnything()
	etcd, err := t.Connect(t.Lab.Instrument())
	if err != nil {
		return err
	}
	crew := &crew{counter: counter{fencing: mode}, ambushes: make(chan func(*worker))}
	for i := range soakWorkers {
		link, err := t.Link()
		if err != nil {
			return err
		}
		crew.workers = append(crew.workers, &worker{name: fmt.Sprintf("w%d", i+1), link: link})
	}
	ctx, dismiss := context.WithCancel(ctx)
	defer dismiss()
	running, ctx := errgroup.WithContext(ctx)
	for _, w := range crew.workers {
		at.Seed = t.Rand.Uint64()
		own := at
		running.Go(func() error { return crew.serve(ctx, t, w, own) })
	}
	striker := &striker{crew: crew, cluster: t.Lab, etcd: etcd, landed: map[faultTarget]int{}}
	var exclusion, progress history.Judgement
	running.Go(func() error {
		// Under faults two may be inside with no lock to blame, so exclusion is judged before the first.
		stuck, err := crew.awaitTurns(ctx, recovery(at.TTL))
		if exclusion = crew.witness.MutualExclusion(); stuck != nil {
			progress = history.Violated("%s never got the lock, even before any fault", join(stuck, ", "))
		} else if err == nil {
			progress, err = striker.endure(ctx, faults, recovery(at.TTL))
		}
		if err == nil {
			dismiss()
		}
		return err
	})
	if err := running.Wait(); err != nil {
		return err
	}
	t.Fact("schedule", faults.digest())
	t.Check(runner.Property{Name: "mutual_exclusion"}, report.Held, exclusion)
	t.Check(runner.Property{Name: "progress"}, report.Held, progress)
	t.Measure(runner.Higher("acquisitions", report.Count), float64(crew.witness.Entries()))
	recordFaults(t, striker.landed)
	recordCounter(t, mode, crew.counter.accesses())
	return nil
}

// endure strikes the faults, and judges whether every worker gets its turn afterwards.
func (s *striker) endure(ctx context.Context, faults schedule, limit time.Duration) (history.Judgement, error) {
	if err := s.run(ctx, faults); err != nil {
		return history.Judgement{}, err
	}
	calm := time.Now()
	stuck, err := s.awaitTurns(ctx, limit)
	if err != nil || stuck == nil {
		return history.Held("every worker had had a turn %s after the last fault", seconds(time.Since(calm))), err
	}
	if _, err := s.cluster.Verify(ctx, longTTL); err != nil {
		return history.Unknown("etcd itself did not recover: %v", err), nil
	}
	return history.Violated("%s got no turn in the %v after the last fault", join(stuck, ", "), limit), nil
}

func recordFaults(t *runner.Trial, landed map[faultTarget]int) {
	total := 0
	for _, target := range []faultTarget{onHolder, onWaiter, onLink, onMember} {
		t.Measure(runner.Higher("faults_"+string(target), report.Count), float64(landed[target]))
		total += landed[target]
	}
	t.Measure(runner.Higher("faults", report.Count), float64(total))
}

func recordCounter(t *runner.Trial, mode fencing, accesses history.Accesses) {
	refused := slices.DeleteFunc(slices.Clone(accesses), func(a history.Access) bool { return !a.Refused })
	t.Measure(runner.Lower("refused", report.Count), float64(len(refused)))
	t.Measure(runner.Lower("lost_updates", report.Count), float64(accesses.LostUpdates()))

	judgement, expected := accesses.NoLostUpdate(), report.Violated
	if mode == fullFencing {
		expected = report.Held
		if judgement.Verdict == report.Held && len(refused) == 0 {
			judgement = history.Unknown("no stale holder ever reached the counter, so fencing was not put to the test")
		}
	}
	t.Check(runner.Property{Name: "no_lost_update"}, expected, judgement)
	if proof := accesses.ShortestLoss(); proof != nil {
		var story history.Story
		for i, kind := range []report.SpanKind{report.SpanWaiting, report.SpanActive, report.SpanHarm} {
			access := proof[i]
			story.Add(history.Step{
				Who: fmt.Sprintf("%s(%d)", access.Who, access.Token), What: fmt.Sprint(access.Verb(), " ", access.Value), Kind: kind, At: access.At,
			})
		}
		t.Draw(story.Timeline("The shortest stretch that loses an update", 0))
	}
}

var soakSection = report.Section{
	Scenario: "soak",
	Title:    "The soak",
	About: "Five workers increment a counter under the lock while holders, waiters, links and members suffer random faults. " +
		"The same lock without fencing is the control. --seed replays the schedule.",
	Params: []string{"subject", "fencing", "soak", "ttl"},
	Tables: []report.Table{{Columns: []report.Column{
		{Heading: "faults", Metric: "faults", Stat: report.Sum},
		{Heading: "acquisitions", Metric: "acquisitions", Stat: report.Sum},
		{Heading: "refused", Metric: "refused", Stat: report.Sum},
		{Heading: "lost", Metric: "lost_updates", Stat: report.Sum},
		{Heading: "no lost update", Check: "no_lost_update"},
		{Heading: "progress", Check: "progress"},
	}}, {Title: "Faults that landed", Columns: []report.Column{
		{Heading: "holder", Metric: "faults_holder", Stat: report.Sum},
		{Heading: "waiter", Metric: "faults_waiter", Stat: report.Sum},
		{Heading: "link", Metric: "faults_link", Stat: report.Sum},
		{Heading: "member", Metric: "faults_member", Stat: report.Sum},
		{Heading: "schedule", Fact: "schedule"},
	}}},
}

func concludeSoak(results []report.Result) string {
	sum := func(mode fencing, metric string) string {
		return report.Count.Format(report.Sum.Of(pool(where(results, "fencing", mode), metric)))
	}
	return fmt.Sprintf("With fencing, %s faults lost no update and left nobody stuck; without it, %s lost %s.",
		sum(fullFencing, "faults"), sum(noFencing, "faults"), sum(noFencing, "lost_updates"))
}
