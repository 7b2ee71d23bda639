package scenarios

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/report"
)

var locksBench = Bench{
	Name:    "locks",
	Summary: "Let threads take turns at a lock: throughput, requests, waits and fairness",
	Example: "etcdlab bench locks --lock queue,mutex --threads 2,20",
	Trials:  1,
	New:     func() Scenario { return newLocks() },
}

const (
	maxThreads    = 20_000
	maxIterations = 1_000_000
)

type locksScenario struct {
	locks      []subjectName
	threads    []int
	ttls       []time.Duration
	iterations int
	hold       time.Duration
	backoff    time.Duration
}

func newLocks() *locksScenario {
	return &locksScenario{
		locks: []subjectName{"cas", "queue", "mutex"}, threads: []int{20}, ttls: []time.Duration{10 * time.Second},
		iterations: 15, hold: 5 * time.Millisecond, backoff: defaultBackoff,
	}
}

func (s *locksScenario) Flags(flags *pflag.FlagSet) {
	lockFlag(flags, &s.locks)
	flags.Var(Between(1, maxThreads).List(&s.threads), "threads", "contenders, each with its own session")
	flags.Var(Between(1, maxIterations).One(&s.iterations), "iterations", "acquisitions per thread")
	flags.Var(upTo(time.Minute).One(&s.hold), "hold", "time spent inside the lock")
	flags.Var(upTo(time.Minute).One(&s.backoff), "backoff", "longest random pause between two tries of the cas lock")
	ttlFlag(flags, &s.ttls)
}

func (s *locksScenario) Plan(trials int) (Plan, error) {
	plan := Plan{Section: locksSection, Trials: trials, Conclude: concludeLocks}
	for _, threads := range s.threads {
		if threads*s.iterations < 2 {
			return Plan{}, errors.New("one acquisition proves nothing; use --iterations 2 or more")
		}
		for _, ttl := range s.ttls {
			for _, lock := range s.locks {
				plan.Cases = append(plan.Cases, s.contention(lock, threads, ttl))
			}
		}
	}
	return plan, nil
}

func (s *locksScenario) contention(lock subjectName, threads int, ttl time.Duration) Case {
	// Ample for the slowest known behaviour: stock's 100 ms a round, and a slow disk's 20 ms a turn.
	round := 100*time.Millisecond + s.backoff + time.Duration(threads)*(s.hold+20*time.Millisecond)
	limit := min(30+float64(s.iterations+1)*round.Seconds(), (24 * time.Hour).Seconds())
	return Case{
		Params: report.Params{
			"lock": string(lock), "threads": strconv.Itoa(threads), "iterations": strconv.Itoa(s.iterations),
			"hold": s.hold.String(), "backoff": s.backoff.String(), "ttl": ttl.String(),
		},
		TTL: ttl, Limit: time.Duration(limit) * time.Second,
		Run: func(ctx context.Context, t *Trial) error {
			at := t.seat(lock, ttl)
			at.Backoff = s.backoff
			var meter lab.Meter
			contenders, err := gather(ctx, t, at, threads, &meter)
			if err != nil {
				return err
			}
			if _, err := takeTurns(ctx, contenders, 1, 0); err != nil {
				return fmt.Errorf("warming up: %w", err)
			}
			meter.Take()
			turns, err := takeTurns(ctx, contenders, s.iterations, s.hold)
			if err != nil {
				return err
			}
			return turns.record(t, lock.find(), meter.Take())
		},
	}
}

func (taken *turns) record(t *Trial, lock subject, requests lab.Requests) error {
	acquisitions := float64(taken.witness.Entries())
	t.measure(higher("acquisitions", report.Count), acquisitions)
	t.measure(lower("elapsed", report.Seconds), taken.elapsed.Seconds())
	t.measure(higher("throughput", report.PerSecond).headline(), acquisitions/taken.elapsed.Seconds())
	// How often a lock without a queue must retry depends on the machine's speed.
	t.measure(lower("requests", report.Count).headline().portable(lock.queued), float64(requests.Total()))
	for kind, count := range requests {
		t.measure(lower("requests_"+lab.RequestKind(kind).String(), report.Count), float64(count))
	}
	t.measure(lower("max_holders", report.Count), float64(taken.witness.MostInside()))
	t.check("mutual_exclusion", report.Held, taken.witness.MutualExclusion())
	if lock.queued {
		if share, known := taken.witness.FIFOShare(); known {
			t.measure(higher("fifo_share", report.Share), share)
		}
		t.check("fifo", report.Held, taken.witness.FIFO())
	}
	return t.distribute("wait", taken.waits)
}

var locksSection = report.Section{
	Scenario: "locks",
	Title:    "Locks under contention",
	About:    "Each thread acquires, holds and releases, again and again.",
	Params:   []string{"lock", "threads", "iterations", "hold", "backoff", "ttl"},
	Tables: []report.Table{{Columns: []report.Column{
		{Heading: "most holders", Metric: "max_holders", Stat: report.Max},
		{Heading: "total", Metric: "elapsed"},
		{Heading: "rate", Metric: "throughput"},
		{Heading: "requests", Metric: "requests"},
		{Heading: "wait p50", Metric: "wait_p50"},
		{Heading: "p99", Metric: "wait_p99"},
		{Heading: "max", Metric: "wait_max", Stat: report.Max},
		{Heading: "FIFO", Metric: "fifo_share", Stat: report.Min},
	}}, {Title: "Requests by kind; the last two are not part of the total", Columns: []report.Column{
		{Heading: "txn", Metric: "requests_txn"},
		{Heading: "get", Metric: "requests_get"},
		{Heading: "put", Metric: "requests_put"},
		{Heading: "delete", Metric: "requests_delete"},
		{Heading: "watch", Metric: "requests_watch"},
		{Heading: "watch cancel", Metric: "requests_watch_cancel"},
		{Heading: "lease", Metric: "requests_lease"},
	}}},
	Charts: []report.Chart{{Kind: report.Percentiles, Title: "Wait for the lock", Of: "wait"}},
}

func concludeLocks(results []report.Result) string {
	threads := results[len(results)-1].Params["threads"]
	results = where(results, "threads", threads)
	fastest := slices.MaxFunc(results, byMedian("throughput"))
	steadiest := slices.MinFunc(results, byMedian("wait_p99"))
	rate := report.PerSecond.Format(median(fastest, "throughput"))
	wait := report.Seconds.Format(median(steadiest, "wait_p99"))
	lead := fmt.Sprintf("Never two holders; at --threads %s, %s", threads, fastest.Params["lock"])
	switch {
	case len(results) == 1:
		return fmt.Sprintf("%s reached %s, with a p99 wait of %s.", lead, rate, wait)
	case fastest.Params["lock"] == steadiest.Params["lock"]:
		return fmt.Sprintf("%s had the best rate (%s) and p99 wait (%s).", lead, rate, wait)
	default:
		return fmt.Sprintf("%s had the best rate (%s) and %s the best p99 wait (%s).", lead, rate, steadiest.Params["lock"], wait)
	}
}
