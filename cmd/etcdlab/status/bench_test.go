package status

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"google.golang.org/grpc"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

// BenchmarkListingBesideALoad lists a cluster of a million keys and 10,000 leases, while 20 clients take
// locks as fast as they can. To compare their rate with and without it on a machine whose speed drifts,
// the listing is let through and held back in short turns.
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

	list := func(preview func(Listing), options ...lab.Option) {
		if l := must.Get(List(ctx, libtest.PlainClient(b, endpoints, options...), "", preview)); l.Locks[0].Waiting != 199 || len(l.Locks) < 6381 {
			b.Errorf("it found %d names, and first %+v", len(l.Locks), l.Locks[0])
		}
	}
	rateDuring := startLoad(b, libtest.PlainClient(b, endpoints))
	var first time.Duration
	began := time.Now()
	list(func(early Listing) {
		if first = time.Since(began); len(early.Locks) == 0 {
			b.Error("the first lines have no lock")
		}
	})
	whole := time.Since(began)

	var gate sync.RWMutex
	gated := lab.Dial(grpc.WithChainUnaryInterceptor(
		func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
			gate.RLock()
			defer gate.RUnlock()
			return invoke(ctx, method, request, reply, conn, options...)
		}))
	turn := func() { time.Sleep(400 * time.Millisecond) } // After half a second, a request would look for another route.
	var beside, alone float64
	for b.Loop() {
		done := make(chan struct{})
		go func() {
			defer close(done)
			list(nil, gated)
		}()
		for !await.Closed(done) {
			beside += rateDuring(func() {
				turn()
				gate.Lock()
			})
			alone += rateDuring(turn)
			gate.Unlock()
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(beside/alone, "of-rate")
	b.ReportMetric(first.Seconds(), "s-to-first-lines")
	b.ReportMetric(whole.Seconds(), "s-in-all")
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
