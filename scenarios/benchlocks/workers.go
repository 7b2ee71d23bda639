package benchlocks

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/load"
	"github.com/etcdlab/etcdlab/internal/runner/workers"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// Workers share neither a clock nor a witness. So before the timed turns they take a marked round,
// in which each turn is placed among the others by writes to etcd. Those writes would change the
// figures, which is why the timed turns have none.
const (
	// A marked round has about markedTurns, taken by at most markedThreads. But every worker has
	// at least one thread in it, and each thread takes between 2 and markedIterations turns.
	markedTurns, markedThreads, markedIterations = 300, 100, 15
	markedHold                                   = 5 * time.Millisecond
	// markedRounds bounds how often the round is taken, with longer holds, until every worker has competed.
	markedRounds = 3
)

// markedPace has at most one thread on each session, so that each has its own place in the queue.
func (s Script) markedPace() load.Pace {
	threads := min(s.Sessions, max(1, markedThreads/s.Pace.Workers))
	return load.Pace{Threads: threads, Iterations: min(max(markedTurns/(threads*s.Pace.Workers), 2), markedIterations)}
}

// markedLimit is ample time for all the marked rounds, given what is ample for an ordinary turn.
func (s Script) markedLimit(turn time.Duration) time.Duration {
	if s.Pace.Workers < 2 {
		return 0
	}
	pace := s.markedPace()
	return time.Duration(markedRounds*s.Pace.Workers*pace.Threads*pace.Iterations) * (3*turn + 100*time.Millisecond)
}

// judgeBetweenWorkers records the verdicts of a marked round, and returns the most holders that it saw.
func (threads *threadGroup) judgeBetweenWorkers(ctx context.Context, t *runner.Trial) (int, error) {
	var judged history.TurnsJudged
	for round := 0; round == 0 || round < markedRounds && judged.MutualExclusion.Verdict == report.Unknown; round++ {
		if err := t.Together(); err != nil {
			return 0, err
		}
		own, err := threads.takeMarkedTurns(ctx, t.Group(), markedHold<<(2*round))
		if err != nil {
			return 0, fmt.Errorf("judging the lock between workers: %w", err)
		}
		judged, err = runner.Combine(t, own, func(parts iter.Seq2[workers.Worker, []history.Turn]) (history.TurnsJudged, error) {
			var all []history.Turn
			for _, part := range parts {
				all = append(all, part...)
			}
			return history.JudgeTurns(all, threads.Pace.Workers, threads.Lock.Can(subject.Token)), nil
		})
		if err != nil {
			return 0, err
		}
	}
	t.Check(bench.MutualExclusion, report.Held, judged.MutualExclusion)
	switch {
	case !threads.Lock.Can(subject.FIFO):
		bench.LeaveOutOrder(t, threads.Lock, bench.FIFO)
	case slices.ContainsFunc(threads.sessions, func(c *subject.Client) bool { return !c.ShowsOrder() }):
		t.LeaveOut(bench.FIFO.Name, bench.OrderNotShown)
	default:
		if judged.FIFOShare != nil {
			t.Measure(runner.Higher("fifo_share", report.Share), *judged.FIFOShare)
		}
		t.Check(bench.FIFO, report.Held, judged.FIFO)
	}
	return judged.MostInside, nil
}

// takeMarkedTurns uses one name, whatever --names says, so that the workers compete.
func (threads *threadGroup) takeMarkedTurns(ctx context.Context, group *workers.Group, length time.Duration) ([]history.Turn, error) {
	var mu sync.Mutex
	var taken []history.Turn
	_, err := threads.markedPace().Run(ctx, func(ctx context.Context, arrival *load.Arrival) (err error) {
		turn := history.Turn{Worker: group.Self().Index + 1}
		if turn.Asked, err = group.Mark(ctx); err != nil {
			return err
		}
		hold, err := threads.sessions[arrival.Thread].Acquire(ctx, threads.prefix+"marked")
		if err != nil {
			return fmt.Errorf("acquiring: %w", err)
		}
		turn.Entry = history.Entry{Token: hold.Token, Joined: hold.Joined, Shared: hold.Shared}
		if turn.Entered, err = group.Mark(ctx); err != nil {
			return err
		}
		if err := stayInside(ctx, hold, length); err != nil {
			return err
		}
		if turn.Left, err = group.Mark(ctx); err != nil {
			return err
		}
		// A holder that was told of its loss meanwhile no longer claims the lock, so its marks prove nothing.
		if err := hold.Err(); err != nil {
			return fmt.Errorf("holding: %w", err)
		}
		if err := hold.Release(ctx); err != nil {
			return fmt.Errorf("releasing: %w", err)
		}
		mu.Lock()
		defer mu.Unlock()
		taken = append(taken, turn)
		return nil
	})
	return taken, err
}

// totals are what the workers' timed turns add up to, besides their waits.
type totals struct {
	Requests   wire.Requests
	Inside     time.Duration
	MostInside int
}

// addUp is called as this worker's timed turns end. began is a moment before any worker's had begun.
// Only the first worker gets the sums.
func (s Script) addUp(t *runner.Trial, own totals, began time.Time) (all totals, _ error) {
	_, err := runner.Combine(t, own, func(parts iter.Seq2[workers.Worker, totals]) (bool, error) {
		for _, part := range parts {
			for kind, count := range part.Requests {
				all.Requests[kind] += count
			}
			all.Inside, all.MostInside = all.Inside+part.Inside, max(all.MostInside, part.MostInside)
		}
		// If threads of one worker were inside together, they were readers or have been judged already.
		if fit := history.HoldsFit(all.Inside, s.Names, time.Since(began)); fit.Verdict == report.Violated && !s.hasReaders() && all.MostInside == 1 {
			t.Check(bench.MutualExclusion, report.Held, fit)
			all.MostInside = 2
		}
		return true, nil
	})
	return all, err
}
