package scenarios

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/option"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/wire"
	"github.com/etcdlab/etcdlab/report"
)

var locksBench = Bench{
	Name:    "locks",
	Summary: "Let threads take turns at a lock: throughput, requests, waits and fairness",
	Example: "etcdlab bench locks --lock queue,mutex --threads 1,2,20,200 --hold 0",
	Trials:  1,
	New:     func() runner.Experiment { return newLocks() },
}

const (
	maxThreads     = 20_000
	maxConnections = 1000
	maxIterations  = 1_000_000
	maxRate        = 1_000_000
	longestTrial   = 24 * time.Hour
)

type locksScenario struct {
	workload
	locks       []subjectName
	threads     []int
	ttls        []time.Duration
	backoff     time.Duration
	reads       float64
	connections int
	timeout     time.Duration
}

func newLocks() *locksScenario {
	return &locksScenario{
		workload: workload{iterations: 15, hold: 5 * time.Millisecond},
		locks:    []subjectName{"cas", "queue", "mutex", "handoff"}, threads: []int{20}, ttls: []time.Duration{10 * time.Second},
		backoff: defaultBackoff, reads: 0.9, connections: 1,
	}
}

func (s *locksScenario) Flags(flags *pflag.FlagSet) {
	lockFlag(flags, &s.locks)
	flags.Var(option.Between(1, maxThreads).List(&s.threads), "threads", "contenders, each with its own session")
	flags.Var(option.Between(1, maxIterations).One(&s.iterations), "iterations", "acquisitions per thread")
	flags.Var(option.UpTo(time.Minute).One(&s.hold), "hold", "time spent inside the lock")
	flags.Var(option.UpTo(time.Minute).One(&s.backoff), "backoff", "longest random pause between two tries of the cas lock")
	flags.Var(option.Decimal(0, 1).One(&s.reads), "reads", "share of the rw lock's acquisitions that only read")
	flags.Var(option.Decimal(0.01, maxRate).One(&s.rate), "rate", "arrivals a second, with waits counted from when each was due")
	flags.Var(option.Between(1, maxConnections).One(&s.connections), "connections", "clients that the threads share, if there are as many threads")
	flags.Var(option.UpTo(longestTrial).One(&s.timeout), "timeout", "time for one trial (default: ample for the workload)")
	ttlFlag(flags, &s.ttls)
}

func (s *locksScenario) Study(_ context.Context, setup runner.Setup) (runner.Study, error) {
	plan, err := s.Plan(setup.Trials)
	return runner.Study{Plans: []runner.Plan{plan}}, err
}

func (s *locksScenario) Plan(trials int) (runner.Plan, error) {
	plan := runner.Plan{Section: s.section(), Trials: trials, Answer: concludeLocks}
	for _, threads := range s.threads {
		if threads*s.iterations < 2 {
			return runner.Plan{}, errors.New("one acquisition proves nothing; use --iterations 2 or more")
		}
		if s.rate > 0 && float64(threads*s.iterations)/s.rate > longestTrial.Seconds() {
			return runner.Plan{}, fmt.Errorf("the arrivals would take over %v; raise --rate or lower --iterations", longestTrial)
		}
		for _, ttl := range s.ttls {
			for _, lock := range s.locks {
				plan.Cases = append(plan.Cases, s.contention(lock, threads, ttl))
			}
		}
	}
	return plan, nil
}

func (s *locksScenario) contention(lock subjectName, threads int, ttl time.Duration) runner.Case {
	return runner.Case{
		Params: s.params(lock, threads, ttl), TTL: ttl, Limit: s.limit(threads),
		Run: func(ctx context.Context, t *runner.Trial) error {
			ceiling, err := commitRate(ctx, t)
			if err != nil {
				return fmt.Errorf("probing the commit rate: %w", err)
			}
			at := newSeat(t, lock, ttl)
			at.Backoff, at.Reads = s.backoff, s.reads
			var meter wire.Meter
			contenders, err := gather(ctx, t, at, threads, s.connections, &meter)
			if err != nil {
				return err
			}
			warmUp, err := workload{iterations: 1}.run(ctx, contenders)
			warmUp.judgeExclusion(t)
			if err != nil {
				return fmt.Errorf("warming up: %w", err)
			}
			meter.Take()
			taken, err := s.run(ctx, contenders)
			taken.judgeExclusion(t)
			if err != nil {
				return err
			}
			recordRequests(t, meter.Take(), s.steady(lock.find()))
			s.recordSpeed(t, taken, ceiling)
			if lock.find().queued && threads > 1 {
				taken.judgeOrder(t)
			}
			return t.Distribute("wait", taken.waits)
		},
	}
}

