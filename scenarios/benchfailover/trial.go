// Package benchfailover takes a lock's holder, or an election's leader, away while others wait, and
// records who follows and when.
package benchfailover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// Script is one succession. The holder is called c0, and those who wait c1, c2 and so on.
type Script struct {
	Subject subject.Subject
	// Name tells apart the locks of scripts that run in one trial.
	Name    string
	TTL     time.Duration
	Fault   Fault
	Phase   bench.Phase
	Waiters int
	// Backlog is how many abandoned leases expire just before the holder's.
	Backlog int
	// Bystanders starts other clients, whose usual rhythm of renewals is to be learned before the
	// fault. A stall of etcd would distort that, so until then it spoils the trial.
	Bystanders func(context.Context) error
}

// Case returns a case that has what the script needs, and that passes each trial's record to judge.
func (s Script) Case(params report.Params, conditions lab.Conditions, judge func(*runner.Trial, Record)) runner.Case {
	c := runner.Case{
		Params: params, TTL: s.TTL, Limit: s.Limit(conditions),
		Processes: s.Processes(), Connections: connectionsPerClient * (1 + s.Waiters),
		Run: func(ctx context.Context, t *runner.Trial) error {
			record, err := s.Run(ctx, t)
			if err == nil || record.Overlap() > 0 {
				judge(t, record)
			}
			return err
		},
	}
	if s.Fault.StrikesEtcd {
		c.OwnCluster = runner.Redundant
	} else if s.ownCluster() || !s.Subject.Can(subject.Names) {
		c.OwnCluster = func(*lab.Config) error { return nil }
	}
	return c
}

// ownCluster reports whether the script would harm other trials. A backlog holds up everybody's leases.
func (s Script) ownCluster() bool { return s.Fault.StrikesEtcd || s.Backlog > 0 }

// connectionsPerClient allows for one that carries requests and one for renewals, each through a link.
const connectionsPerClient = 6

// Processes is the script's share of a case's.
func (s Script) Processes() int {
	holder := s.Subject.Cost()
	if s.Fault.victim {
		holder = max(holder, 1)
	}
	return holder + s.Waiters*s.Subject.Cost() + s.Backlog/expiriesPerSecond
}

// Limit is ample time for Run.
func (s Script) Limit(conditions lab.Conditions) time.Duration {
	startups := time.Duration(s.Subject.Cost()*(1+s.Waiters)) * 2 * time.Second
	return 4*s.TTL + conditions.Scale(15*time.Second) + startups + 2*s.longestVacancy(conditions)
}

// longestVacancy is how long after the fault we stop waiting for a successor.
func (s Script) longestVacancy(conditions lab.Conditions) time.Duration {
	return s.TTL + conditions.Scale(15*time.Second) + 3*expiryTime(s.Backlog, conditions)
}

// Metric is the time until the successor enters. The TTL decides how long an expiry takes, on any machine.
// A resignation, a reaping or the start of a program takes as long as the machine needs.
func (s Script) Metric(name string) runner.Metric {
	expires := s.Fault.Expires && !s.Subject.Reaped && s.Subject.Startup() == 0
	return runner.Lower(name, report.Seconds).Gated().PortableIf(expires).WithSlack(50 * time.Millisecond)
}

// Run performs the script. Several may run at once in one trial, since it records nothing there. If it
// fails after it has seen two holders, the record still shows them.
func (s Script) Run(ctx context.Context, t *runner.Trial) (Record, error) {
	var record Record
	var stopWatching func()
	if s.ownCluster() || !s.Subject.Can(subject.Names) {
		etcd, err := t.Connect(t.Lab.Instrument())
		if err != nil {
			return record, err
		}
		stopWatching = t.WatchStalls(etcd)
	}
	q, err := s.prepare(ctx, t, &record)
	if err != nil {
		return record, err
	}
	heldUntil, err := q.confirmHolder(ctx)
	if err != nil {
		return record, err
	}
	if s.Fault.StrikesEtcd {
		stopWatching() // The stall that follows is the fault's own.
	}
	incident, err := s.Fault.strike(ctx, t, q)
	if err != nil {
		return record, err
	}
	record.Struck = incident.Struck
	var gaveUp atomic.Int64
	defer context.AfterFunc(q.hold.Context(), func() { gaveUp.Store(int64(clock.Now())) })()

	limit := s.longestVacancy(t.Lab.Config().Conditions) + 2*q.holder.Startup()
	vacant, stop := context.WithTimeoutCause(ctx, limit, fmt.Errorf(
		"nobody had taken over %v after %s; a lock passes on only if its key is on the holder's lease, and that has the TTL it was given", limit, s.Fault.Phrase))
	defer stop()
	successor, err := q.awaitSuccessor(vacant)
	if err != nil {
		return record, err
	}
	if heldUntil <= successor.At && successor.At < record.Struck {
		return record, errLostEarly
	}
	holder := history.Tenure{Who: "c0", From: q.hold.Since, To: record.Struck}
	if s.Fault.LivesOn && s.Subject.Can(s.Fault.SaysLoss) {
		if heldUntil, err = s.Fault.lastHeld(ctx, q.hold, incident, limit); err != nil {
			return record, err
		}
		holder.To = max(holder.To, heldUntil)
		// A stall may have kept the successor out until the holder gave up. A later one hides nothing.
		until := cmp.Or(clock.Instant(gaveUp.Load()), clock.Now())
		if err := t.StalledBetween(record.Struck.Add(-runner.ExpiryScan), until); err != nil && s.Fault.linked && holder.To <= successor.At {
			return record, err
		}
	}
	if record.Resolution = successor.Hold.Resolution; record.Resolution > 0 { // A service may go on leading after SIGTERM.
		heldUntil, _ = q.hold.LastHeld()
		holder.To = max(holder.To, heldUntil)
	}
	record.Tenures = []history.Tenure{holder, q.tenure(successor, successor.At)}
	if record.Overlap() > 0 && !s.Fault.LivesOn {
		t.SawViolation()
	}
	// A second waiter may be let in just after the first.
	if err := await.Sleep(ctx, runner.SettleTime); err != nil {
		return record, err
	}
	successors, err := q.successors()
	if err == nil {
		record.Tenures, record.Joins = append([]history.Tenure{holder}, successors...), q.joins
	}
	return record, err
}

