package scenarios

import (
	"slices"
	"time"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/wire"
	"github.com/etcdlab/etcdlab/report"
)

// shortestTellingHold is long enough for two holders to be seen inside together.
const shortestTellingHold = time.Millisecond

const noNameTwice = "no name was taken twice; use fewer --names"

// judgeExclusion records a violation whenever it is seen, and a pass only for turns that were timed and could have failed.
func (c contention) judgeExclusion(t *runner.Trial, witness *history.Witness, timed bool) {
	switch judgement := witness.MutualExclusion(); {
	case judgement.Verdict == report.Violated:
		t.Check(mutualExclusion, runner.HeldUnless(c.sharesSessions() && c.lock.HasFlaw("shared-session")), judgement)
	case !timed:
		return
	case c.names > 1 && !witness.Repeated():
		t.LeaveOut(mutualExclusion.Name, noNameTwice)
	case !c.lock.Can(subject.Token) && (c.pace.Threads == 1 || c.hold < shortestTellingHold):
		t.LeaveOut(mutualExclusion.Name, "without tokens, only an overlap can show a second holder; "+
			"use several --threads and a --hold of 1ms or more, or give the driver the ability token")
	default:
		t.Check(mutualExclusion, report.Held, judgement)
	}
	t.Measure(runner.Lower("max_holders", report.Count), float64(witness.MostInside()))
}

const orderNotShown = "the wire does not show when its waiters join the queue, because they use TLS or etcd's own Lock or Campaign call"

func (c contention) judgeOrder(t *runner.Trial, witness *history.Witness, sessions []*subject.Client) {
	switch {
	case c.pace.Threads == 1:
	case !c.lock.Can(subject.FIFO):
		leaveOutOrder(t, c.lock, firstComeFirstServed)
	case slices.ContainsFunc(sessions, func(s *subject.Client) bool { return !s.ShowsOrder() }):
		t.LeaveOut(firstComeFirstServed.Name, orderNotShown)
	case c.names > 1 && !witness.Repeated():
		t.LeaveOut(firstComeFirstServed.Name, noNameTwice)
	case c.sharesSessions() && !witness.Ordered():
		t.LeaveOut(firstComeFirstServed.Name, "threads that wait on one session have no places of their own in etcd's queue; use more --sessions")
	default:
		if share, known := witness.FIFOShare(); known {
			t.Measure(runner.Higher("fifo_share", report.Share), share)
		}
		t.Check(firstComeFirstServed, report.Held, witness.FIFO())
	}
}

// leaveOutOrder says nothing for a built-in lock that has no queue, since nobody can add one to it.
func leaveOutOrder(t *runner.Trial, s subject.Subject, order runner.Property) {
	if len(s.Flags) > 0 {
		t.LeaveOut(order.Name, "it does not promise an order; if it queues, give its driver the ability fifo")
	}
}

func (c contention) recordRequests(t *runner.Trial, requests wire.Requests, sessions []*subject.Client) {
	if slices.ContainsFunc(sessions, (*subject.Client).Opaque) {
		t.Note("Requests were not counted, because " + c.lock.Name + "'s cannot be read on the wire, as with TLS.")
		return
	}
	if requests.Total() == 0 {
		t.Note("No request of " + c.lock.Name + "'s was seen, so none was counted. A driver has to use the endpoints that it is given.")
		return
	}
	total := runner.Lower("requests", report.Count)
	// In a fixed time a faster lock makes more requests, and on many names speed decides how many callers share one.
	if c.pace.Duration == 0 && (c.names == 1 || c.pace.Threads == 1) {
		// Speed also decides how often a lock without a queue retries, and who has to wait when arrivals
		// are paced, or readers or sessions are shared.
		steady := c.lock.Can(subject.FIFO) && c.pace.Rate == 0 && !c.hasReaders() && !c.sharesSessions()
		total = total.Gated().PortableIf(steady)
	}
	t.Measure(total, float64(requests.Total()))
	for kind, count := range requests {
		t.Measure(runner.Lower("requests_"+wire.RequestKind(kind).String(), report.Count), float64(count))
	}
}

// What became of a fixed rate of arrivals.
const (
	overloaded = "overloaded"
	keptUp     = "kept up"
	tooShort   = "too short to tell"
)

func (c contention) recordSpeed(t *runner.Trial, taken turns, ceiling float64) {
	t.Measure(runner.Higher("acquisitions", report.Count), float64(taken.Count))
	t.Measure(runner.Lower("elapsed", report.Seconds), taken.Elapsed.Seconds())
	t.Measure(runner.Higher("throughput", report.PerSecond).Gated(), taken.Rate())
	t.Measure(runner.Higher("ceiling", report.PerSecond), ceiling)
	if c.names == 1 {
		t.Measure(runner.Higher("ceiling_share", report.Share), taken.Rate()/ceiling)
	}
	if c.names == 1 && c.pace.Rate == 0 && taken.witness.MostInside() == 1 {
		t.Measure(runner.Lower("gap", report.Seconds), (taken.Elapsed-taken.inside).Seconds()/float64(taken.Count))
	}
	if c.pace.Rate == 0 {
		return
	}
	// A lock that keeps up ends about one hold after the last arrival, or one of etcd's 100 ms watch loops.
	lastDue := c.pace.DueAfter(taken.Count - 1)
	behind := taken.Elapsed - lastDue - c.hold
	t.Measure(runner.Lower("behind", report.Seconds), max(behind, 0).Seconds())
	switch allowance := lastDue/50 + 150*time.Millisecond + 3*t.Lab.Config().Conditions.Commit(); {
	case behind > allowance:
		t.Fact("load", overloaded)
	case behind > lastDue/20: // The allowance could hide a backlog.
		t.Fact("load", tooShort)
	default:
		t.Fact("load", keptUp)
	}
}
