package scenarios

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/load"
	"github.com/etcdlab/etcdlab/internal/option"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

var locksBench = Bench{
	Name:    "locks",
	Summary: "Let threads take turns at locks: throughput, requests, waits and fairness",
	Example: "etcdlab bench locks --lock queue,mutex --threads 1,2,20,200 --hold 0",
	Trials:  1,
	New:     func(c subject.Catalogue) runner.Experiment { return newLocks(c, "cas", "queue", "mutex", "handoff") },
}

const (
	maxThreads    = 20_000
	maxIterations = 1_000_000
	maxRate       = 1_000_000
	// freshNames is the most that --names takes. It stands for names that are never used twice.
	freshNames = 1_000_000_000
)

type locksExperiment struct {
	lockSettings
	locks   *subject.Selection
	threads []int
	ttls    ttlList
	flags   *pflag.FlagSet
}

// lockSettings are what all cases have in common.
type lockSettings struct {
	pace          load.Pace
	hold, backoff time.Duration
	reads         float64
	// sessions is 0 for one to each thread.
	names, sessions, connections int
	timeout                      time.Duration
}

func newLocks(catalogue subject.Catalogue, defaults ...string) *locksExperiment {
	return &locksExperiment{
		locks: subject.Select(catalogue.Of(subject.Lock), defaults...), threads: []int{20}, ttls: defaultTTLs(10 * time.Second),
		lockSettings: lockSettings{
			pace: load.Pace{Iterations: 15}, hold: 5 * time.Millisecond, backoff: subject.DefaultBackoff, reads: 0.9, names: 1, connections: 1,
		},
	}
}

func (e *locksExperiment) Flags(flags *pflag.FlagSet) {
	e.flags = flags
	lockFlags(flags, e.locks)
	flags.Var(option.Between(1, maxThreads).List(&e.threads), "threads", "callers that acquire, hold and release")
	flags.Var(option.Between(1, maxIterations).One(&e.pace.Iterations), "iterations", "acquisitions per thread")
	flags.Var(option.Positive(option.UpTo(longestTrial/2)).One(&e.pace.Duration), "duration", "time for which each trial is measured, in place of --iterations")
	flags.Var(option.Between(1, freshNames).One(&e.names), "names", "locks of which each acquisition picks one at random; 1000000000 never picks one twice")
	flags.Var(option.Between(1, maxThreads).One(&e.sessions), "sessions", "sessions that the threads share (default: one each); for a driver, its processes")
	flags.Var(option.UpTo(time.Minute).One(&e.hold), "hold", "time spent inside the lock")
	flags.Var(option.UpTo(time.Minute).One(&e.backoff), "backoff", "longest random pause between two tries of the cas lock")
	flags.Var(option.Decimal(0, 1).One(&e.reads), "reads", "share of the rw lock's acquisitions that only read")
	flags.Var(option.Decimal(0.01, maxRate).One(&e.pace.Rate), "rate", "arrivals a second, with waits counted from when each was due")
	flags.Var(option.Between(1, maxConnections).One(&e.connections), "connections", "etcd clients that the sessions of built-in locks share; beside a --driver, the default is one each")
	flags.Var(option.UpTo(longestTrial).One(&e.timeout), "timeout", "time for one trial (default: ample for the workload)")
	e.ttls.bind(flags)
}

func (e *locksExperiment) Study(ctx context.Context, setup runner.Setup) (runner.Study, error) {
	if err := e.checkPace(); err != nil {
		return runner.Study{}, err
	}
	locks, err := e.locks.Resolve(ctx, setup)
	if err != nil {
		return runner.Study{}, err
	}
	ttls, err := e.ttls.resolve(ctx, setup)
	if err != nil {
		return runner.Study{}, err
	}
	plan := runner.Plan{Section: e.section(), Trials: setup.Trials, Answer: answerLocks}
	for _, threads := range e.threads {
		for _, ttl := range ttls {
			for _, lock := range locks {
				c := e.contention(lock, threads, ttl)
				// Each session of a driver has a connection of its own. Locks that are compared with one get
				// the same, since ours save requests among the sessions of one connection.
				if c.processes() > 0 || e.locks.HasDrivers() && !e.flags.Changed("connections") {
					c.connections = c.sessions
				}
				if err := c.check(); err != nil {
					return runner.Study{}, err
				}
				plan.Cases = append(plan.Cases, c.asCase(setup.Target.Conditions))
			}
		}
	}
	return runner.Study{Plans: []runner.Plan{plan}}, nil
}

