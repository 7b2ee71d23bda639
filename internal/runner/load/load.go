// Package load is the one loop that paces operations and times them. Its result merges, so the same
// loop serves one process or many.
package load

import (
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
	Due           time.Time
	served        time.Time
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
func Every(ctx context.Context, period time.Duration, do func(beat int)) (stop func()) {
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

	claimed, count atomic.Int64
	result         Result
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
	l.result.Count, l.result.Elapsed = l.count.Load(), time.Since(l.start)
	if err == nil {
		err = context.Cause(parent)
	}
	return l.result, err
}

func (l *loop) thread(ctx context.Context, thread int) error {
	for index := 0; ; index++ {
		due, more := l.next(index)
		if !more || await.Sleep(l.arriving, time.Until(due)) != nil {
			return nil
		}
		arrival := &Arrival{Thread: thread, Index: index, Due: due}
		if l.Threads == 0 {
			l.running.Go(func() error { return l.failure(l.perform(ctx, arrival)) })
		} else if err := l.perform(ctx, arrival); err != nil {
			return l.failure(err)
		}
	}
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
func (l *loop) next(made int) (due time.Time, more bool) {
	now := time.Now()
	inTime := func(t time.Time) bool { return l.Duration == 0 || t.Sub(l.start) < l.Duration }
	if l.Rate == 0 {
		return now, (l.Iterations == 0 || made < l.Iterations) && (made == 0 || inTime(now))
	}
	arrival := l.claimed.Add(1) - 1
	due = l.start.Add(l.DueAfter(arrival*int64(max(l.Workers, 1)) + int64(l.Worker)))
	return due, (l.Iterations == 0 || arrival < int64(max(l.Threads, 1))*int64(l.Iterations)) && inTime(due) && inTime(now)
}

func (l *loop) perform(ctx context.Context, arrival *Arrival) error {
	if err := l.operation(ctx, arrival); err != nil {
		return err
	}
	if arrival.served.IsZero() {
		arrival.Served()
	}
	l.count.Add(1)
	return l.result.Waits.Record(arrival.served.Sub(arrival.Due))
}
