package search

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/internal/subject"
)

// actor is a client that plays a part in a workload.
type actor struct {
	*trial
	// role is what schedules call it. who is what the record does, which differs for one that replaces a dead one.
	role, who string
	client    *subject.Client

	phase   atomic.Pointer[phase]
	call    atomic.Pointer[subject.Call]
	abandon atomic.Pointer[context.CancelFunc]
	calls   atomic.Int64
	// keys are those that it has asked to put.
	keys sync.Map
	// spoilt has a *spoiling for each kind of message that does not get through now.
	spoilt sync.Map
	// These say what its latest call has sent.
	read, putAfterRead atomic.Bool
	// playing is set by its first call. What it sends as it starts is not struck, since a program may well give up then.
	playing, struck, frozen, dead, done atomic.Bool
}

// turn is a hold of an actor.
type turn struct {
	*subject.Hold
	name string
	// joinedAt is when somebody else was last inside too.
	joinedAt atomic.Int64
}

const theLock = "lock"

func (t *trial) newActor(role, who string) (a *actor, err error) {
	a = &actor{trial: t, role: role, who: who}
	a.setPhase(idle)
	a.client, err = t.subject.Open(t.ctx, t.sandbox, subject.Options{
		Params: subject.Params{TTL: t.givenTTL, Backoff: subject.DefaultBackoff, Reads: 0.3, Seed: uint64(role[0])},
		Via:    t.site.endpointsFor(role), Victim: t.schedule.strikesProcess(role), Recorder: t.recorder, Who: who,
		Tap: func(m wire.Message) error {
			if m.IsReply() {
				return t.reach(a, atReply, m)
			}
			return t.reach(a, atRequest, m)
		},
	})
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.clients = append(t.clients, a.client)
	return a, nil
}

func (a *actor) setPhase(p phase)    { a.phase.Store(&p) }
func (a *actor) currentPhase() phase { return *a.phase.Load() }
func (a *actor) holds() bool         { return a.currentPhase() == holding }
func (a *actor) callOff()            { (*a.abandon.Load())() }
func (a *actor) out() bool           { return a.dead.Load() || a.ctx.Err() != nil }

// kindOf tells apart steps of one wait that look alike: a watch of the client's own key from one of a
// rival's, and a read that follows its put from the one that led to it.
func (a *actor) kindOf(m wire.Message) string {
	for _, put := range m.MayPut() {
		a.keys.Store(put.Key, nil)
		a.putAfterRead.Store(a.read.Load())
	}
	if _, reads := m.Body.(*pb.RangeRequest); reads && (a.currentPhase() == acquiring || a.currentPhase() == waking) {
		if a.read.Store(true); a.putAfterRead.Load() {
			return m.Kind() + "-again"
		}
	}
	if request, ok := m.Body.(*pb.WatchRequest); ok {
		if _, own := a.keys.Load(string(request.GetCreateRequest().GetKey())); own {
			return "watch-own"
		}
	}
	return m.Kind()
}

// hasAsked reports whether etcd has answered the actor's latest call.
func (a *actor) hasAsked() bool {
	call := a.call.Load()
	return call != nil && call.HasAsked()
}

// acquire returns nil if the call fails.
func (a *actor) acquire(name string) *turn {
	if a.out() {
		return nil
	}
	ctx, abandon := context.WithCancel(a.ctx)
	defer abandon()
	a.abandon.Store(&abandon)
	a.calls.Add(1)
	a.read.Store(false)
	a.putAfterRead.Store(false)
	a.setPhase(acquiring)
	a.playing.Store(true)
	call := a.client.Begin(ctx, a.sandbox.Prefix+name)
	a.call.Store(call)
	if _, err := await.Receive(a.ctx, call.Done); err != nil || call.Err != nil {
		a.setPhase(idle)
		return nil
	}
	held := &turn{Hold: call.Hold, name: name}
	a.mu.Lock()
	for _, other := range a.inside {
		if other.name == name && history.Excludes(other.Shared, held.Shared) {
			other.joinedAt.Store(int64(clock.Now()))
			held.joinedAt.Store(int64(clock.Now()))
		}
	}
	a.inside = append(a.inside, held)
	a.mu.Unlock()
	a.getOn()
	a.setPhase(holding)
	a.awaitStandby(held)
	_ = a.reach(a, atLine, wire.Message{})
	return held
}

