package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/etcdlab/etcdlab/report"
)

// printOverhead shows whether the harness is what is being measured. One thread is the hardest
// case, since none of the harness's work then hides behind a wait.
func printOverhead(endpoint string) {
	for _, load := range []struct{ threads, iterations, rounds int }{{1, 500, 9}, {20, 20, 3}} {
		var ratios []float64
		for range load.rounds {
			r, _ := benchLocks("overhead", "--endpoints", endpoint, "--lock=mutex", "--hold=0", flag("threads", load.threads), flag("iterations", load.iterations))
			ratios = append(ratios, median(r[0], "throughput")/bareRate(endpoint, load.threads, load.iterations))
		}
		fmt.Printf("At --threads %d, `mutex` through etcdlab ran at %.2f of the same loop written bare (%.2f to %.2f in %d rounds).\n",
			load.threads, report.Median.Of(ratios), report.Min.Of(ratios), report.Max.Of(ratios), load.rounds)
	}
}

// bareVariable holds the arguments of bareLoop, in the process that is to run it.
const bareVariable = "BARE_LOOP"

// bareRate gives the loop a new process, as etcdlab has, since a warm one is faster.
func bareRate(endpoint string, threads, iterations int) (rate float64) {
	self, err := os.Executable()
	check(err)
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%s %d %d", bareVariable, endpoint, threads, iterations))
	output, err := cmd.Output()
	check(err)
	_, err = fmt.Sscan(string(output), &rate)
	check(err)
	return rate
}

// bareLoop has no meter, no witness and no histogram. It returns its rate.
func bareLoop(arguments string) float64 {
	var endpoint string
	var threads, iterations int
	_, err := fmt.Sscan(arguments, &endpoint, &threads, &iterations)
	check(err)
	ctx := context.Background()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{endpoint}})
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
