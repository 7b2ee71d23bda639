package benchlocks

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/load"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// run opens the sessions, lets each thread take one turn to warm up, and then times the turns.
func (s Script) run(ctx context.Context, t *runner.Trial) error {
	defer t.ProbeSparingly()()
	s.Pace.Worker, s.Pace.Workers = t.Worker()
	ceiling, err := commitRate(ctx, t)
	if err != nil {
		return fmt.Errorf("measuring the commit rate: %w", err)
	}
	var meter wire.Meter
	threads, err := s.open(ctx, t, meter.Hook)
	if err != nil {
		return err
	}
	alone, mostInside := s.Pace.Workers == 1, 0
	if !alone {
		if mostInside, err = threads.judgeBetweenWorkers(ctx, t); err != nil {
			return err
		}
	}
	// The warm-up comes last, since what it sets up, such as watches, may not last through a marked round.
	warmUp, err := threads.takeTurns(ctx, load.Pace{Threads: s.Pace.Threads, Iterations: 1})
	if s.judgeExclusion(t, warmUp.witness, false); err != nil {
		return fmt.Errorf("warming up: %w", err)
	}

	since, err := s.startingRevision(ctx, t)
	if err != nil {
		return err
	}
	began := time.Now()
	if err := t.Together(); err != nil {
		return err
	}
	meter.Take()
	t.OutlastFull()
	loading, stop := await.Either(ctx, t.Lab.Full())
	defer stop()
	taken, err := threads.takeTurns(loading, s.Pace)
	requests := meter.Take()
	// What one of several workers sees of its own threads can fail a lock, but cannot pass it.
	if s.judgeExclusion(t, taken.witness, alone); err != nil {
		if err = t.EndedEarly(taken.Result, err); err != nil {
			return err
		}
	}
	if alone || taken.witness.FIFO().Verdict == report.Violated {
		s.judgeOrder(t, taken.witness, threads.sessions)
	}

	// The small sums go first, so that no histogram is sent while another worker is still being timed.
	sums, err := s.addUp(t, totals{requests, taken.inside, max(mostInside, taken.witness.MostInside())}, began)
	if err != nil {
		return err
	}
	all, err := t.MergeLoads(taken.Result)
	if err != nil || s.Pace.Worker > 0 {
		return err
	}
	t.Measure(maxHolders, float64(sums.MostInside))
	s.recordRequests(t, sums.Requests, threads.sessions)
	s.recordCost(ctx, t, since, all.Count, sums.Requests, threads.sessions)
	s.recordSpeed(t, all, sums, ceiling)
	if s.hasEvenTurns() && taken.Count > 1 {
		t.Measure(runner.QuickTurn, taken.between.Percentile(runner.QuickPercentile).Seconds())
	}
	return t.Distribute("wait", all.Waits)
}

// threadGroup is a trial's threads. They use the sessions in rotation.
type threadGroup struct {
	Script
	prefix string
	// sawViolation is called as soon as exclusion fails unexpectedly.
	sawViolation func()
	sessions     []*subject.Client
	// Each thread picks its names with a generator of its own. Fresh names are counted out instead.
	pickers []*rand.Rand
	picked  atomic.Int64
}

// open returns once every session is ready, so that no start-up is part of a figure.
func (s Script) open(ctx context.Context, t *runner.Trial, hook wire.Hook) (*threadGroup, error) {
	threads := &threadGroup{Script: s, prefix: t.Prefix, sawViolation: t.SawViolation, sessions: make([]*subject.Client, s.Sessions)}
	pool := subject.NewPool(t.Sandbox, min(s.Connections, s.Sessions), hook)
	opening, ctx := errgroup.WithContext(ctx)
	opening.SetLimit(64 / (1 + 4*s.Lock.Cost())) // Processes that all start at once starve each other.
	for i := range threads.sessions {
		params := subject.Params{TTL: s.TTL, Backoff: s.Backoff, Reads: s.Reads, Seed: t.Rand.Uint64()}
		opening.Go(func() (err error) {
			threads.sessions[i], err = s.Lock.Open(ctx, t.Sandbox, subject.Options{Params: params, Pool: pool, Hook: hook})
			return err
		})
	}
	for range s.Pace.Threads {
		threads.pickers = append(threads.pickers, rand.New(rand.NewPCG(t.Rand.Uint64(), 0)))
	}
	return threads, opening.Wait()
}

