package scenarios

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/wire"
)

// gather opens a session for each thread. The threads share the metered clients in rotation.
func gather(ctx context.Context, t *runner.Trial, at seat, threads, connections int, meter *wire.Meter) ([]contender, error) {
	shared := make([]connection, min(connections, threads))
	for i := range shared {
		var err error
		if shared[i], err = connect(t, lab.Tap(meter.Hook)); err != nil {
			return nil, err
		}
	}
	contenders := make([]contender, threads)
	joining, ctx := errgroup.WithContext(ctx)
	joining.SetLimit(64)
	for i := range contenders {
		own := at
		own.Seed = t.Rand.Uint64()
		joining.Go(func() (err error) {
			contenders[i], err = own.join(ctx, shared[i%len(shared)])
			return err
		})
	}
	return contenders, joining.Wait()
}

// workload is how contenders take turns.
type workload struct {
	iterations int
	hold       time.Duration
	// rate is arrivals a second. At 0 each thread comes back as soon as it has released.
	rate float64
}

// turns is the record of a workload.
type turns struct {
	witness history.Witness
	waits   *history.Durations
	elapsed time.Duration
}

func (w workload) run(ctx context.Context, contenders []contender) (*turns, error) {
	taken := &turns{waits: history.NewDurations()}
	threads, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	nextArrival := w.arrivals(start, len(contenders))
	for _, acquire := range contenders {
		threads.Go(func() error {
			for done := 0; ; done++ {
				due, more := nextArrival(done)
				if !more {
					return nil
				}
				if err := taken.take(ctx, acquire, due, w.hold); err != nil {
					return err
				}
			}
		})
	}
	err := threads.Wait()
	taken.elapsed = time.Since(start)
	return taken, err
}

// arrivals returns what tells a free thread, given how many turns it has had, when its next is due.
// At a fixed rate, that does not depend on when the thread became free: an arrival that finds every
// thread busy is already waiting.
func (w workload) arrivals(start time.Time, threads int) func(done int) (due time.Time, more bool) {
	if w.rate == 0 {
		return func(done int) (time.Time, bool) { return time.Now(), done < w.iterations }
	}
	var claimed atomic.Int64
	return func(int) (time.Time, bool) {
		n := int(claimed.Add(1)) - 1
		return start.Add(w.dueAfter(n)), n < threads*w.iterations
	}
}

// dueAfter is when arrival n is due, counted from 0.
func (w workload) dueAfter(n int) time.Duration {
	if w.rate == 0 {
		return 0
	}
	return time.Duration(float64(n) / w.rate * float64(time.Second))
}

func (taken *turns) take(ctx context.Context, acquire contender, due time.Time, hold time.Duration) error {
	if err := await.Sleep(ctx, time.Until(due)); err != nil {
		return err
	}
	tracked, joined := lab.TrackFirstPut(ctx)
	held, err := acquire(tracked)
	if err != nil {
		return fmt.Errorf("acquiring: %w", err)
	}
	waited := time.Since(due)
	_, shared := held.(sharedTurn)
	entry := history.Entry{Token: int64(held.Token()), Joined: joined.Revision(), Shared: shared}
	taken.witness.Enter(entry)
	err = await.Sleep(ctx, hold)
	taken.witness.Leave(entry)
	if err != nil {
		return err
	}
	if err := held.Release(ctx); err != nil {
		return fmt.Errorf("releasing: %w", err)
	}
	return taken.waits.Record(waited)
}

// commitRate is how many writes one client commits a second, one after the other. No lock that
// commits once for each hand-off can change hands faster.
func commitRate(ctx context.Context, t *runner.Trial) (float64, error) {
	const warmUp, commits = 10, 100
	client, err := t.Connect()
	if err != nil {
		return 0, err
	}
	// The key has a lease so that it goes even if we are killed.
	lease, err := client.Grant(ctx, 60)
	if err != nil {
		return 0, err
	}
	var start time.Time
	for i := range warmUp + commits {
		if i == warmUp {
			start = time.Now()
		}
		if _, err := client.Put(ctx, t.Prefix+"probe", "", clientv3.WithLease(lease.ID)); err != nil {
			return 0, err
		}
	}
	return commits / time.Since(start).Seconds(), nil
}
