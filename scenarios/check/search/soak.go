package search

import (
	"math/rand/v2"
	"sync"
)

const (
	soakStrikes = 6
	// soakLanes is how many schedules run side by side. The first strikes etcd too, on a cluster of its own.
	soakLanes = 8
)

// soak runs long random schedules until the time is up.
func (s *search) soak() {
	s.deadline.Store(nil) // The time of a soak begins with its faults.
	s.record(turns)
	if len(s.recorded[turns]) == 0 {
		return
	}
	// A pause of etcdlab spoils all that is under way, which in a short soak is everything.
	for attempt := 0; attempt < maxAttempts && s.coverage.strikes == 0 && s.lastErr == nil; attempt++ {
		s.allow(s.Budget)
		s.soakInLanes()
	}
}

func (s *search) soakInLanes() {
	var lanes sync.WaitGroup
	var counting sync.Mutex
	for lane := range min(soakLanes, int(s.pacer.most)) {
		random := rand.New(rand.NewPCG(uint64(s.runner.Seed), uint64(lane)))
		lanes.Go(func() {
			for !s.closing() {
				s.plan(1)
				for _, o := range s.performOnce([]Schedule{s.randomSchedule(random, lane == 0)}) {
					counting.Lock()
					s.note(o)
					s.count(o)
					counting.Unlock()
				}
			}
		})
	}
	lanes.Wait()
}

// randomSchedule picks the fault first, so that each is as likely as the next.
func (s *search) randomSchedule(random *rand.Rand, onEtcd bool) Schedule {
	steps, kinds := map[*faultKind][]step{}, []*faultKind{}
	for _, seen := range s.recorded[turns] {
		for _, f := range s.faultsAt(seen, true) {
			steps[f] = append(steps[f], seen.step)
		}
	}
	for _, f := range faults {
		if steps[f] != nil && (f.onEtcd == nil || onEtcd) {
			kinds = append(kinds, f)
		}
		// The outages are what a lock is most likely to meet, and those of etcd have only the one lane.
		if steps[f] != nil && (f == stall || f == refuse || f.onEtcd != nil && onEtcd) {
			kinds = append(kinds, f, f)
		}
	}
	schedule := Schedule{workload: turns}
	for range soakStrikes {
		f := kinds[random.IntN(len(kinds))]
		schedule = schedule.with(strike{steps[f][random.IntN(len(steps[f]))], []*faultKind{f}})
	}
	return schedule
}
