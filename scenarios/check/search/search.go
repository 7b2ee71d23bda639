// Package search tests a lock from outside, by striking each step of it with each fault.
//
// It records a few workloads with no fault, which shows the lock's own messages. It then runs one
// trial for each step and fault, and then pairs of faults. The soak is the same with long random
// schedules. A failing schedule is replayed and shrunk before anybody is accused.
package search

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
)

const (
	// defaultPairs is how many pairs of faults a search tries if it is given no time of its own.
	defaultPairs = 30
	// defaultTTLs bounds the time of such a search, in TTLs.
	defaultTTLs = 300
)

// search is the work on one subject.
type search struct {
	Settings
	ctx     context.Context
	runner  *runner.Trial
	subject subject.Subject
	target  lab.Config
	shared  *site
	pacer   *pacer
	// givenTTL is what the clients are told, and ttl what their leases turned out to have.
	givenTTL, ttl time.Duration
	// No new trial begins after the deadline, unless it is zero.
	deadline atomic.Pointer[time.Time]
	// recorded has the steps of each workload with no fault.
	recorded map[*workload][]sighting
	opaque   bool

	mu             sync.Mutex
	planned, ended int
	suspects       map[history.Cause][]finding
	verdicts       map[history.Cause]verdict
	// considered has the gravest finding of each cause when its verdict was reached.
	considered      map[history.Cause]finding
	coverage        coverage
	lastErr, reason error
}

// brief is how long a message is held up: long enough for a rival, and too short to cost a lease.
func (s *search) brief() time.Duration { return s.ttl*3/10 + s.slack() }

// long is how long a lasting fault is on: until the lease has expired and a rival has entered.
func (s *search) long() time.Duration { return s.ttl + runner.ExpiryScan + time.Second + s.slack() }

// slack is what a subject needs on top, if it starts anew for each call or etcd is far away.
func (s *search) slack() time.Duration {
	return 2*s.subject.Startup() + 10*s.target.Conditions.Commit()
}

// recovery is how long a free lock may go untaken. It allows for a key that has to expire, and for gRPC's back-off.
func (s *search) recovery() time.Duration { return 2*s.ttl + 6*time.Second + 4*s.slack() }

func (s *search) closing() bool {
	deadline := s.deadline.Load()
	return s.ctx.Err() != nil || deadline != nil && time.Now().After(*deadline)
}

func (s *search) plan(trials int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.planned += trials
}

// tally counts a trial that has ended.
func (s *search) tally(o outcome) {
	s.pacer.learn(o.disturbed)
	s.mu.Lock()
	s.ended++
	ended, planned := s.ended, s.planned
	s.mu.Unlock()
	if deadline := s.deadline.Load(); deadline != nil { // What will not begin in time is no part of the estimate.
		fit := float64(ended) * max(time.Until(*deadline), 0).Seconds() / time.Since(s.pacer.began).Seconds()
		planned = min(planned, ended+int(s.pacer.running.Load())+int(fit))
	}
	s.runner.Advance(ended, planned)
	if s.UntilFirst && o.findings != nil && !o.disturbed && s.deadline.Load() != nil {
		s.deadline.Store(new(time.Now()))
	}
}

// note keeps what a trial has seen, whether or not the trial counts.
func (s *search) note(o outcome) {
	for _, f := range o.findings {
		s.suspect(f)
	}
}

func (s *search) suspect(f finding) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A stall explains any wait and any loss, and a holder that is a little late to stop.
	if !f.disturbed || f.Certain {
		s.suspects[f.Cause] = append(s.suspects[f.Cause], f)
	}
}

// faultless returns the schedules that run workloads with no fault, as far as the subject's abilities allow.
func (s *search) faultless(wanted ...*workload) (schedules []Schedule) {
	for _, w := range wanted {
		if s.subject.Can(w.needs...) {
			schedules = append(schedules, slices.Repeat([]Schedule{{workload: w}}, max(w.copies, 1))...)
		}
	}
	return schedules
}

