package scenarios

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// These traps need no fault: ordinary use springs them.

var contendTrap = trap{
	name: "contend", applies: either(anyLock, isControl, isWrapper), ttl: longTTL,
	why:    "Looking whether the lock is free and taking it are two steps, or a waiter misses its turn.",
	remedy: "Look and take in one transaction that compares the key's create revision.",
	script: func(s *scene) history.Judgement {
		const clients, rounds, hold = 4, 3, 100 * time.Millisecond
		var parties []*party
		var links []*lab.Link
		for i := range clients {
			links = append(links, s.link())
			parties = append(parties, s.partyOver(links[i], s.at, string(rune('A'+i))))
		}
		// The clients first reach etcd together, and slowly, so that each looks before any can take.
		for _, link := range links {
			link.Delay(hold / 2)
			link.Stall()
		}
		var released clock.Instant
		for round := range rounds {
			var waiting []*attempt
			for _, p := range parties {
				waiting = append(waiting, p.try(s.ctx))
			}
			if round == 0 {
				s.eventually(patience, func() bool { return !slices.ContainsFunc(links, func(l *lab.Link) bool { return !l.Held() }) })
				for _, link := range links {
					link.Resume()
				}
			}
			for first := true; len(waiting) > 0; first = false {
				var inside []*attempt
				for idle := time.Duration(0); len(inside) == 0; idle += hold {
					if limit := 3*patience + s.at.slack(); idle > limit {
						return history.Violated("nobody held, yet %d clients were still waiting after %v", len(waiting), limit)
					}
					s.within(hold, nil)
					inside, waiting = entered(waiting)
				}
				if first { // the others may still be starting
					s.sleep(2 * s.at.cast.startup())
				}
				s.sleep(hold)
				more, _ := entered(waiting)
				inside = slices.SortedFunc(slices.Values(append(inside, more...)), func(a, b *attempt) int { return cmp.Compare(a.at, b.at) })
				if len(inside) > 1 {
					s.needOverlap(inside[0], inside[1])
					return history.Violated("%s and %s were inside together", inside[0].name, inside[1].name)
				}
				if inside[0].at < released {
					return history.Violated("%s entered before the one ahead had let go", inside[0].name)
				}
				released = inside[0].release()
				for _, link := range links {
					link.Delay(0)
				}
			}
		}
		return history.Held("%d entries by %d clients, one at a time", clients*rounds, clients)
	},
}

// entered sorts attempts into those that have succeeded by now, and the rest.
func entered(attempts []*attempt) (inside, waiting []*attempt) {
	for _, a := range attempts {
		if a.enters(0) {
			inside = append(inside, a)
		} else {
			waiting = append(waiting, a)
		}
	}
	return inside, waiting
}

var sharedSessionTrap = trap{
	name: "shared-session", applies: anyLock, ttl: longTTL, writersOnly: true,
	why:    "The key is named after the lease, so etcd takes two callers on one session for the same holder.",
	remedy: "Give each contender a session of its own, or line up a session's callers inside the process.",
	script: func(s *scene) history.Judgement {
		first := s.party("A")
		a := first.hold()
		b := (&party{scene: s, name: "B", seat: s.at, acquire: first.acquire}).try(s.ctx)
		if b.ends(patience) {
			if b.err == nil {
				s.sleep(runner.SettleTime) // for the story
				return history.Violated("two goroutines on one session were inside together")
			}
			return history.Held("the second goroutine was refused")
		}
		a.release()
		return b.entersPromptly("A, on the same session, let go")
	},
}

var nestedNameTrap = trap{
	name: "nested-name", applies: anyLock, ttl: longTTL, variants: 2,
	why:    "Every older key under the lock's name counts as a holder, whoever's it is.",
	remedy: "Keep data and other locks out from under a lock's name, or count only keys named after their lease.",
	script: func(s *scene) history.Judgement {
		jobs, job := s.at, s.at
		jobs.Name, job.Name = s.Prefix+"jobs", s.Prefix+"jobs/1"
		obstacle := "a lock"
		if s.Index%2 == 0 {
			s.partyAt(job, "A (jobs/1)").hold()
		} else {
			obstacle = "a plain key"
			s.putPlain(job.Name)
			s.begin("jobs/1", "is a plain key", report.SpanActive)
		}
		if !s.partyAt(jobs, "B (jobs)").wait().enters(patience) {
			return history.Violated("%s named jobs/1 blocked the lock named jobs", obstacle)
		}
		return history.Held("jobs was granted beside %s named jobs/1", obstacle)
	},
}

var vacancyTrap = trap{
	name: "vacancy", applies: anyElection, ttl: longTTL,
	why:    "The observer reports leaders only, so after the last one has gone it goes on naming it.",
	remedy: "Watch the election's prefix, and report when its last key is deleted.",
	script: func(s *scene) history.Judgement {
		a := s.party("A").hold()
		via, err := connect(s.Trial)
		s.need(err)
		led, vacant := make(chan struct{}), make(chan struct{})
		go func() {
			for somebodyLeads := range s.subject.observe(s.ctx, via, s.at) {
				if somebodyLeads && !await.Closed(led) {
					s.begin("the observer", "sees a leader", report.SpanWaiting)
					close(led)
				} else if !somebodyLeads && await.Closed(led) {
					close(vacant)
					return
				}
			}
		}()
		if !s.within(patience, led) {
			s.need(fmt.Errorf("the observer saw no leader within %v", patience))
		}
		a.release()
		if !s.within(patience, vacant) {
			return history.Violated("%v after A resigned, the observer still took it for the leader", patience)
		}
		return history.Held("the observer learnt that nobody leads")
	},
}
