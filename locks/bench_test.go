package locks_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

// Each iteration of these benchmarks is one round of ours and one of concurrency.Mutex, on the same
// etcd. They report medians over the rounds, so run several: go test ./locks -run - -bench . -benchtime 5x

// A turn takes the named lock, runs work, and releases it.
type turn func(name string, work func()) error

// contestants returns the turns of our lock and of stock's, each on a new session of the client.
func contestants(b *testing.B, keeper *session.Keeper) (ours, stock turn) {
	ctx := b.Context()
	s := must.Get(keeper.Open(ctx, libtest.LongTTL))
	stockSession := must.Get(concurrency.NewSession(s.Client()))
	b.Cleanup(stockSession.Orphan)
	ours = func(name string, work func()) error {
		held, err := locks.New(s, name).Acquire(ctx)
		if err != nil {
			return err
		}
		work()
		return held.Release(ctx)
	}
	return ours, func(name string, work func()) error {
		mutex := concurrency.NewMutex(stockSession, name)
		if err := mutex.Lock(ctx); err != nil {
			return err
		}
		work()
		return mutex.Unlock(ctx)
	}
}

func onBothDisks(b *testing.B, sizes []int, bench func(b *testing.B, connect func() *clientv3.Client, size int)) {
	for _, fsync := range []time.Duration{0, 4 * time.Millisecond} {
		for _, size := range sizes {
			b.Run(fmt.Sprintf("fsync=%v/n=%d", fsync, size), func(b *testing.B) {
				endpoints := labtest.Open(b, lab.Config{Conditions: lab.Conditions{FSync: fsync}}).Endpoints()
				bench(b, func() *clientv3.Client { return libtest.PlainClient(b, endpoints) }, size)
			})
		}
	}
}

// rate has n goroutines repeat a call for a second, and returns the calls a second.
func rate(b *testing.B, n int, call func(goroutine int) error) float64 {
	var calls atomic.Int64
	start := time.Now()
	libtest.Is(b, errors.Join(together(n, func(i int) (err error) {
		for ; err == nil && time.Since(start) < time.Second; calls.Add(1) {
			err = call(i)
		}
		return err
	})...), nil)
	return float64(calls.Load()) / time.Since(start).Seconds()
}

// race reports the median of a figure for our lock, for stock's, and of their ratio.
func race[T any](b *testing.B, unit string, ours, stock T, measure func(T) float64) {
	figures := map[string][]float64{}
	for b.Loop() {
		a, z := measure(ours), measure(stock)
		for name, figure := range map[string]float64{unit: a, "stock-" + unit: z, "x-stock": a / z} {
			figures[name] = append(figures[name], figure)
		}
	}
	b.ReportMetric(0, "ns/op")
	for name, values := range figures {
		b.ReportMetric(median(values), name)
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// BenchmarkFreshNames has goroutines on one session lock names that nobody has used.
func BenchmarkFreshNames(b *testing.B) {
	onBothDisks(b, []int{1, 8, 20, 200, 1000}, func(b *testing.B, connect func() *clientv3.Client, goroutines int) {
		var names atomic.Int64
		ours, stock := contestants(b, session.NewKeeper(connect()))
		race(b, "turns/s", ours, stock, func(take turn) float64 {
			return rate(b, goroutines, func(int) error { return take(fmt.Sprint("orders/", names.Add(1)), func() {}) })
		})
	})
}

func eachOnItsOwnClient(b *testing.B, connect func() *clientv3.Client, clients int) (ours, stock []turn) {
	ours, stock = make([]turn, clients), make([]turn, clients)
	for i := range clients {
		ours[i], stock[i] = contestants(b, session.NewKeeper(connect()))
	}
	return ours, stock
}

// BenchmarkOneName has clients take turns at one name, with no hold.
func BenchmarkOneName(b *testing.B) {
	onBothDisks(b, []int{2, 5, 20, 200}, func(b *testing.B, connect func() *clientv3.Client, clients int) {
		ours, stock := eachOnItsOwnClient(b, connect, clients)
		race(b, "turns/s", ours, stock, func(turns []turn) float64 {
			return rate(b, clients, func(i int) error { return turns[i]("jobs", func() {}) })
		})
	})
}

// BenchmarkGap has clients hold one name for 20 ms each. It reports the median time
// between two holders, in units of the median put that is made after as long a pause.
func BenchmarkGap(b *testing.B) {
	const hold = 20 * time.Millisecond
	onBothDisks(b, []int{2, 20}, func(b *testing.B, connect func() *clientv3.Client, clients int) {
		ours, stock := eachOnItsOwnClient(b, connect, clients)
		client := connect()
		race(b, "commits", ours, stock, func(turns []turn) float64 {
			var commits []float64
			for range 15 {
				time.Sleep(hold)
				start := time.Now()
				must.Get(client.Put(context.Background(), "probe", ""))
				commits = append(commits, float64(time.Since(start)))
			}
			gaps, left := make(chan float64, 1000), atomic.Pointer[time.Time]{}
			rate(b, clients, func(i int) error {
				return turns[i]("jobs", func() {
					if last := left.Load(); last != nil {
						gaps <- float64(time.Since(*last))
					}
					time.Sleep(hold)
					left.Store(new(time.Now()))
				})
			})
			var values []float64
			for len(gaps) > 0 {
				values = append(values, <-gaps)
			}
			return median(values) / median(commits)
		})
	})
}