// record runs workloads with no fault, and learns the steps and the real TTL from them.
func (s *search) record(wanted ...*workload) {
	for _, o := range s.performAll(s.faultless(wanted...)) {
		w := o.planned.workload
		s.ttl, s.opaque = o.ttl, s.opaque || o.opaque
		for _, seen := range o.sightings {
			if !slices.ContainsFunc(s.recorded[w], func(known sighting) bool { return known.step == seen.step }) {
				s.recorded[w] = append(s.recorded[w], seen)
			}
		}
	}
}

// performAll is perform for schedules that a pass has to cover. It returns the outcomes that count.
func (s *search) performAll(schedules []Schedule) []outcome {
	outcomes := s.performSome(schedules)
	s.coverage.undone += len(schedules) - len(outcomes)
	return outcomes
}

// performSome is perform for schedules of which a pass covers as many as there is time for.
func (s *search) performSome(schedules []Schedule) []outcome {
	return slices.DeleteFunc(s.perform(schedules), func(o outcome) bool { return !s.count(o) })
}

// count adds a trial to what a pass covers, unless it proves nothing.
func (s *search) count(o outcome) bool {
	switch {
	case o.err != nil:
		s.lastErr = o.err
	case o.disturbed:
		s.reason = errDisturbed
		s.coverage.disturbed++
	default:
		s.coverage.add(o)
	}
	return o.err == nil && !o.disturbed
}

// systematic is the search proper.
func (s *search) systematic() {
	sampled := s.subject.Can(subject.Polled)
	if sampled {
		s.deadline.Store(nil) // Its time begins with its faults.
	}
	s.record(again) // This one comes first, since the others' times follow from the real TTL.
	s.record(holder, waiter, overtaken)
	if len(s.suspects) > 0 && s.failsUnprovoked() {
		return
	}
	singles := s.singles()
	// A broken lock then fails early, and trials that cost much are spread among those that only wait.
	s.runner.Rand.Shuffle(len(singles), func(i, j int) { singles[i], singles[j] = singles[j], singles[i] })
	perform := s.performAll
	if sampled {
		perform = s.sample
	}
	outcomes := perform(append(s.faultless(longHold, idleClient, neighbours, twoLocks, manyLocks, crowd, contended), singles...))
	s.repeatEagerest(outcomes)
	for count := defaultPairs; !s.closing(); count = 4 * mostTrials {
		extended := s.extend(outcomes, count)
		if outcomes = append(outcomes, s.performSome(extended)...); s.Budget == 0 || len(extended) == 0 {
			return
		}
	}
}

// repeatEagerest runs again, with nothing beside them, the few schedules in which a client tried again most
// often. Beside the others, one that never pauses may not have had the processor to break its promise.
func (s *search) repeatEagerest(outcomes []outcome) {
	eager := slices.DeleteFunc(slices.Clone(outcomes), func(o outcome) bool { return o.retries < history.MostRetries/5 || o.planned.strikesEtcd() })
	if len(eager) == 0 || s.coverage.undone > 0 || len(s.suspects[history.HotRetry]) > 0 {
		return
	}
	slices.SortStableFunc(eager, func(a, b outcome) int { return cmp.Compare(b.retries, a.retries) })
	var schedules []Schedule
	for _, o := range eager[:min(len(eager), mostCandidates)] {
		schedules = append(schedules, o.planned)
	}
	deadline := s.deadline.Swap(nil) // They belong to the single faults, which have been run in time.
	defer s.deadline.Store(deadline)
	lag := s.pacer.measureLag()
	repeated := s.performSome(schedules)
	// A try takes at least a round trip, and mostly a new connection too.
	s.coverage.starved = len(repeated) < len(schedules) || 2*lag()*history.MostRetries > time.Second
}

// failsUnprovoked reports whether the lock fails with no fault at all. Striking it would only show that again.
func (s *search) failsUnprovoked() bool {
	s.coverage.unprovoked = slices.ContainsFunc(s.confirm(), func(v verdict) bool { return v.confirmed && !s.knows(v.finding) })
	return s.coverage.unprovoked
}

