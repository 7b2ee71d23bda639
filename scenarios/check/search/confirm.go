package search

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/subject"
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
	// starved says that it failed again, but on a machine so busy that a sound client may have lost its lease too.
	starved bool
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
	// A replay may show another mistake, which is then confirmed in its turn.
	for suspects := s.unsettled(true); len(suspects) > 0; suspects = s.unsettled(false) {
		round := make([]verdict, len(suspects))
		var confirming sync.WaitGroup
		for i, same := range suspects {
			confirming.Go(func() { round[i] = s.confirmCause(same) })
		}
		confirming.Wait()
		s.mu.Lock()
		for i, v := range round {
			s.verdicts[v.Cause] = v
			s.considered[v.Cause] = slices.MinFunc(suspects[i], byGravity)
		}
		s.mu.Unlock()
	}
	verdicts := slices.SortedFunc(maps.Values(s.verdicts), func(a, b verdict) int { return cmp.Compare(a.Cause.Name, b.Cause.Name) })
	slices.SortStableFunc(verdicts, func(a, b verdict) int {
		return cmp.Or(cmp.Compare(gravity(a.finding), gravity(b.finding)), cmp.Compare(b.seen, a.seen))
	})
	return verdicts
}

// unsettled returns the findings of each cause that has no verdict yet, or that has since shown graver harm.
// With retry, it adds those that were not confirmed and have been seen again.
func (s *search) unsettled(retry bool) (suspects [][]finding) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for cause, found := range s.suspects {
		v, judged := s.verdicts[cause]
		if !judged || byGravity(slices.MinFunc(found, byGravity), s.considered[cause]) < 0 || !v.confirmed && len(found) > v.seen && retry {
			suspects = append(suspects, slices.Clone(found))
		}
	}
	return suspects
}

func byGravity(a, b finding) int { return cmp.Compare(gravity(a), gravity(b)) }

// gravity is lowest for the gravest.
func gravity(f finding) int { return slices.Index(history.Promises, f.Promise) }

func (s *search) confirmCause(suspects []finding) verdict {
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
	lag := s.pacer.measureLag()
	again, replayed := s.failsAgain(v.finding, candidates[:1], s.affordable(copies))
	persists := s.subject.Cost() <= subject.Heavy
	if !replayed && persists && len(candidates) > 1 {
		again, replayed = s.failsAgain(v.finding, candidates[1:], copies)
	}
	if !replayed && persists && v.Promise.Severity == report.Safety && len(candidates[0].strikes) <= 2 {
		again, replayed = s.failsAgain(v.finding, candidates, stubbornCopies/len(candidates))
	}
	if v.starved = replayed && v.Promise == history.KeepsTenure && (v.Cause == history.GivesUp || v.Cause == history.NotRenewed) && lag() > s.ttl/100; v.starved {
		return v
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

// failsAgain runs copies of schedules, and returns the gravest and shortest finding that has the same cause, and does no less harm.
func (s *search) failsAgain(like finding, schedules []Schedule, copies int) (_ finding, ok bool) {
	var found []finding
	for attempt, disturbed := 0, true; found == nil && disturbed && attempt < maxAttempts; attempt++ {
		s.plan(copies * len(schedules))
		disturbed = false
		for _, o := range s.performOnce(slices.Repeat(schedules, copies)) {
			disturbed = disturbed || o.disturbed
			for _, f := range o.findings {
				if f.Cause != like.Cause {
					s.suspect(f)
				} else if !o.disturbed && !like.Promise.Severity.Graver(f.Promise.Severity) {
					found = append(found, f)
				}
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
		smaller, ok := s.failsAgain(f, alone, 2)
		if !ok && len(alone) > 2 {
			smaller, ok = s.failsAgain(f, fewer, 1)
		}
		if !ok {
			break
		}
		f = smaller
	}
	return f
}
