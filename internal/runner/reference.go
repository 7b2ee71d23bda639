package runner

import (
	"errors"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"

	"github.com/etcdlab/etcdlab/report"
)

// The reference is a fixed piece of work that is timed before and after each trial, so that a
// comparison can tell a slower machine from a slower subject. One round imitates a write to etcd: it
// computes, wakes other threads and syncs a file. It uses neither etcd nor a lock, because a
// regression of those would then slow the reference too, and be excused.
//
// Saved runs are compared by it, so the work of a round must never change.
const (
	referenceSteps = 40_000
	referenceBytes = 512
	// referencePause comes before each round and is not timed. A busy machine treats a thread that has
	// slept, as etcd's and its clients' have, differently from one that never stops.
	referencePause = 4 * time.Millisecond
	// A timing takes a sixth of the time of the trial before it, within these limits.
	shortestReference, longestReference = 150 * time.Millisecond, 500 * time.Millisecond
)

// QuickTurn is the time from one operation to the next that only a tenth of them beat. Other work
// delays some operations a lot and leaves the rest alone, so it hardly moves this figure, while a
// subject that has become slower does. It is held against the quickest tenth of the reference's rounds.
var QuickTurn = Lower("turn_p10", report.Seconds).Gated()

// QuickPercentile is the percentile of QuickTurn.
const QuickPercentile = 10

// RateParam is the parameter of a case whose operations arrive at a fixed rate.
const RateParam = "rate"

// Turn is one operation of a workload that spends part of its time on timers, such as a lock's hold.
type Turn struct {
	// Length is the time from one operation to the next, of which Waiting is known to pass on a timer.
	Length, Waiting time.Duration
	// Rounds is the work of one operation, counted in rounds of the reference.
	Rounds float64
}

// TakesTurns says how much of the trial's time can follow the machine. Without it, all of it does,
// apart from the delays that the run asked for.
func (t *Trial) TakesTurns(turn Turn) { t.turn = turn }

// timing has the seconds that each round of the reference took. The one after a trial also serves
// as the one before the next.
type timing struct {
	rounds []float64
	ended  time.Time
}

// withReference makes an attempt, and adds the reference's time around it to each of its speeds.
func (r *run) withReference(c *caseRun, t *Trial, attempt func() error) error {
	// Trials that run side by side mostly wait for a TTL, and would time each other. This machine's
	// speed says nothing about other hosts.
	if c.plan.SideBySide || r.group != nil || slices.ContainsFunc(c.cluster.Endpoints, remote) {
		return attempt()
	}
	if time.Since(r.reference.ended) > longestReference {
		r.reference = timeReference(shortestReference)
	}
	before, began := r.reference, time.Now()
	if err := attempt(); err != nil {
		return err
	}
	r.reference = timeReference(min(max(time.Since(began)/6, shortestReference), longestReference))
	if rounds := slices.Concat(before.rounds, r.reference.rounds); len(rounds) > 0 {
		t.addReferences(c, rounds)
	}
	return nil
}

func (t *Trial) addReferences(c *caseRun, rounds []float64) {
	slices.Sort(rounds)
	delays := c.cluster.Conditions.RTT + c.cluster.Conditions.PeerRTT + c.cluster.Conditions.FSync
	for name, metric := range t.record.Metrics {
		if !metric.Speed() {
			continue
		}
		round, turn := report.Sum.Of(rounds)/float64(len(rounds)), t.turn
		if name == QuickTurn.Name {
			round, turn.Length = rounds[len(rounds)*QuickPercentile/100], time.Duration(metric.Samples[0]*float64(time.Second))
		}
		share := turn.machineShare(round, delays)
		if metric.Unit == report.PerSecond && c.Params[RateParam] != "" {
			share = 0
		}
		metric.References = []report.Reference{{Round: round, Share: share}}
		t.record.Metrics[name] = metric
	}
}

// machineShare does not count time that it cannot explain, such as a poll's or a backoff's, since
// a busy machine would then excuse a subject that has begun to wait.
func (turn Turn) machineShare(round float64, delays time.Duration) float64 {
	if turn.Length <= 0 {
		return round / (round + delays.Seconds())
	}
	working := min(turn.Rounds*round, (turn.Length - turn.Waiting).Seconds())
	return max(working/turn.Length.Seconds(), 0)
}

func remote(endpoint string) bool {
	host, _, _ := net.SplitHostPort(endpoint)
	return !strings.HasPrefix(endpoint, "unix:") && host != "localhost" && !net.ParseIP(host).IsLoopback()
}

// timeReference syncs a file on the disk that the lab's members use. If it cannot, the timing has no
// rounds, and comparisons say that they cannot rule out drift.
func timeReference(length time.Duration) timing {
	file, err := os.CreateTemp("", "etcdlab-reference")
	if err != nil {
		return timing{}
	}
	defer file.Close()
	entry := make([]byte, referenceBytes)
	commit := func() error {
		_, err := file.WriteAt(entry, 0)
		return errors.Join(err, fileutil.Fdatasync(file))
	}
	// The first write allocates the block, which etcd also does ahead of time.
	if errors.Join(os.Remove(file.Name()), commit()) != nil {
		return timing{}
	}

	requests := make(chan error)
	defer close(requests)
	replies := onOwnThread(onOwnThread(requests, commit), func() error { return nil })
	var rounds []float64
	for end := time.Now().Add(length); time.Now().Before(end); {
		time.Sleep(referencePause)
		began := time.Now()
		compute()
		requests <- nil
		if <-replies != nil {
			return timing{}
		}
		compute()
		rounds = append(rounds, time.Since(began).Seconds())
	}
	return timing{rounds, time.Now()}
}

// onOwnThread computes and performs a step for each message, and passes the message on. The kernel
// has to wake the thread each time, which is where a busy machine holds up etcd and its clients.
func onOwnThread(in <-chan error, step func() error) <-chan error {
	out := make(chan error)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread() // A thread that ended would take the child processes that it had started with it.
		defer close(out)
		for err := range in {
			compute()
			out <- errors.Join(err, step())
		}
	}()
	return out
}

// compute calls no library and touches no memory, so that neither a new release of Go nor the race
// detector changes its cost.
func compute() {
	x := uint64(1)
	for range referenceSteps {
		x = (x ^ x>>29) * 6364136223846793005
	}
	runtime.KeepAlive(x)
}
