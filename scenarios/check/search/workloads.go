package search

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/subject"
)

// workload is what some clients do. It has to go on whatever is done to them.
type workload struct {
	name    string
	clients int
	needs   []subject.Ability
	play    func(*trial)
	// strikes says which of A's steps meet which faults. Without it, the workload runs with no fault.
	strikes func(sighting, *faultKind) bool
	// copies is how often it runs with no fault, if that is more than once.
	copies int
	// endless says that it goes on until all of a schedule's strikes have been dealt.
	endless bool
	// standby says that B starts once A holds, and is to take over from it.
	standby bool
}

var workloads = []*workload{again, holder, waiter, longHold, idleClient, neighbours, twoLocks, manyLocks, crowd, contended, turns}

// cast has each actor play its part. It then rests, so that its next call cannot make up for what it
// has left behind, and takes the lock once more. It asks earlier if a holder has lost its key.
func (t *trial) cast(parts ...func(*actor)) {
	var playing sync.WaitGroup
	for i, a := range t.actors {
		playing.Go(func() {
			parts[i](a)
			a.done.Store(true)
			t.until(func() bool {
				return t.holderLostKey() || t.faultsSoFar().calm && !slices.ContainsFunc(t.actors, func(other *actor) bool { return !other.done.Load() })
			})
			a.work(a.insist(), after(0))
		})
	}
	playing.Wait()
}

// again is a client alone, that asks a second time as soon as its first turn is over.
var again = &workload{
	name: "again", clients: 2,
	play: func(t *trial) {
		t.cast(func(a *actor) {
			a.work(a.acquire(theLock), after(0))
			a.work(a.insist(), a.briefly())
		}, func(b *actor) {
			a := t.actors[0]
			t.until(func() bool { return a.calls.Load() > 1 && a.holds() || a.done.Load() })
			b.work(b.insist(), b.briefly())
		})
	},
	// Only what makes a call fail matters here, since the rest is as in holder.
	strikes: func(s sighting, f *faultKind) bool {
		return s.phase != holding && slices.Contains([]*faultKind{lose, delay, late, fail, cancel}, f)
	},
}

// holder has A take a free lock, hold it and release it. B asks once A holds, or has been struck.
var holder = &workload{
	name: "holder", clients: 2, copies: 2, standby: true,
	play: func(t *trial) {
		t.cast(func(a *actor) {
			a.work(a.acquire(theLock), t.lingering(a.role, holding))
		}, func(b *actor) {
			a := t.actors[0]
			t.until(func() bool { return a.holds() || a.done.Load() || t.faultsSoFar().struck })
			b.work(b.insist(), b.briefly())
		})
	},
	strikes: func(_ sighting, f *faultKind) bool { return f != compact },
}

// waiter has A wait behind B, and C behind A. B releases in the middle of A's fault.
var waiter = &workload{
	name: "waiter", clients: 3, copies: 2,
	play: func(t *trial) {
		a, b, c := t.actors[0], t.actors[1], t.actors[2]
		t.cast(func(*actor) {
			t.until(func() bool { return b.holds() || b.done.Load() })
			a.work(a.acquire(theLock), a.briefly())
		}, func(*actor) {
			held := b.insist()
			if held == nil {
				return
			}
			waited, overdue := t.lingering(a.role, acquiring), after(t.long())
			t.until(func() bool {
				t.getOn()
				return (c.hasAsked() || overdue()) && waited() && clock.Now() > t.faultsSoFar().midway
			})
			a.phase.CompareAndSwap(a.phaseIf(acquiring), new(waking))
			b.release(held)
		}, func(*actor) {
			t.until(func() bool { return a.hasAsked() || t.faultsSoFar().struck })
			c.work(c.insist(), c.briefly())
		})
	},
	strikes: func(s sighting, _ *faultKind) bool { return s.phase == acquiring || s.phase == waking },
}

// phaseIf returns the actor's phase for a swap, or nil unless it is the given one.
func (a *actor) phaseIf(p phase) *phase {
	if current := a.phase.Load(); *current == p {
		return current
	}
	return nil
}

// longHold has A hold, and B wait, for five TTLs.
var longHold = &workload{name: "long-hold", clients: 2, play: func(t *trial) {
	t.cast(func(a *actor) {
		a.work(a.acquire(theLock), after(5*t.ttl+t.slack()))
	}, func(b *actor) {
		t.until(func() bool { return t.actors[0].holds() || t.actors[0].done.Load() })
		b.work(b.acquire(theLock), after(t.ttl+time.Second))
	})
}}

// idleClient takes three turns, does nothing for two TTLs, and then holds for another.
var idleClient = &workload{name: "idle", clients: 1, needs: []subject.Ability{subject.Resident}, play: func(t *trial) {
	t.cast(func(a *actor) {
		for range 3 {
			a.work(a.acquire(theLock), a.briefly())
		}
		_ = await.Sleep(t.ctx, 2*t.ttl+time.Second)
		a.work(a.acquire(theLock), after(t.ttl+time.Second))
	})
}}

// neighbours has B take a lock while A holds one whose name begins with that one's.
var neighbours = &workload{name: "neighbours", clients: 2, needs: []subject.Ability{subject.Switches}, play: func(t *trial) {
	a, b := t.actors[0], t.actors[1]
	t.cast(func(*actor) {
		if held := a.acquire(theLock + "-2"); held != nil {
			t.until(b.done.Load)
			_ = await.Sleep(t.ctx, t.ttl/2) // It would learn by now if B's release had cost it its lock.
			a.release(held)
		}
	}, func(*actor) {
		t.until(func() bool { return a.holds() || a.done.Load() })
		b.work(b.acquire(theLock), b.briefly())
	})
}}

