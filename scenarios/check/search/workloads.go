package search

import (
	"slices"
	"sync"
	"sync/atomic"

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

var workloads = []*workload{again, holder, waiter, overtaken, longHold, idleClient, neighbours, twoLocks, manyLocks, crowd, contended, turns}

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

// overtaken has a second caller in A's process take the lock that the first has lost, before the first gets round to its release.
var overtaken = &workload{
	name: "overtaken", clients: 2, needs: []subject.Ability{subject.Concurrent, subject.Lost},
	play: func(t *trial) {
		var overtook, released atomic.Bool
		t.cast(func(a *actor) {
			first, overdue := a.acquire(theLock), after(t.ttl)
			t.until(func() bool { return first == nil || first.Err() != nil || !t.faultsSoFar().struck || overdue() })
			if first == nil || first.Err() == nil {
				a.work(first, after(0))
				return
			}
			var releasing sync.WaitGroup
			releasing.Go(func() {
				overdue := after(t.ttl) // The lock may well keep the second caller waiting for this release.
				t.until(func() bool { return overtook.Load() || overdue() })
				a.release(first)
			})
			second := a.insist()
			overtook.Store(true)
			releasing.Wait()
			released.Store(true)
			a.work(second, a.briefly())
		}, func(b *actor) {
			t.until(func() bool { return released.Load() || t.actors[0].done.Load() })
			b.work(b.insist(), b.briefly())
		})
	},
	strikes: func(s sighting, f *faultKind) bool {
		return s.step == step{"A", holding, begins} && (f == revoke || f == deleteKey)
	},
}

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