func (e *locksExperiment) checkPace() error {
	if e.pace.Duration > 0 {
		switch {
		case e.flags.Changed("iterations"):
			return errors.New("give --iterations or --duration, not both")
		case e.pace.Duration < shortestLoad:
			return errShortLoad
		case e.pace.Duration <= max(e.hold, e.pace.DueAfter(1)):
			return errors.New("a trial would end after one acquisition, which proves nothing; use a longer --duration")
		}
		return nil
	}
	for _, threads := range e.threads {
		switch acquisitions := threads * e.pace.Iterations; {
		case acquisitions < 2:
			return errors.New("one acquisition proves nothing; use --iterations 2 or more")
		case e.pace.Rate > 0 && float64(acquisitions)/e.pace.Rate > longestTrial.Seconds():
			return fmt.Errorf("the arrivals would take over %v; raise --rate or lower --iterations", longestTrial)
		}
	}
	return nil
}

// contention is one case: some threads at one kind of lock.
type contention struct {
	lockSettings
	lock subject.Subject
	ttl  time.Duration
}

func (s lockSettings) contention(lock subject.Subject, threads int, ttl time.Duration) contention {
	if s.pace.Threads = threads; s.sessions == 0 || s.sessions > threads {
		s.sessions = threads
	}
	if s.pace.Duration > 0 {
		s.pace.Iterations = 0
	}
	return contention{s, lock, ttl}
}

func (c contention) sharesSessions() bool { return c.sessions < c.pace.Threads }
func (c contention) hasReaders() bool     { return c.lock.Can(subject.Readers) && c.reads > 0 }

// processes is 0 for a lock that is linked in.
func (c contention) processes() int { return min(c.lock.Cost(), 1) * c.sessions }

func (c contention) check() error {
	concurrent := c.lock.Can(subject.Concurrent)
	switch {
	case c.sharesSessions() && !concurrent:
		return fmt.Errorf("threads cannot share a session of %s, because its driver does not have the ability concurrent; leave out --sessions", c.lock.Name)
	case c.processes() <= runner.MaxProcesses:
		return nil
	case concurrent:
		return fmt.Errorf("each session of %s is a process, and etcdlab starts at most %d; let the threads share them with --sessions %[2]d or fewer", c.lock.Name, runner.MaxProcesses)
	default:
		return fmt.Errorf("each thread of %s is a process, and etcdlab starts at most %d; use --threads %[2]d or fewer", c.lock.Name, runner.MaxProcesses)
	}
}

func (c contention) asCase(conditions lab.Conditions) runner.Case {
	// A client may have a second connection for its renewals, and a driver's go through a link.
	connections := 2 * min(c.connections, c.sessions)
	if c.processes() > 0 {
		connections = 6 * c.processes()
	}
	return runner.Case{
		Params: c.params(), TTL: c.ttl, Limit: c.limit(conditions),
		Processes: c.lock.Cost() * c.sessions, Connections: connections, Run: c.run,
	}
}

// params leaves out those that results of the first release do not have, unless they were changed.
func (c contention) params() report.Params {
	params := report.Params{
		"lock": c.lock.Name, "threads": strconv.Itoa(c.pace.Threads),
		"hold": c.hold.String(), "backoff": c.backoff.String(), "ttl": c.ttl.String(), "connections": strconv.Itoa(c.connections),
	}
	if c.pace.Duration > 0 {
		params["duration"] = c.pace.Duration.String()
	} else {
		params["iterations"] = strconv.Itoa(c.pace.Iterations)
	}
	if c.names > 1 {
		params["names"] = strconv.Itoa(c.names)
	}
	if c.sharesSessions() {
		params["sessions"] = strconv.Itoa(c.sessions)
	}
	if c.lock.Can(subject.Readers) {
		params["reads"] = fmt.Sprint(c.reads)
	}
	if c.pace.Rate > 0 {
		params["rate"] = strconv.FormatFloat(c.pace.Rate, 'f', -1, 64)
	}
	return params
}

// limit allows for the slowest known behaviour: stock's 100 ms a round, a slow disk's 20 ms a turn, and
// a driver that takes a second to start and polls once a second.
func (c contention) limit(conditions lab.Conditions) time.Duration {
	if c.timeout > 0 {
		return c.timeout
	}
	round := 100*time.Millisecond + c.backoff + time.Duration(c.pace.Threads)*(c.hold+20*time.Millisecond+2*conditions.Commit())
	if c.processes() > 0 {
		round += time.Duration(c.pace.Threads) * time.Second
	}
	fixed := conditions.Scale(30*time.Second) + (warmUpCommits+timedCommits)*conditions.Commit() + c.pace.Duration
	seconds := fixed.Seconds() + float64(c.pace.Iterations+2)*round.Seconds() + c.pace.DueAfter(int64(c.pace.Threads*c.pace.Iterations)).Seconds()
	return time.Duration(min(seconds, longestTrial.Seconds())) * time.Second
}
