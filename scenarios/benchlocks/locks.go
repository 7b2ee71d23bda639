package benchlocks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/bench/option"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/load"
	"github.com/etcdlab/etcdlab/internal/subject"
)

// Command is "etcdlab bench locks".
var Command = bench.Command{
	Name:      "locks",
	Summary:   "Let threads take turns at locks: throughput, requests, waits and fairness",
	Example:   "etcdlab bench locks --lock queue,mutex --threads 1,2,20,200 --hold 0",
	Trials:    1,
	ManyHosts: true,
	New:       func(c subject.Catalogue) runner.Experiment { return newLocks(c, "cas", "queue", "mutex") },
}

const (
	maxThreads    = 20_000
	maxIterations = 1_000_000
)

type experiment struct {
	// script is what all cases have in common. Its Sessions are 0 for one to each thread.
	script  Script
	locks   *subject.Selection
	threads []int
	ttls    bench.TTLs
	flags   *pflag.FlagSet
}

func newLocks(catalogue subject.Catalogue, defaults ...string) *experiment {
	return &experiment{
		locks: subject.Select(catalogue.Of(subject.Lock), defaults...), threads: []int{20}, ttls: bench.DefaultTTLs(10 * time.Second),
		script: Script{
			Pace: load.Pace{Iterations: 15}, Hold: 5 * time.Millisecond, Backoff: subject.DefaultBackoff, Reads: 0.9, Names: 1, Connections: 1,
		},
	}
}

func (e *experiment) Flags(flags *pflag.FlagSet) {
	e.flags = flags
	bench.LockFlags(flags, e.locks)
	flags.Var(option.Between(1, maxThreads).List(&e.threads), "threads", "let this many callers acquire, hold and release")
	flags.Var(option.Between(1, maxIterations).One(&e.script.Pace.Iterations), "iterations", "let each thread acquire this many times")
	flags.Var(option.Positive(option.UpTo(runner.LongestTrial/2)).One(&e.script.Pace.Duration), "duration", "measure each trial for this long, in place of --iterations")
	flags.Var(option.Between(1, FreshNames).One(&e.script.Names), "names", "pick one of this many locks at random for each acquisition; 1000000000 never picks one twice")
	flags.Var(option.Between(1, maxThreads).One(&e.script.Sessions), "sessions", "let the threads share this many sessions, or processes of a driver (default: one each)")
	flags.Var(option.UpTo(time.Minute).One(&e.script.Hold), "hold", "stay inside the lock for this long")
	flags.Var(option.UpTo(time.Minute).One(&e.script.Backoff), "backoff", "pause for a random time up to this between two tries of the cas lock")
	flags.Var(option.Decimal(0, 1).One(&e.script.Reads), "reads", "let this share of the rw lock's acquisitions only read")
	flags.Var(option.Decimal(0.01, bench.MaxRate).One(&e.script.Pace.Rate), "rate", "start this many acquisitions a second, and count waits from when each was due")
	flags.Var(option.Between(1, bench.MaxConnections).One(&e.script.Connections), "connections", "let the sessions of built-in locks share this many etcd clients; beside a --driver, the default is one each")
	flags.Var(option.UpTo(runner.LongestTrial).One(&e.script.Timeout), "timeout", "give up a trial after this long (default: ample for the workload)")
	e.ttls.Bind(flags)
}

func (e *experiment) Study(ctx context.Context, setup runner.Setup) (runner.Study, error) {
	e.script.Pace.Workers = setup.Workers
	if err := e.checkPace(); err != nil {
		return runner.Study{}, err
	}
	locks, err := e.locks.Resolve(ctx, setup)
	if err != nil {
		return runner.Study{}, err
	}
	ttls, err := e.ttls.Resolve(ctx, setup)
	if err != nil {
		return runner.Study{}, err
	}
	plan := runner.Plan{Section: e.section(), Trials: setup.Trials, Answer: answerLocks}
	for _, threads := range e.threads {
		for _, ttl := range ttls {
			for _, lock := range locks {
				script := e.scriptFor(lock, threads, ttl)
				if err := script.Check(); err != nil {
					return runner.Study{}, err
				}
				plan.Cases = append(plan.Cases, script.Case(setup.Target.Conditions))
			}
		}
	}
	return runner.Study{Plans: []runner.Plan{plan}}, nil
}

func (e *experiment) scriptFor(lock subject.Subject, threads int, ttl time.Duration) Script {
	s := e.script
	s.Lock, s.TTL, s.Pace.Threads, s.Sessions = lock, ttl, threads, min(cmp.Or(s.Sessions, threads), threads)
	if s.Pace.Duration > 0 {
		s.Pace.Iterations = 0
	}
	// Each session of a driver has a connection of its own. Locks that are compared with one get the
	// same, since ours save requests among the sessions of one connection.
	if lock.Cost() > 0 || e.locks.HasDrivers() && !e.flags.Changed("connections") {
		s.Connections = s.Sessions
	}
	return s
}

func (e *experiment) checkPace() error {
	if e.script.Pace.Duration > 0 {
		switch {
		case e.flags.Changed("iterations"):
			return errors.New("give --iterations or --duration, not both")
		case e.script.Pace.Duration < bench.ShortestLoad:
			return bench.ErrShortLoad
		case e.script.Pace.Duration <= max(e.script.Hold, e.script.Pace.DueAfter(1)):
			return errors.New("a trial would end after one acquisition, which proves nothing; use a longer --duration")
		}
		return nil
	}
	for _, threads := range e.threads {
		switch acquisitions := max(e.script.Pace.Workers, 1) * threads * e.script.Pace.Iterations; {
		case acquisitions < 2:
			return errors.New("one acquisition proves nothing; use --iterations 2 or more")
		case e.script.Pace.Rate > 0 && float64(acquisitions)/e.script.Pace.Rate > runner.LongestTrial.Seconds():
			return fmt.Errorf("the arrivals would take over %v; raise --rate or lower --iterations", runner.LongestTrial)
		}
	}
	return nil
}
