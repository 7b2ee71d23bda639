package search

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/report"
)

const (
	// A failure may depend on a race, so each replay is of several copies.
	copies = 3
	// mostCandidates is how many of the schedules that failed for one cause are replayed.
	mostCandidates = 3
	// stubbornCopies is for a failure of safety that the first replays did not show again.
	stubbornCopies = 12
)

// verdict is what the search concludes about one cause.
type verdict struct {
	finding
	// confirmed says that the lock is accused, and replayed that its schedule failed again.
	confirmed, replayed bool
	// seen counts the trials that failed for this cause before any was replayed.
	seen int
}

func compareSchedules(a, b Schedule) int {
	return cmp.Or(cmp.Compare(len(a.allFaults()), len(b.allFaults())), cmp.Compare(a.String(), b.String()))
}

// confirm replays and shrinks the schedules that failed. It returns a verdict for each cause, the gravest first.
func (s *search) confirm() []verdict {
	deadline := s.deadline.Swap(nil) // A failure is worth the time beyond it.
	defer s.deadline.Store(deadline)
	causes := slices.SortedFunc(maps.Keys(s.suspects), func(a, b history.Cause) int { return cmp.Compare(a.Name, b.Name) })
	verdicts := make([]verdict, len(causes))
	var confirming sync.WaitGroup
	for i, cause := range causes {
		confirming.Go(func() { verdicts[i] = s.confirmCause(s.suspects[cause]) })
	}
	confirming.Wait()
	slices.SortStableFunc(verdicts, func(a, b verdict) int {
		return cmp.Or(cmp.Compare(gravity(a.finding), gravity(b.finding)), cmp.Compare(b.seen, a.seen))
	})
	return verdicts
}

// gravity is lowest for the gravest.
func gravity(f finding) int { return slices.Index(history.Promises, f.Promise) }

func (s *search) confirmCause(suspects []finding) verdict {
	suspects = slices.Clone(suspects)
	slices.SortStableFunc(suspects, func(a, b finding) int {
		return cmp.Or(cmp.Compare(gravity(a), gravity(b)), compareBools(a.disturbed, b.disturbed), compareBools(!a.Certain, !b.Certain),
			compareBools(a.schedule.strikesEtcd(), b.schedule.strikesEtcd()), compareSchedules(a.schedule, b.schedule))
	})
	v := verdict{finding: suspects[0], seen: len(suspects)}
	var candidates []Schedule
	for _, f := range suspects {
		if len(candidates) < mostCandidates && !slices.ContainsFunc(candidates, func(c Schedule) bool { return c.String() == f.schedule.String() }) {
			candidates = append(candidates, f.schedule)
		}
	}
	again, replayed := s.failsAgain(v.Cause, candidates[:1], copies)
	if !replayed && len(candidates) > 1 {
		again, replayed = s.failsAgain(v.Cause, candidates[1:], copies)
	}
	if !replayed && v.Promise.Severity == report.Safety && len(candidates[0].strikes) <= 2 {
		again, replayed = s.failsAgain(v.Cause, candidates, stubbornCopies/len(candidates))
	}
	if replayed {
		v.finding = s.shrink(again)
	}
	v.confirmed, v.replayed = replayed || v.Certain && !v.disturbed, replayed
	return v
}

func compareBools(a, b bool) int {
	number := map[bool]int{true: 1}
	return number[a] - number[b]
}

// failsAgain runs copies of schedules, and returns the gravest and shortest finding with that cause.
func (s *search) failsAgain(cause history.Cause, schedules []Schedule, copies int) (_ finding, ok bool) {
	var found []finding
	for attempt, disturbed := 0, true; found == nil && disturbed && attempt < maxAttempts; attempt++ {
		s.plan(copies * len(schedules))
		disturbed = false
		for _, o := range s.performOnce(slices.Repeat(schedules, copies)) {
			disturbed = disturbed || o.disturbed
			if i := slices.IndexFunc(o.findings, func(f finding) bool { return f.Cause == cause }); i >= 0 && !o.disturbed {
				found = append(found, o.findings[i])
			}
		}
	}
	if found == nil {
		return finding{}, false
	}
	return slices.MinFunc(found, func(a, b finding) int {
		return cmp.Or(cmp.Compare(gravity(a), gravity(b)), compareSchedules(a.schedule, b.schedule))
	}), true
}

// shrink drops strikes for as long as the failure stays. One strike alone is tried first, since that is mostly enough.
func (s *search) shrink(f finding) finding {
	for len(f.schedule.strikes) > 1 {
		var alone, fewer []Schedule
		for i, strike := range f.schedule.strikes {
			alone, fewer = append(alone, Schedule{workload: f.schedule.workload}.with(strike)), append(fewer, f.schedule.without(i))
		}
		smaller, ok := s.failsAgain(f.Cause, alone, 2)
		if !ok && len(alone) > 2 {
			smaller, ok = s.failsAgain(f.Cause, fewer, 1)
		}
		if !ok {
			break
		}
		f = smaller
	}
	return f
}
