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

// These workloads run with no fault.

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
