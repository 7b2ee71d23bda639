package search

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/subject"
)

const (
	// maxAttempts bounds how often a trial is run that was disturbed, broke, or missed its step.
	maxAttempts = 3
	// batchSize is how many trials share one fault on etcd.
	batchSize = 16
)

// perform runs schedules side by side, and returns the outcomes of those that it got to. It repeats
// a trial that proves nothing, and keeps what was seen in the attempts before.
func (s *search) perform(schedules []Schedule) (outcomes []outcome) {
	s.plan(len(schedules))
	for attempt := 1; len(schedules) > 0; attempt++ {
		var again []Schedule
		performed := s.performOnce(schedules)
		for _, o := range performed {
			s.note(o)
			// A step can depend on a race, so a strike that missed gets a second try.
			missed := len(o.landed.strikes) == 0 && len(o.planned.strikes) > 0 && attempt == 1
			if (o.err != nil || o.disturbed || missed) && attempt < maxAttempts && !s.closing() {
				again = append(again, o.planned)
			} else {
				outcomes = append(outcomes, o)
			}
		}
		s.plan(len(again) - (len(schedules) - len(performed))) // The time was up for the rest.
		schedules = again
	}
	return outcomes
}

func (s *search) performOnce(schedules []Schedule) (outcomes []outcome) {
	var mu sync.Mutex
	keep := func(o outcome) {
		mu.Lock()
		defer mu.Unlock()
		outcomes = append(outcomes, o)
		s.tally(o)
	}
	var running sync.WaitGroup
	onEtcd := slices.DeleteFunc(slices.Clone(schedules), func(schedule Schedule) bool { return !s.batched(schedule) })
	if len(onEtcd) > 0 {
		running.Go(func() { s.performOnOwnCluster(onEtcd, keep) })
	}
	for _, schedule := range schedules {
		if s.batched(schedule) || s.closing() {
			continue
		}
		started, ended := s.pacer.admit(s.ctx)
		running.Go(func() {
			defer ended()
			if schedule.strikesEtcd() || !s.subject.Can(subject.Names) {
				keep(s.runAlone(schedule, started))
			} else {
				keep(s.run(s.shared, schedule, started))
			}
		})
	}
	running.Wait()
	return outcomes
}

// batched reports whether a schedule shares its fault on etcd with others. A service cannot, since it does not
// take its steps at the times of the recording.
func (s *search) batched(schedule Schedule) bool {
	return schedule.strikesEtcd() && !s.subject.Can(subject.Polled)
}

// runAlone is run on a cluster of its own.
func (s *search) runAlone(schedule Schedule, ready func()) outcome {
	site, err := openSite(s.ctx, s.target, schedule.allFaults())
	if err != nil {
		return notRun(schedule, err)
	}
	defer site.close()
	return s.run(site, schedule, ready)
}

func notRun(schedule Schedule, err error) outcome {
	return outcome{planned: schedule, landed: Schedule{workload: schedule.workload}, err: err}
}

// performOnOwnCluster runs batches one after the other. The schedules of a batch share their fault on
// etcd, so each begins as much later as the recording reached its step earlier.
func (s *search) performOnOwnCluster(schedules []Schedule, keep func(outcome)) {
	var kinds []*faultKind
	batches := map[string][]Schedule{}
	for i, schedule := range schedules {
		kinds = append(kinds, schedule.allFaults()...)
		key := schedule.strikes[0].faultNames()
		if len(schedule.strikes) > 1 {
			key = fmt.Sprint(i)
		}
		batches[key] = append(batches[key], schedule)
	}
	site, err := openSite(s.ctx, s.target, kinds)
	if err != nil {
		for _, schedule := range schedules {
			keep(notRun(schedule, err))
		}
		return
	}
	defer site.close()
	for _, key := range slices.Sorted(maps.Keys(batches)) {
		for batch := range slices.Chunk(batches[key], batchSize) {
			if !s.closing() {
				s.performBatch(site, batch, keep)
			}
		}
	}
}

func (s *search) performBatch(site *site, batch []Schedule, keep func(outcome)) {
	var latest time.Duration
	for _, schedule := range batch {
		latest = max(latest, s.reachedAfter(schedule))
	}
	var ready, running sync.WaitGroup
	ready.Add(len(batch))
	for _, schedule := range batch {
		started, ended := s.pacer.admitAnyway()
		running.Go(func() {
			defer ended()
			keep(s.run(site, schedule, func() {
				started()
				ready.Done()
				ready.Wait()
				_ = await.Sleep(s.ctx, latest-s.reachedAfter(schedule))
			}))
		})
	}
	running.Wait()
	site.dealing.Wait()
}

// reachedAfter is how long the recording took to reach a schedule's first step.
func (s *search) reachedAfter(schedule Schedule) time.Duration {
	for _, seen := range s.recorded[schedule.workload] {
		if seen.step == schedule.strikes[0].step {
			return seen.after
		}
	}
	return 0
}
