// Package load is the one loop that paces operations and times them. Its result merges, so the same
// loop serves one process or many.
package load

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/client/await"
)

// Pace says how many operations are made, and when each is due.
type Pace struct {
	// Threads is how many operations may be under way at once. With 0, which needs a Rate, each has a
	// goroutine of its own, so one that hangs holds up no other.
	Threads int
	// The load ends after Iterations for each thread, or begins nothing new after Duration, whichever
	// comes first. Either may be 0, for no such bound.
	Iterations int
	Duration   time.Duration
	// Rate is arrivals a second. They fall due whether or not a thread is free, so a slow system cannot
	// hide its backlog. At 0, each thread's next operation is due as soon as its last has returned.
	Rate float64
	// Workers is how many processes share the Rate, and Worker is this one's index. They take the
	// arrivals in rotation, so that those stay evenly spaced. The rest of the pace is for each process.
	Worker, Workers int
}

// Arrival is one operation that has fallen due.
type Arrival struct {
	// Thread is the thread that performs it, and Index counts that thread's operations. Both start at 0.
	Thread, Index int
	// since is when its wait began.
	since, served time.Time
}

// Served ends the arrival's wait, for an operation that has more to do afterwards. Otherwise the
// wait ends when the operation returns.
func (a *Arrival) Served() { a.served = time.Now() }

// Operation performs an arrival. Its error ends the load, and the context of the other operations.
type Operation func(context.Context, *Arrival) error

// An operation that has nothing to do returns one of these. It is not counted, and those that are
// under way finish.
var (
	// ErrDone ends the operation's thread.
	ErrDone = errors.New("the thread has done its share")
	// ErrEnough ends every thread.
	ErrEnough = errors.New("the load has done enough")
)

// Run performs the load, and returns once every operation has. If it fails, the result has those that succeeded.
func (p Pace) Run(ctx context.Context, operation Operation) (Result, error) {
	return p.run(ctx, context.Background(), operation)
}

// Every calls do once a period, whether or not the last call has returned, until ctx ends or stop is
// called. stop waits for the calls that are under way, and may be called more than once.
func Every(ctx context.Context, period time.Duration, do func(tick int)) (stop func()) {
	until, end := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		// The only error is that of ctx, which the caller has.
		_, _ = Pace{Rate: 1 / period.Seconds()}.run(ctx, until, func(_ context.Context, a *Arrival) error {
			do(a.Index)
			return nil
		})
	})
	return func() {
		end()
		running.Wait()
	}
}

// DueAfter is how long after the start an arrival at a fixed rate is due. They count from 0.
func (p Pace) DueAfter(arrival int64) time.Duration {
	if p.Rate == 0 {
		return 0
	}
	return time.Duration(float64(arrival) / p.Rate * float64(time.Second))
}

// loop is a load that is under way.
type loop struct {
	Pace
	operation Operation
	start     time.Time
	running   *errgroup.Group
	// arriving ends when no further operation may begin.
	arriving context.Context
	enough   context.CancelFunc

	// claimed counts the arrivals at a fixed rate that a thread has taken on.
	claimed atomic.Int64

	mu     sync.Mutex
	result Result
	// lastReturn is when an operation last succeeded.
	lastReturn time.Time
	// abandoned has the due times of the arrivals that were claimed and not served.
	abandoned []time.Time
}

func (p Pace) run(parent, until context.Context, operation Operation) (Result, error) {
	running, ctx := errgroup.WithContext(parent)
	l := &loop{Pace: p, operation: operation, running: running, result: NewResult()}
	l.arriving, l.enough = context.WithCancel(ctx)
	defer l.enough()
	defer context.AfterFunc(until, l.enough)()
	l.start = time.Now()
	for thread := range max(p.Threads, 1) {
		running.Go(func() error { return l.thread(ctx, thread) })
	}
	err := running.Wait()
	l.result.Elapsed = time.Since(l.start)
	if p.Rate > 0 {
		err = cmp.Or(err, l.countBacklog())
	}
	return l.result, cmp.Or(err, context.Cause(parent))
}

func (l *loop) thread(ctx context.Context, thread int) error {
	// A timer can fire a millisecond late, which delays this arrival and those that queue behind it.
	// That is not the system's latency, so late is how far the thread lags one with a perfect timer.
	var late time.Duration
	for index := 0; ; index++ {
		free := time.Now()
		due, more := l.next(index, free)
		if !more {
			return nil
		}
		if await.Sleep(l.arriving, due.Sub(free)) != nil {
			l.abandon(due)
			return nil
		}
		late = time.Since(later(due, free.Add(-late)))
		arrival := &Arrival{Thread: thread, Index: index, since: due.Add(late)}
		if l.Threads == 0 {
			l.running.Go(func() error { return l.failure(l.perform(ctx, arrival)) })
		} else if err := l.perform(ctx, arrival); err != nil {
			return l.failure(err)
		}
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// failure returns an operation's error, unless that only asks for an end.
func (l *loop) failure(err error) error {
	switch {
	case errors.Is(err, ErrEnough):
		l.enough()
	case !errors.Is(err, ErrDone):
		return err
	}
	return nil
}

// next tells a free thread, which has made so many operations, when its next one is due.
func (l *loop) next(made int, now time.Time) (due time.Time, more bool) {
	switch {
	case made > 0 && !l.inTime(now):
		return now, false
	case l.Rate == 0:
		return now, l.Iterations == 0 || made < l.Iterations
	default:
		return l.claim()
	}
}

func (l *loop) inTime(t time.Time) bool { return l.Duration == 0 || t.Sub(l.start) < l.Duration }

// claim takes the next arrival at a fixed rate, if the load has one more.
func (l *loop) claim() (due time.Time, more bool) {
	arrival := l.claimed.Add(1) - 1
	due = l.start.Add(l.DueAfter(l.amongAll(arrival)))
	return due, (l.Iterations == 0 || arrival < int64(max(l.Threads, 1))*int64(l.Iterations)) && l.inTime(due)
}

// amongAll turns the number of one of this worker's arrivals into its number among those of all workers.
func (l *loop) amongAll(arrival int64) int64 {
	return arrival*int64(max(l.Workers, 1)) + int64(l.Worker)
}

func (l *loop) perform(ctx context.Context, arrival *Arrival) error {
	if err := l.operation(ctx, arrival); err != nil {
		l.abandon(arrival.since)
		return err
	}
	now := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.result.Count++
	l.lastReturn = later(l.lastReturn, now)
	return l.result.Waits.Record(cmp.Or(arrival.served, now).Sub(arrival.since))
}

func (l *loop) abandon(due time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.abandoned = append(l.abandoned, due)
}

// countBacklog completes the result of a load at a fixed rate. An arrival that fell due and was not
// served counts with its wait so far, or a stall at the end would leave only one slow sample a thread.
func (l *loop) countBacklog() (err error) {
	r, end := &l.result, l.start.Add(l.result.Elapsed)
	unserved := func(due time.Time) {
		if due.Before(end) {
			r.Unserved++
			err = cmp.Or(err, r.Waits.Record(end.Sub(due)))
		}
	}
	for _, due := range l.abandoned {
		unserved(due)
	}
	for due, more := l.claim(); more && due.Before(end); due, more = l.claim() {
		unserved(due)
	}
	if r.Count > 0 {
		last := l.amongAll(r.Count - 1)
		r.Behind = max(l.lastReturn.Sub(l.start)-l.DueAfter(last), 0)
		// Each arrival stands for one interval, the last one too. Otherwise the rate would exceed the one offered.
		r.Elapsed = max(r.Elapsed, l.DueAfter(last+1))
	}
	return err
}