// prepare does all that comes before the fault.
func (s Script) prepare(ctx context.Context, t *runner.Trial, record *Record) (*queue, error) {
	if s.Bystanders == nil {
		return s.awaitMoment(ctx, t, record)
	}
	if err := s.Bystanders(ctx); err != nil {
		return nil, err
	}
	q, err := s.awaitMoment(ctx, t, record)
	return q, cmp.Or(err, t.Stalled())
}

// awaitMoment sets the queue up, and returns when it is time to strike.
func (s Script) awaitMoment(ctx context.Context, t *runner.Trial, record *Record) (*queue, error) {
	q, err := s.startQueue(ctx, t, "lock", s.ownCluster())
	if err != nil {
		return nil, err
	}
	if err := t.Settle(ctx); err != nil {
		return nil, err
	}
	if s.Backlog > 0 {
		if err = bench.AtRenewal.Await(ctx, t, q.holder, s.TTL); err == nil {
			err = s.abandonLeases(ctx, t, record)
		}
	}
	if err == nil {
		err = s.Phase.Await(ctx, t, q.holder, s.TTL)
	}
	if !errors.Is(err, bench.ErrNoRenewal) {
		return q, err
	}

	// That holder's lease may have run out by now. A new one is struck while its lease is still young.
	q.dismiss()
	record.Notes = append(record.Notes, s.Subject.Name+" was not seen to renew its lease, so the fault struck soon after it had acquired. "+
		"A lock that does not renew is lost by any holder that works for longer than the TTL; etcdlab check tests that.")
	if s.Backlog > 0 {
		if err := s.abandonLeases(ctx, t, record); err != nil {
			return nil, err
		}
	}
	if q, err = s.startQueue(ctx, t, "fresh", true); err != nil {
		return nil, err
	}
	return q, s.Phase.AwaitInCycle(ctx, t, q.hold.Since, s.TTL/3)
}

// Record is what happened in a succession.
type Record struct {
	// Tenures are the holder's, and then those of everybody who was let in, in order.
	Tenures []history.Tenure
	// Joins has the revision at which each waiter joined the queue. It is nil if the wire did not show that.
	Joins  []int64
	Struck clock.Instant
	// Resolution is by how much the successor's entry may have been seen late, if it was polled.
	Resolution time.Duration
	// Notes say how the script had to depart from its plan.
	Notes []string
}

// Successor is the first waiter that entered.
func (r Record) Successor() history.Tenure { return r.Tenures[1] }

// Vacancy is the time from the fault until the successor entered.
func (r Record) Vacancy() time.Duration { return r.Successor().From.Sub(r.Struck) }

// Overlap is the time for which the holder and its successor both claimed to hold.
func (r Record) Overlap() time.Duration {
	if len(r.Tenures) == 0 {
		return 0
	}
	return max(0, r.Tenures[0].To.Sub(r.Successor().From))
}

// ResolutionColumn goes beside the times of a subject that is polled.
var ResolutionColumn = report.Column{
	Heading: "resolution", Metric: "resolution", Stat: report.Max, Explain: "A service is asked now and then whether it leads, so a time may be too long by this much.",
}

// Measure records the vacancy, with the notes. A successor that came before the fault left no vacancy.
func (r Record) Measure(t *runner.Trial, vacancy runner.Metric) {
	if r.Vacancy() >= 0 {
		t.Measure(vacancy, r.Vacancy().Seconds())
	}
	if r.Resolution > 0 {
		t.Measure(runner.Lower(ResolutionColumn.Metric, report.Seconds), r.Resolution.Seconds())
	}
	for _, note := range r.Notes {
		t.Note(note)
	}
}

// Params names the script's subject under the given parameter.
func Params(subjectParam string, script Script) report.Params {
	params := report.Params{subjectParam: script.Subject.Name, "ttl": script.TTL.String(), "phase": string(script.Phase)}
	if script.Subject.Reaped {
		params["reap"] = "true"
	}
	if script.Backlog > 0 {
		params["backlog"] = strconv.Itoa(script.Backlog)
	}
	return params
}
