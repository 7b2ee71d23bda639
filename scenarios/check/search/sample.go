package search

import (
	"cmp"
	"fmt"
	"time"
)

// sampleTime is the default time for those faults of a service that a pass need not cover.
const sampleTime = time.Minute

// sample is for a subject whose trials are too slow to strike every step. A pass has to cover each fault
// on a leader that has a rival, and then covers as many other schedules as there is time for.
func (s *search) sample(schedules []Schedule) []outcome {
	var essential, others []Schedule
	for _, schedule := range schedules {
		if len(schedule.strikes) == 1 && schedule.workload.standby && schedule.strikes[0].step == (step{"A", holding, begins}) {
			essential = append(essential, schedule)
		} else {
			others = append(others, schedule)
		}
	}
	s.allow(cmp.Or(s.Budget, defaultTTLs*s.ttl))
	outcomes := s.performAll(essential)
	if s.Budget == 0 && !s.closing() {
		s.allow(sampleTime)
	}
	var broke error
	for _, o := range s.perform(others) {
		if o.err != nil && s.closing() { // There was no time to repeat it, so it is among those that were not covered.
			broke = o.err
		} else if s.count(o) {
			outcomes = append(outcomes, o)
		}
	}
	if broke != nil && s.ctx.Err() == nil {
		s.runner.Note(fmt.Sprint("A schedule could not be run, and there was no time to repeat it: ", broke))
	}
	if len(outcomes) < len(schedules) {
		s.runner.Note(fmt.Sprintf("Its time allowed %d of the %d schedules that strike each step once. --search gives it more.", len(outcomes), len(schedules)))
	}
	return outcomes
}

// affordable returns how many copies of a schedule to run: as many as are wanted, if they fit side by side.
func (s *search) affordable(copies int) int { return min(copies, int(s.pacer.most)) }

// allow lets trials begin for so long from now.
func (s *search) allow(d time.Duration) { s.deadline.Store(new(time.Now().Add(d))) }
