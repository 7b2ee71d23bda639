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
	// A timing ends after referenceRounds, which a quiet machine gets through in a fifth of a second.
	// A busy one needs longer to average out, and gets a quarter of the trial's time, within these limits.
	referenceRounds                     = 500
	shortestReference, longestReference = 100 * time.Millisecond, 800 * time.Millisecond
)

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

// referenceTimer lets the timing after one trial serve as the timing before the next.
type referenceTimer struct {
	round time.Duration
	ended time.Time
}

// withReference makes an attempt, and adds the reference's time around it to each of its speeds.
func (r *run) withReference(c *caseRun, t *Trial, attempt func() error) error {
	// Trials that run side by side mostly wait for a TTL, and would time each other. This machine's
	// speed says nothing about other hosts.
	if c.plan.SideBySide || r.group != nil || slices.ContainsFunc(c.cluster.Endpoints, remote) {
		return attempt()
	}
	if time.Since(r.reference.ended) > longestReference {
		r.reference.measure(shortestReference)
	}
	before, began := r.reference.round, time.Now()
	if err := attempt(); err != nil {
		return err
	}
	r.reference.measure(min(max(time.Since(began)/4, shortestReference), longestReference))
	if before == 0 || r.reference.round == 0 {
		return nil
	}
	round := (before + r.reference.round) / 2
	delays := c.cluster.Conditions.RTT + c.cluster.Conditions.PeerRTT + c.cluster.Conditions.FSync
	for name, metric := range t.record.Metrics {
		if !metric.Speed() {
			continue
		}
		share := t.turn.machineShare(round, delays)
		if metric.Unit == report.PerSecond && c.Params[RateParam] != "" {
			share = 0
		}
		metric.References = []report.Reference{{Round: round.Seconds(), Share: share}}
		t.record.Metrics[name] = metric
	}
	return nil
}

// machineShare does not count time that it cannot explain, such as a poll's or a backoff's, since
// a busy machine would then excuse a subject that has begun to wait.
func (turn Turn) machineShare(round, delays time.Duration) float64 {
	if turn.Length <= 0 {
		return round.Seconds() / (round + delays).Seconds()
	}
	working := min(turn.Rounds*round.Seconds(), (turn.Length - turn.Waiting).Seconds())
	return min(max(working/turn.Length.Seconds(), 0), 1)
}

func remote(endpoint string) bool {
	host, _, _ := net.SplitHostPort(endpoint)
	return !strings.HasPrefix(endpoint, "unix:") && host != "localhost" && !net.ParseIP(host).IsLoopback()
}

// measure leaves the round at 0 if no file can be written. Comparisons then say that they cannot rule out drift.
func (r *referenceTimer) measure(limit time.Duration) {
	round, err := timeReference(limit)
	if err != nil {
		round = 0
	}
	r.round, r.ended = round, time.Now()
}

// timeReference returns the mean time of a round. The file is on the disk that the lab's members use.
func timeReference(limit time.Duration) (time.Duration, error) {
	file, err := os.CreateTemp("", "etcdlab-reference")
	if err != nil {
		return 0, err
	}
	defer file.Close()
	entry := make([]byte, referenceBytes)
	commit := func() error {
		_, err := file.WriteAt(entry, 0)
		return errors.Join(err, fileutil.Fdatasync(file))
	}
	// The first write allocates the block, which etcd also does ahead of time.
	if err := errors.Join(os.Remove(file.Name()), commit()); err != nil {
		return 0, err
	}

	requests := make(chan error)
	defer close(requests)
	replies := onOwnThread(onOwnThread(requests, commit), func() error { return nil })
	began, rounds := time.Now(), 0
	for ; rounds < referenceRounds && time.Since(began) < limit; rounds++ {
		compute()
		requests <- nil
		if err := <-replies; err != nil {
			return 0, err
		}
		compute()
	}
	return time.Since(began) / time.Duration(max(rounds, 1)), nil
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
