package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/report"
)

// printOverhead shows whether the harness is what is being measured. One thread is the hardest
// case, since none of the harness's work then hides behind a wait.
func printOverhead(l *lab.Lab) {
	const rounds = 9
	for _, load := range []struct{ threads, iterations int }{{1, 1000}, {20, 20}} {
		var ratios []float64
		for range rounds {
			r, _ := benchLocks(l, "overhead", "--lock=mutex", "--hold=0", flag("threads", load.threads), flag("iterations", load.iterations))
			ratios = append(ratios, median(r[0], "throughput")/bareRate(l, load.threads, load.iterations))
		}
		fmt.Printf("At --threads %d, `mutex` through etcdlab ran at %.2f of the same loop written bare.\n", load.threads, report.Median.Of(ratios))
	}
}

// bareRate has no meter, no witness and no histogram.
func bareRate(l *lab.Lab, threads, iterations int) float64 {
	ctx := context.Background()
	client, err := clientv3.New(clientv3.Config{Endpoints: l.Endpoints()})
	check(err)
	defer client.Close()
	name := rand.Text()
	var mutexes []*concurrency.Mutex
	for range threads {
		session, err := concurrency.NewSession(client, concurrency.WithTTL(10))
		check(err)
		defer session.Close()
		mutexes = append(mutexes, concurrency.NewMutex(session, name))
	}
	takeTurns := func(turns int) time.Duration {
		start := time.Now()
		var running sync.WaitGroup
		for _, mutex := range mutexes {
			running.Go(func() {
				for range turns {
					check(mutex.Lock(ctx))
					check(mutex.Unlock(ctx))
				}
			})
		}
		running.Wait()
		return time.Since(start)
	}
	takeTurns(1)
	return float64(threads*iterations) / takeTurns(iterations).Seconds()
}