// singles returns a schedule for each of A's steps and each fault.
func (s *search) singles() (schedules []Schedule) {
	for _, w := range workloads {
		for _, seen := range s.recorded[w] {
			if seen.role != "A" || !seen.firstTurn || w.strikes == nil {
				continue
			}
			for _, f := range s.faultsAt(seen, false) {
				if w.strikes(seen, f) {
					schedules = append(schedules, variants(w, seen.step, f)...)
				}
			}
		}
	}
	return schedules
}

// variants returns a single fault, and the same with what it takes to show some of the harm that it does.
func variants(w *workload, at step, f *faultKind) []Schedule {
	schedule := func(faults ...*faultKind) Schedule { return Schedule{workload: w}.with(strike{at, faults}) }
	single := schedule(f)
	switch {
	case f == compact: // It shows only to a watch that begins late, or is resumed.
		return []Schedule{single, schedule(delay, f), schedule(f, lose)}
	case at == step{"A", holding, begins} && (f == revoke || f == deleteKey || f == refuse): // A client may get over its first loss only.
		return []Schedule{single, single.with(single.strikes[0])}
	case at.phase == holding && (f == lose || f == fail): // A holder that kept its lock may have stopped minding it.
		return []Schedule{single, single.with(strike{step{"A", holding, "renew"}, []*faultKind{deleteKey}})}
	case f == slow: // A holder that counts from a late reply is too late when it is then cut off.
		return []Schedule{single, single.with(strike{step{"A", holding, "renew"}, []*faultKind{stall}})}
	default:
		return []Schedule{single}
	}
}

// faultsAt returns the faults that can do something at a step, on this target.
func (s *search) faultsAt(seen sighting, soak bool) []*faultKind {
	return slices.DeleteFunc(slices.Clone(faults), func(f *faultKind) bool {
		return f.at&seen.at == 0 || f.soakOnly && !soak || f.applies != nil && !f.applies(s.subject, seen) || impossible(f, s.target) != nil
	})
}

// impossible says why a fault cannot be dealt on a target, or returns nil.
func impossible(f *faultKind, target lab.Config) error {
	if f.onEtcd == nil {
		return nil
	}
	return f.onEtcd.needs.Check(clusterFor(target, f))
}

// extend adds a strike to schedules that passed. Three times in four, it picks a step that only a
// fault brought out, such as a retry.
func (s *search) extend(outcomes []outcome, count int) (extended []Schedule) {
	var novel, usual []Schedule
	tried := map[string]bool{}
	for _, o := range outcomes {
		tried[o.planned.String()] = true
	}
	// The order of outcomes is that of their ends. It is fixed here, so that a seed gives the same choice.
	slices.SortStableFunc(outcomes, func(a, b outcome) int { return compareSchedules(a.planned, b.planned) })
	for _, o := range outcomes {
		strikes := o.landed.strikes
		if o.findings != nil || len(strikes) == 0 || len(strikes) > 2 || o.landed.strikesEtcd() {
			continue
		}
		for _, seen := range o.sightings {
			if seen.role != "A" || seen.strikes != len(strikes) {
				continue
			}
			known := seen.step != strikes[len(strikes)-1].step &&
				slices.ContainsFunc(s.recorded[o.landed.workload], func(r sighting) bool { return r.step == seen.step })
			for _, f := range s.faultsAt(seen, false) {
				switch next := o.landed.with(strike{seen.step, []*faultKind{f}}); {
				case f.onEtcd != nil || tried[next.String()]:
				case known:
					usual = append(usual, next)
				default:
					novel = append(novel, next)
				}
			}
		}
	}
	for _, from := range [][]Schedule{novel, usual} {
		s.runner.Rand.Shuffle(len(from), func(i, j int) { from[i], from[j] = from[j], from[i] })
	}
	extended = novel[:min(len(novel), count*3/4)]
	return slices.Concat(extended, usual[:min(len(usual), count-len(extended))])
}
