package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"os"
	"os/exec"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"golang.org/x/perf/benchmath"
)

const (
	// turn is how long one loop runs while the other is frozen. It is too short for the machine's speed to drift much.
	turn = 50 * time.Millisecond
	// A process can be lucky for all its life, as in how its memory is laid out, so several pairs are started.
	pairs, roundsPerPair, turnsPerRound = 8, 30, 2
)

// printOverhead shows whether the harness is what is being measured. One thread is the hardest
// case, since none of the harness's work then hides behind a wait.
func printOverhead(endpoint string) {
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{endpoint}})
	check(err)
	defer etcd.Close()
	var ratios []float64
	for range pairs {
		ratios = append(ratios, compareLoops(etcd, endpoint)...)
	}
	summary := benchmath.AssumeNothing.Summary(benchmath.NewSample(ratios, &benchmath.DefaultThresholds), 0.95)
	fmt.Printf("At --threads 1, `mutex` through etcdlab ran at %.3f of the same loop written bare (the median of %d rounds; %.3f to %.3f with 95%% confidence).\n",
		summary.Center, len(ratios), summary.Lo, summary.Hi)
}

// compareLoops lets two processes run in turns, and returns the ratio of their rates in each round.
// etcd's revision counts the writes of both alike. etcdlab's timers run on while it is frozen, so it
// pays for its own probes twice over.
func compareLoops(etcd *clientv3.Client, endpoint string) (ratios []float64) {
	self, err := os.Executable()
	check(err)
	bareCommand := exec.Command(self)
	bareCommand.Env = append(os.Environ(), bareVariable+"="+endpoint)
	bare := startLoop(etcd, bareCommand)
	defer bare.stop()
	ours := startLoop(etcd, exec.Command(os.Args[1], "bench", "locks", "--endpoints", endpoint, "--lock=mutex", "--hold=0", "--threads=1", "--duration=10m"))
	defer ours.stop()
	for range roundsPerPair {
		var ourRates, bareRates float64
		for range turnsPerRound {
			bareRates += bare.rate()
			ourRates += ours.rate()
		}
		if ourRates+bareRates > 0 { // etcd may have stalled for the whole round.
			ratios = append(ratios, ourRates/bareRates)
		}
	}
	return ratios
}

// loop is a process that locks and unlocks, and that is frozen between its turns.
type loop struct {
	cmd  *exec.Cmd
	etcd *clientv3.Client
}

// startLoop returns once the process is well past its set-up and its warm-up.
func startLoop(etcd *clientv3.Client, cmd *exec.Cmd) loop {
	const warmUpWrites = 1000
	l := loop{cmd, etcd}
	first := l.revision()
	check(cmd.Start())
	for deadline := time.Now().Add(time.Minute); l.revision() < first+warmUpWrites; time.Sleep(turn) {
		if time.Now().After(deadline) {
			l.stop()
			log.Fatalf("%s does not write to etcd", cmd)
		}
	}
	check(cmd.Process.Signal(syscall.SIGSTOP))
	return l
}

// rate gives the loop one turn, and returns its writes a second.
func (l loop) rate() float64 {
	first, began := l.revision(), time.Now()
	check(l.cmd.Process.Signal(syscall.SIGCONT))
	time.Sleep(turn)
	check(l.cmd.Process.Signal(syscall.SIGSTOP))
	took := time.Since(began)
	return float64(l.revision()-first) / took.Seconds()
}

func (l loop) revision() int64 {
	reply, err := l.etcd.Get(context.Background(), "none")
	check(err)
	return reply.Header.Revision
}

func (l loop) stop() {
	_ = l.cmd.Process.Signal(syscall.SIGTERM)
	_ = l.cmd.Process.Signal(syscall.SIGCONT)
	_ = l.cmd.Wait() // It reports the signal.
}

// bareVariable holds the endpoint for bareLoop, in the process that is to run it.
const bareVariable = "BARE_LOOP"

// bareLoop has no meter, no witness and no histogram. It runs until it is killed, or etcd has gone.
func bareLoop(endpoint string) {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{endpoint}})
	check(err)
	session, err := concurrency.NewSession(client, concurrency.WithTTL(10))
	check(err)
	go func() {
		<-session.Done()
		log.Fatal("the bare loop has lost its session")
	}()
	for ctx, mutex := context.Background(), concurrency.NewMutex(session, rand.Text()); ; {
		check(mutex.Lock(ctx))
		check(mutex.Unlock(ctx))
	}
}