func (s *locksScenario) params(lock subjectName, threads int, ttl time.Duration) report.Params {
	params := report.Params{
		"lock": string(lock), "threads": strconv.Itoa(threads), "iterations": strconv.Itoa(s.iterations),
		"hold": s.hold.String(), "backoff": s.backoff.String(), "ttl": ttl.String(), "connections": strconv.Itoa(s.connections),
	}
	if lock.find().shares {
		params["reads"] = fmt.Sprint(s.reads)
	}
	if s.rate > 0 {
		params["rate"] = strconv.FormatFloat(s.rate, 'f', -1, 64)
	}
	return params
}

// limit allows for the slowest known behaviour: stock's 100 ms a round, and a slow disk's 20 ms a turn.
func (s *locksScenario) limit(threads int) time.Duration {
	if s.timeout > 0 {
		return s.timeout
	}
	round := 100*time.Millisecond + s.backoff + time.Duration(threads)*(s.hold+20*time.Millisecond)
	seconds := 30 + float64(s.iterations+1)*round.Seconds() + s.dueAfter(threads*s.iterations).Seconds()
	return time.Duration(min(seconds, longestTrial.Seconds())) * time.Second
}

// steady reports whether a lock makes as many requests on any machine. Speed decides how often one
// without a queue must retry, and who has to wait when arrivals are paced or readers share.
func (s *locksScenario) steady(lock oldSubject) bool {
	return lock.queued && s.rate == 0 && (!lock.shares || s.reads == 0)
}

func recordRequests(t *runner.Trial, requests wire.Requests, portable bool) {
	t.Measure(runner.Lower("requests", report.Count).Gated().PortableIf(portable), float64(requests.Total()))
	for kind, count := range requests {
		t.Measure(runner.Lower("requests_"+wire.RequestKind(kind).String(), report.Count), float64(count))
	}
}

// What became of a fixed rate of arrivals.
const (
	overloaded = "overloaded"
	keptUp     = "kept up"
	tooShort   = "too short to tell"
)

func (w workload) recordSpeed(t *runner.Trial, taken *turns, ceiling float64) {
	acquisitions := taken.witness.Entries()
	throughput := float64(acquisitions) / taken.elapsed.Seconds()
	t.Measure(runner.Higher("acquisitions", report.Count), float64(acquisitions))
	t.Measure(runner.Lower("elapsed", report.Seconds), taken.elapsed.Seconds())
	t.Measure(runner.Higher("throughput", report.PerSecond).Gated(), throughput)
	t.Measure(runner.Higher("ceiling", report.PerSecond), ceiling)
	t.Measure(runner.Higher("ceiling_share", report.Share), throughput/ceiling)
	if w.rate == 0 {
		return
	}
	// A lock that keeps up ends about one hold after the last arrival, or one of etcd's 100 ms watch loops.
	lastDue := w.dueAfter(acquisitions - 1)
	behind := taken.elapsed - lastDue - w.hold
	t.Measure(runner.Lower("behind", report.Seconds), max(behind, 0).Seconds())
	switch allowance := lastDue/50 + 150*time.Millisecond; {
	case behind > allowance:
		t.Fact("load", overloaded)
	case behind > lastDue/20: // the allowance could hide a backlog
		t.Fact("load", tooShort)
	default:
		t.Fact("load", keptUp)
	}
}

// judgeExclusion leaves an earlier violation standing.
func (taken *turns) judgeExclusion(t *runner.Trial) {
	t.Check(runner.Property{Name: "mutual_exclusion"}, report.Held, taken.witness.MutualExclusion())
	t.Measure(runner.Lower("max_holders", report.Count), float64(taken.witness.MostInside()))
}

func (taken *turns) judgeOrder(t *runner.Trial) {
	if share, known := taken.witness.FIFOShare(); known {
		t.Measure(runner.Higher("fifo_share", report.Share), share)
	}
	t.Check(runner.Property{Name: "fifo"}, report.Held, taken.witness.FIFO())
}