// awaitStandby spares the first leader of a service until its rival is up. One that starts during the fault
// would be too late to take over, and may need the leader to get its data.
func (a *actor) awaitStandby(held *turn) {
	if !a.subject.Can(subject.Polled) || !a.schedule.workload.standby || a.role != "A" || a.calls.Load() > 1 || a.struck.Load() {
		return
	}
	a.playing.Store(false)
	defer a.playing.Store(true)
	overdue := after(a.recovery())
	a.until(func() bool {
		a.getOn()
		return a.actors[1].hasAsked() || held.Err() != nil || overdue()
	})
}

// insist asks until the actor holds, as a program does that needs the lock. It returns nil only if the actor is out.
func (a *actor) insist() *turn {
	for {
		if held := a.acquire(theLock); held != nil || a.out() {
			return held
		}
		_ = await.Sleep(a.ctx, settleTime)
	}
}

// work stays inside until done says so and nothing more can be learnt, and then releases.
func (a *actor) work(held *turn, done func() bool) {
	if held == nil {
		return
	}
	a.until(func() bool {
		a.getOn()
		return held.Err() != nil || done() && !a.worthStaying(held)
	})
	if held.Err() == nil || !a.subject.Can(subject.Polled) || a.out() {
		a.release(held)
		return
	}
	// Nobody stops a service that has lost, so it campaigns on, and has to win again by itself.
	a.leave(held)
	a.work(a.acquire(held.name), a.briefly())
}

// worthStaying keeps a holder inside for as long as a broken promise could still show.
func (a *actor) worthStaying(held *turn) (stay bool) {
	now, faults := clock.Now(), a.faultsSoFar()
	if now.Sub(clock.Instant(held.joinedAt.Load())) < settleTime { // An overlap has to last to be seen.
		return true
	}
	a.recorder.Read(func(r *history.Record) {
		holding, due := r.Holding(), a.noticeDue(r)
		own := slices.IndexFunc(holding, func(c *history.Call) bool { return c.Who == a.who && c.Returned == held.Since })
		switch {
		case own < 0:
		case due != 0: // A successor stays too, since its key may pass for the lost one.
			stay = now < due.Add(settleTime) && now.Sub(held.Since) < 4*a.long()+requestTimeout
		case !faults.struck || now.Sub(held.Since) > 3*a.long():
		case !faults.calm || now.Sub(faults.healedAt) < a.ttl*3/4: // A late message or a retry may still come.
			stay = true
		case a.struck.Load() && !a.schedule.workload.endless: // The fault may have ended its renewals.
			key := r.KeyOf(holding[own])
			stay = key != nil && key.Lease != 0 && !r.RenewedSince(key.Lease, faults.healedAt) && now.Sub(held.Since) < a.long()
		}
	})
	return stay
}

func (a *actor) release(held *turn) {
	a.setPhase(releasing)
	_ = a.reach(a, atLine, wire.Message{})
	a.leave(held)
	_ = held.Release(a.ctx) // The record has the error.
	a.getOn()
	a.setPhase(idle)
}

func (a *actor) leave(held *turn) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.inside = slices.DeleteFunc(a.inside, func(other *turn) bool { return other == held })
}

// after returns a condition that is met some time after it is first asked about.
func after(d time.Duration) func() bool {
	var since clock.Instant
	return func() bool {
		if since == 0 {
			since = clock.Now()
		}
		return clock.Now().Sub(since) >= d
	}
}

// briefly is long enough for a rival to ask, and for a fault at the end of its turn to land.
func (a *actor) briefly() func() bool { return after(settleTime/2 + a.slack()) }

// lingering is briefly, unless a client's renewals in some phase are to be recorded or struck.
func (t *trial) lingering(role string, p phase) func() bool {
	brief, cycle := after(settleTime+t.slack()), after(t.ttl*3/5+t.slack())
	// The trials that share a fault on etcd keep the pace of the recording, so that they reach their steps together.
	unhurried := len(t.schedule.strikes) == 0 || t.schedule.strikesEtcd()
	return func() bool {
		briefOver, cycleOver := brief(), cycle()
		return cycleOver || briefOver && !t.awaits(role, p) && (!unhurried || t.faultsSoFar().struck)
	}
}

// noticeDue returns by when all who hold without a key have to have noticed, or 0 if nobody does.
func (t *trial) noticeDue(r *history.Record) (due clock.Instant) {
	for _, call := range r.Holding() {
		due = max(due, r.NoticeDue(call))
	}
	return due
}

// holderLostKey reports whether somebody holds whose key has gone, which is a rival's chance.
func (t *trial) holderLostKey() (lost bool) {
	t.recorder.Read(func(r *history.Record) { lost = t.noticeDue(r) != 0 })
	return lost
}
