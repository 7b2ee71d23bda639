package status

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

// BenchmarkListingBesideALoad lists a cluster of a million keys and 10,000 leases, while 20 clients take
// locks as fast as they can. Their rate during each listing is compared with that just before and after it.
func BenchmarkListingBesideALoad(b *testing.B) {
	ctx, endpoints := b.Context(), labtest.Start(b, 1).Endpoints()
	client := libtest.PlainClient(b, endpoints)
	putMany(ctx, client, 1_000_000, func(i int) clientv3.Op { return clientv3.OpPut(fmt.Sprintf("data/%07d", i), "value") })
	ids := grantMany(ctx, client, 10_000)
	putMany(ctx, client, len(ids), func(i int) clientv3.Op {
		key := fmt.Sprint("leaders/", i)
		switch {
		case i < 200:
			key = fmt.Sprintf("jobs/longest/%x", ids[i])
		case i < 4000:
			key = fmt.Sprintf("jobs/%d/%x", i/10, ids[i])
		case i < 7000:
			key = fmt.Sprintf("jobs/%d/%x", i, ids[i])
		}
		return clientv3.OpPut(key, "", clientv3.WithLease(ids[i]))
	})

	rateDuring := startLoad(b, libtest.PlainClient(b, endpoints))
	idle := func() { time.Sleep(5 * time.Second) }
	var ratios, first, whole []float64
	for before := rateDuring(idle); b.Loop(); {
		beside := rateDuring(func() {
			began := time.Now()
			l := must.Get(List(ctx, libtest.PlainClient(b, endpoints), "", func(early Listing) {
				if first = append(first, time.Since(began).Seconds()); len(early.Locks) == 0 {
					b.Error("the first lines have no lock")
				}
			}))
			if whole = append(whole, time.Since(began).Seconds()); l.Locks[0].Waiting != 199 || len(l.Locks) < 6381 {
				b.Errorf("it found %d names, and first %+v", len(l.Locks), l.Locks[0])
			}
		})
		after := rateDuring(idle)
		ratios, before = append(ratios, 2*beside/(before+after)), after
	}
	b.Logf("ratios: %.2f", ratios)
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ratios), "of-rate")
	b.ReportMetric(slices.Max(first), "s-to-first-lines")
	b.ReportMetric(median(whole), "s-in-all")
}

// startLoad returns a function that counts the acquisitions a second while another runs.
func startLoad(b *testing.B, client *clientv3.Client) (rateDuring func(func()) float64) {
	ctx, stop := context.WithCancel(b.Context())
	var acquisitions atomic.Int64
	var load sync.WaitGroup
	b.Cleanup(func() {
		stop()
		load.Wait()
	})
	for i := range 20 {
		mutex := concurrency.NewMutex(libtest.StockSession(b, client, ttl), fmt.Sprint("load/", i))
		load.Go(func() {
			for mutex.Lock(ctx) == nil && mutex.Unlock(ctx) == nil {
				acquisitions.Add(1)
			}
		})
	}
	return func(run func()) float64 {
		began, before := time.Now(), acquisitions.Load()
		run()
		return float64(acquisitions.Load()-before) / time.Since(began).Seconds()
	}
}