// pick returns the number and the name of a thread's next lock. Names have one width, so that none
// begins with another, which would make some locks wait for the wrong key.
func (threads *threadGroup) pick(thread int) (int, string) {
	var number int
	switch threads.Names {
	case 1:
		return 0, threads.prefix + "lock"
	case FreshNames:
		number = (int(threads.picked.Add(1))*threads.Pace.Workers + threads.Pace.Worker) % FreshNames
	default:
		number = threads.pickers[thread].IntN(threads.Names)
	}
	return number, fmt.Sprintf("%slock-%09d", threads.prefix, number)
}

// turns is the record of a load on locks.
type turns struct {
	load.Result
	witness *history.Witness
	// inside is the time that all holders together spent inside.
	inside time.Duration
	// between has the times from one holder's entering until the next one's.
	between *history.Durations
}

func (threads *threadGroup) takeTurns(ctx context.Context, pace load.Pace) (turns, error) {
	witnesses := history.Names{Tokenless: !threads.Lock.Can(subject.Token)}
	var inside, lastEntered atomic.Int64
	between := history.NewDurations()
	result, err := pace.Run(ctx, func(ctx context.Context, arrival *load.Arrival) error {
		session := arrival.Thread % len(threads.sessions)
		number, name := threads.pick(arrival.Thread)
		attempt := witnesses.Begin(number, session)
		defer attempt.End()

		hold, err := threads.sessions[session].Acquire(ctx, name)
		if err != nil {
			return fmt.Errorf("acquiring: %w", err)
		}
		arrival.Served()
		entered := clock.Now()
		if last := clock.Instant(lastEntered.Swap(int64(entered))); last != 0 {
			_ = between.Record(max(entered.Sub(last), 0)) // No trial is long enough to be out of range.
		}
		if attempt.Enter(history.Entry{Token: hold.Token, Joined: hold.Joined, Shared: hold.Shared}) && threads.expectedExclusion() == report.Held {
			threads.sawViolation()
		}
		err = stayInside(ctx, hold, threads.Hold)
		attempt.Leave()
		inside.Add(int64(clock.Now().Sub(entered)))
		if err != nil {
			return err
		}
		if err := hold.Release(ctx); err != nil {
			return fmt.Errorf("releasing: %w", err)
		}
		return nil
	})
	return turns{result, witnesses.Total(), time.Duration(inside.Load()), between}, err
}

// stayInside leaves as soon as the lock says that it may be lost, since the next holder may then enter.
func stayInside(ctx context.Context, hold *subject.Hold, length time.Duration) error {
	if length == 0 {
		return nil
	}
	select {
	case <-time.After(length):
		return nil
	case <-hold.Context().Done():
		return fmt.Errorf("holding: %w", hold.Err())
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

const warmUpCommits, timedCommits = 10, 100

// commitRate is how many writes one client commits a second, one after the other. No lock that
// commits once for each hand-off can change hands faster. The first worker measures it, while the others wait.
func commitRate(ctx context.Context, t *runner.Trial) (float64, error) {
	if worker, _ := t.Worker(); worker > 0 {
		return 0, t.Together()
	}
	client, err := t.Connect()
	if err != nil {
		return 0, err
	}
	// The key has a lease so that it goes even if we are killed.
	ttl := time.Minute + (warmUpCommits+timedCommits)*t.Lab.Config().Conditions.Commit()
	lease, err := client.Grant(ctx, int64(ttl/time.Second))
	if err != nil {
		return 0, err
	}
	commit := func(ctx context.Context, _ *load.Arrival) error {
		_, err := client.Put(ctx, t.Prefix+"probe", "", clientv3.WithLease(lease.ID))
		return err
	}
	if _, err := (load.Pace{Threads: 1, Iterations: warmUpCommits}).Run(ctx, commit); err != nil {
		return 0, err
	}
	timed, err := load.Pace{Threads: 1, Iterations: timedCommits}.Run(ctx, commit)
	if err != nil {
		return 0, err
	}
	return timed.Rate(), t.Together()
}
