package benchlocks

import (
	"slices"
	"time"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/load"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// shortestVisibleHold is long enough for two holders to be seen inside together.
const shortestVisibleHold = time.Millisecond

// whyUncontended says why neither exclusion nor order could have failed.
func (s Script) whyUncontended(witness *history.Witness) string {
	switch {
	case s.Names > 1 && !witness.Repeated():
		return report.NoContention + ", since no name was taken twice; use fewer --names"
	case s.Pace.Threads == 1:
		return report.NoContention + "; use several --threads"
	case s.hasReaders() && s.Reads == 1:
		return report.NoContention + "; lower --reads"
	case s.Pace.Rate > 0:
		return report.NoContention + "; raise --rate or --hold, or leave out --rate"
	default:
		return report.NoContention + "; use more --iterations, a longer --hold or fewer --names"
	}
}

func (s Script) expectedExclusion() report.Verdict {
	return runner.HeldUnless(s.sharesSessions() && s.Lock.HasFlaw("shared-session"))
}

var maxHolders = runner.Lower("max_holders", report.Count)

// judgeExclusion records a violation whenever it is seen, and a pass only for turns that were timed and could have failed.
func (s Script) judgeExclusion(t *runner.Trial, witness *history.Witness, timed bool) {
	switch judgement := witness.MutualExclusion(); {
	case judgement.Verdict == report.Violated:
		t.Check(bench.MutualExclusion, s.expectedExclusion(), judgement)
	case !timed:
		return
	case !witness.Contended():
		t.LeaveOut(bench.MutualExclusion.Name, s.whyUncontended(witness))
	case !s.Lock.Can(subject.Token) && s.Hold < shortestVisibleHold:
		t.LeaveOut(bench.MutualExclusion.Name, "without tokens, only an overlap can show a second holder; "+
			"use a --hold of 1ms or more, or give the driver the ability token")
	default:
		t.Check(bench.MutualExclusion, report.Held, judgement)
	}
	t.Measure(maxHolders, float64(witness.MostInside()))
}

func (s Script) judgeOrder(t *runner.Trial, witness *history.Witness, sessions []*subject.Client) {
	switch {
	case s.Pace.Threads == 1:
	case !s.Lock.Can(subject.FIFO):
		bench.LeaveOutOrder(t, s.Lock, bench.FIFO)
	case slices.ContainsFunc(sessions, func(c *subject.Client) bool { return !c.ShowsOrder() }):
		t.LeaveOut(bench.FIFO.Name, bench.OrderNotShown)
	case !witness.Contended() && witness.FIFO().Verdict != report.Violated:
		t.LeaveOut(bench.FIFO.Name, s.whyUncontended(witness))
	case s.sharesSessions() && !witness.Ordered():
		t.LeaveOut(bench.FIFO.Name, "threads that wait on one session have no places of their own in etcd's queue; use more --sessions")
	default:
		if share, known := witness.FIFOShare(); known {
			t.Measure(runner.Higher("fifo_share", report.Share), share)
		}
		t.Check(bench.FIFO, report.Held, witness.FIFO())
	}
}

func (s Script) recordRequests(t *runner.Trial, requests wire.Requests, sessions []*subject.Client) {
	if slices.ContainsFunc(sessions, (*subject.Client).Opaque) {
		t.Note("Requests were not counted, because " + s.Lock.Name + "'s cannot be read on the wire, as with TLS.")
		return
	}
	if requests.Total() == 0 {
		t.Note("No request of " + s.Lock.Name + "'s was seen, so none was counted. A driver has to use the endpoints that it is given.")
		return
	}
	total := runner.Lower("requests", report.Count)
	// In a fixed time a faster lock makes more requests, and on many names speed decides how many callers share one.
	if s.Pace.Duration == 0 && (s.Names == 1 || s.allThreads() == 1) {
		// Speed also decides how often a lock without a queue retries, and who has to wait when arrivals
		// are paced, or readers or sessions are shared.
		steady := s.Lock.Can(subject.FIFO) && s.Pace.Rate == 0 && !s.hasReaders() && !s.sharesSessions()
		total = total.Gated().PortableIf(steady)
	}
	t.Measure(total, float64(requests.Total()))
	for kind, count := range requests {
		t.Measure(runner.Lower("requests_"+wire.RequestKind(kind).String(), report.Count), float64(count))
	}
}

func (s Script) recordSpeed(t *runner.Trial, taken load.Result, sums totals, ceiling float64) {
	t.Measure(runner.Higher("acquisitions", report.Count), float64(taken.Count))
	t.Measure(runner.Lower("elapsed", report.Seconds), taken.Elapsed.Seconds())
	t.Measure(runner.Higher("throughput", report.PerSecond).Gated(), taken.Rate())
	t.Measure(runner.Higher("ceiling", report.PerSecond), ceiling)
	if s.Names == 1 {
		t.Measure(runner.Higher("ceiling_share", report.Share), taken.Rate()/ceiling)
	}
	if s.Names == 1 && s.Pace.Rate == 0 && sums.MostInside == 1 {
		t.Measure(runner.Lower("gap", report.Seconds), (taken.Elapsed-sums.Inside).Seconds()/float64(taken.Count))
	}
	if s.Pace.Rate == 0 {
		atOnce := min(s.allThreads(), s.Names*max(sums.MostInside, 1))
		t.TakesTurns(runner.Turn{Length: taken.Elapsed / time.Duration(max(taken.Count, 1)), Waiting: s.Hold / time.Duration(atOnce), Rounds: roundsPerTurn})
	}
	bench.RecordBacklog(t, s.Pace, taken, s.Hold)
}

// roundsPerTurn is how many times as much a busy machine delays an acquisition and its release as a
// round of the runner's reference. It was fitted to runs of the queue lock beside other work.
const roundsPerTurn = 2

// hasEvenTurns reports whether each acquisition takes the same steps, after the one before it. Only
// then does a longer quick turn mean a slower lock, and not a fairer one.
func (s Script) hasEvenTurns() bool {
	inOrder := s.Lock.Can(subject.FIFO) && s.Names == 1 && !s.hasReaders() && !s.sharesSessions()
	return s.Pace.Workers == 1 && s.Pace.Rate == 0 && (inOrder || s.Pace.Threads == 1)
}
