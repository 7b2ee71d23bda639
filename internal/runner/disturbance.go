package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/report"
)

// disturbance is something that a trial did not ask for, and that says nothing about its subject.
type disturbance string

const (
	paused  disturbance = "etcdlab itself stood still (Ctrl-Z, a suspended machine or a starved processor)"
	stalled disturbance = "etcd stalled, and etcdlab was not the cause"
	elected disturbance = "etcd elected a new leader, which stops writes and extends every lease"
)

// Doubt is what a trial returns to be run again, when its outcome may have been the machine's doing.
const Doubt disturbance = "the first try could not tell, or saw a wait or a loss that a starved process can explain"

func (d disturbance) Error() string { return string(d) }

// disturbedOr returns the disturbance that spoiled the trial, and otherwise its own error. A
// disturbance also explains a failure, so it is looked for either way.
func (t *Trial) disturbedOr(ctx context.Context, err error) error {
	if paused := t.paused(); paused != nil {
		return paused
	}
	// A stall is etcd's true latency, so it stays in the figures of a trial that went well.
	// It also stays in those of one that a safety check has failed, which is not repeated.
	measured := err == nil && len(t.record.Metrics) > 0 &&
		(t.record.Outcome() == report.AsExpected || only(t.record, unsafe).Outcome() == report.Finding)
	if !measured && t.Stalled() != nil {
		return stalled
	}
	if t.term != 0 {
		if election := t.sameTerm(ctx); err == nil || errors.Is(election, elected) {
			return election
		}
	}
	return err
}

// WatchPauses is for work that is not a trial. Its function returns an error once etcdlab has stood still.
func WatchPauses(ctx context.Context) func() error {
	began, pauses := clock.Now(), watchPauses(ctx)
	return func() error {
		if pauses.longest(began, clock.Now()) > 0 {
			return paused
		}
		return nil
	}
}

func (t *Trial) paused() error {
	if t.pauses.longest(t.began, t.sensitiveUntil()) > 0 {
		return paused
	}
	return nil
}

// Stalled returns a disturbance if etcd has been seen to stall during the trial. A trial with figures
// keeps its stalls, so it asks this before it concludes something that a stall could explain.
func (t *Trial) Stalled() error { return t.StalledBetween(t.began, clock.Now()) }

// StalledBetween is Stalled for a conclusion that no earlier or later stall could explain.
func (t *Trial) StalledBetween(from, to clock.Instant) error {
	if t.stalls != nil && t.stalls.longest(from, min(to, t.sensitiveUntil())) > 0 {
		return stalled
	}
	return nil
}

// DisturbedBetween reports whether etcdlab stood still or etcd stalled, whatever the trial tolerates.
// It is for one that runs many of its own, and any goroutine may call it.
func (t *Trial) DisturbedBetween(from, to clock.Instant) bool {
	return t.pauses.longest(from, to) > 0 || t.stalls != nil && t.stalls.longest(from, to) > 0
}

// sensitiveUntil is the moment after which a disturbance no longer matters.
func (t *Trial) sensitiveUntil() clock.Instant {
	return cmp.Or(clock.Instant(t.decided.Load()), clock.Now())
}

func (t *Trial) decide() { t.decided.CompareAndSwap(0, int64(clock.Now())) }

func (t *Trial) sameTerm(ctx context.Context) error {
	term, err := t.Lab.Term(ctx)
	if err == nil && term != t.term {
		return elected
	}
	return err
}

// TolerateAnything says that no pause, stall or election can spoil the trial from now on.
func (t *Trial) TolerateAnything() {
	t.TolerateElections()
	t.decide()
}

// TolerateElections is for a trial whose faults bring about any number of Raft elections.
func (t *Trial) TolerateElections() { t.term = 0 }

// WatchStalls is for a trial on a cluster of its own. It names a client of members that will come
// to no harm, so that a stall of theirs counts as a disturbance. A trial that goes on to stall them
// itself calls stop first.
func (t *Trial) WatchStalls(client *clientv3.Client) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	t.stalls = watchStalls(ctx, t.Lab, func(ctx context.Context) error { return t.Lab.PingFrom(ctx, client) })
	return func() {
		cancel()
		t.stalls = nil
	}
}

// ProbeSparingly is for a trial that times requests, which the search for stalls would slow down.
// It lasts until the returned function is called.
func (t *Trial) ProbeSparingly() (stop func()) {
	stalls := t.stalls
	if stalls == nil {
		return func() {}
	}
	stalls.sparing.Store(true)
	return func() { stalls.sparing.Store(false) }
}

// EtcdTime reads a clock that runs only while both etcdlab and etcd do. Time limits for a subject
// use it, so that a slow etcd is not held against the subject. WatchStalls sets it anew.
func (t *Trial) EtcdTime() time.Duration { return cmp.Or(t.stalls, t.pauses).upFor() }

// Within reports whether something happens within a limit on that clock.
func (t *Trial) Within(limit time.Duration, happened <-chan struct{}) (bool, error) {
	for deadline := t.EtcdTime() + limit; limit > 0 && t.EtcdTime() <= deadline; {
		select {
		case <-happened:
			return true, nil
		case <-t.Context().Done():
			return false, context.Cause(t.Context())
		case <-time.After(min(limit, 50*time.Millisecond)):
		}
	}
	return await.Closed(happened), nil
}

// Unseat strikes etcd's leader, and waits for the one election that the trial may then have.
func (t *Trial) Unseat(ctx context.Context, strike func(leader *lab.Member) error) error {
	leader, err := t.Lab.Leader(ctx)
	if err != nil {
		return err
	}
	if err := t.sameTerm(ctx); err != nil {
		return err
	}
	t.TolerateElections()
	if err := strike(leader); err != nil {
		return err
	}
	successor, err := t.Lab.Leader(ctx)
	if err != nil {
		return err
	}
	if successor == leader {
		return fmt.Errorf("the fault missed: %s still leads", leader.Name)
	}
	if t.term = successor.Status(ctx).Term; t.term == 0 {
		return fmt.Errorf("%s fell silent just after its election", successor.Name)
	}
	return nil
}