// twoLocks has A keep one lock while it gives up waiting for another, and then takes and releases that one.
var twoLocks = &workload{name: "two-locks", clients: 2, needs: []subject.Ability{subject.Concurrent}, play: func(t *trial) {
	a, b := t.actors[0], t.actors[1]
	t.cast(func(*actor) {
		t.until(func() bool { return b.holds() || b.done.Load() })
		held := a.acquire(theLock)
		if t.subject.Can(subject.Cancel) {
			giveUp := time.AfterFunc(2*settleTime, a.callOff)
			a.work(a.acquire("other"), after(0))
			giveUp.Stop()
		}
		a.work(a.acquire("other"), a.briefly())
		a.work(held, after(t.ttl+time.Second))
	}, func(*actor) {
		b.work(b.acquire("other"), after(t.ttl/2))
		b.work(b.acquire(theLock), b.briefly())
	})
}}

// manyNames is more than the usual pool has of threads or connections.
const manyNames = 12

// manyLocks has A take many free locks while it waits for a busy one, and then hold them all.
var manyLocks = &workload{name: "many-locks", clients: 2, needs: []subject.Ability{subject.Concurrent}, play: func(t *trial) {
	a, b := t.actors[0], t.actors[1]
	var tookAll atomic.Bool
	t.cast(func(*actor) {
		t.until(func() bool { return b.holds() || b.done.Load() })
		var working sync.WaitGroup
		keep := func(held *turn) {
			long := after(t.ttl + time.Second)
			a.work(held, func() bool { return (tookAll.Load() || b.done.Load()) && long() })
		}
		working.Go(func() { keep(a.acquire("busy")) })
		t.until(a.hasAsked)
		for i := range manyNames {
			held := a.acquire(fmt.Sprintf("free-%02d", i))
			working.Go(func() { keep(held) })
		}
		tookAll.Store(true)
		working.Wait()
	}, func(*actor) {
		overdue := after(t.recovery() + 2*t.ttl)
		b.work(b.acquire("busy"), func() bool { return tookAll.Load() || overdue() })
	})
}}

// crowd has many clients wait for one lock, the oldest session last, so that their keys sort differently by name and by age.
var crowd = &workload{name: "crowd", clients: 10, needs: []subject.Ability{subject.Resident}, play: func(t *trial) {
	for _, a := range t.actors {
		a.work(a.acquire(theLock), after(0))
	}
	var playing sync.WaitGroup
	var allAsked atomic.Bool
	waited := after(t.ttl + time.Second)
	for i, a := range slices.Backward(t.actors) {
		done, earlier := a.briefly(), a.call.Load()
		if i == len(t.actors)-1 {
			done = func() bool { return allAsked.Load() && waited() }
		}
		playing.Go(func() { a.work(a.acquire(theLock), done) })
		overdue := after(t.ttl)
		t.until(func() bool { return a.call.Load() != earlier && a.hasAsked() || overdue() })
	}
	allAsked.Store(true)
	playing.Wait()
}}

const (
	contendedRounds = 175
	// contendedHold is long enough for the others' requests of the same moment to be answered.
	contendedHold  = 5 * time.Millisecond
	contendedLimit = 15 * time.Second
)

// contended has four clients ask at the same moment, again and again. Their links are a little
// slow, so that all have looked before any has taken. A then holds for long over a slower link, which
// shows whatever has piled up in it.
var contended = &workload{name: "contended", clients: 4, copies: 3, play: func(t *trial) {
	for _, a := range t.actors {
		a.client.Link.Delay(time.Millisecond)
	}
	for round, overlapped := 0, false; round < contendedRounds && !overlapped && clock.Now().Sub(t.began) < contendedLimit && t.ctx.Err() == nil; round++ {
		var asking sync.WaitGroup
		holds := make([]*turn, len(t.actors))
		for i, a := range t.actors {
			asking.Go(func() {
				holds[i] = a.acquire(theLock)
				_ = await.Sleep(t.ctx, contendedHold)
				a.work(holds[i], after(0))
			})
		}
		asking.Wait()
		overlapped = slices.ContainsFunc(holds, func(held *turn) bool { return held == nil || held.joinedAt.Load() != 0 })
	}
	a := t.actors[0]
	a.client.Link.Delay(t.ttl / 200)
	a.work(a.acquire(theLock), after(t.ttl+time.Second))
}}

// turns is the soak's. Three clients take turns until every strike has been dealt, and a new client takes the place of a dead one.
var turns = &workload{name: "turns", clients: 3, endless: true, play: func(t *trial) {
	var playing sync.WaitGroup
	for _, a := range t.actors {
		playing.Go(func() {
			for last := false; !last && t.ctx.Err() == nil; {
				faults := t.faultsSoFar()
				last = faults.allDealt && faults.calm && a.calls.Load() > 0
				a.work(a.insist(), t.lingering(a.role, holding))
				if a.dead.Load() {
					// A program may give up if it starts during a fault, and is then started again.
					if next, err := t.newActor(a.role, a.who+"'"); err == nil {
						a, last = next, false
					}
				}
				_ = await.Sleep(t.ctx, settleTime/2) // A lock that polls is fair only if it is free now and then.
			}
		})
	}
	playing.Wait()
}}
