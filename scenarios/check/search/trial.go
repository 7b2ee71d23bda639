package search

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

const (
	// settleTime is long enough for a client to react, and for a new watch to become live.
	settleTime = 150 * time.Millisecond
	pollPause  = 25 * time.Millisecond
)

// trial is one run of a schedule.
type trial struct {
	*search
	schedule Schedule
	site     *site
	sandbox  *lab.Sandbox
	ctx      context.Context
	recorder *subject.Recorder
	actors   []*actor
	began    clock.Instant
	// busy is the last moment at which a client was getting on with its part.
	busy    atomic.Int64
	healing sync.WaitGroup

	mu sync.Mutex
	// next is the strike that is waiting for its step, and landed are those that have been dealt.
	next   int
	landed []strike
	// faultsOn counts those that have not healed. healedAt is when the last one did.
	faultsOn int
	healedAt clock.Instant
	// midway is the middle of the latest fault.
	midway    clock.Instant
	sightings []sighting
	inside    []*turn
	// clients has those of the actors, and of all that have replaced one.
	clients []*subject.Client
}

// sighting is the first time that a step was taken after so many strikes had landed.
type sighting struct {
	step
	at      position
	strikes int
	// firstTurn says that the client had not asked a second time yet.
	firstTurn                bool
	hasLease, hasKey, writes bool
	after                    time.Duration
}

// outcome is what a trial showed.
type outcome struct {
	// planned is what was asked for, and landed the part of it that was dealt.
	planned, landed  Schedule
	findings         []finding
	sightings        []sighting
	entries, retries int
	ttl              time.Duration
	opaque           bool
	// disturbed says that etcdlab stood still or etcd stalled meanwhile.
	disturbed bool
	err       error
}

// finding is a breach of a promise, with what a report needs of the trial that showed it.
type finding struct {
	history.Finding
	schedule   Schedule
	disturbed  bool
	story, log []string
	timeline   report.Timeline
}

// run performs a schedule. It calls ready once the clients have started, and the workload begins when that returns.
func (s *search) run(site *site, schedule Schedule, ready func()) (o outcome) {
	t := &trial{search: s, schedule: schedule, site: site, sandbox: site.lab.NewSandbox(s.ctx)}
	t.ctx = t.sandbox.Context()
	t.recorder = subject.NewRecorder(s.subject, t.sandbox, site.etcd, s.givenTTL, s.recovery())
	leave := site.enter(t)
	err := t.startClients()
	ready()
	t.began = clock.Now()
	var playing sync.WaitGroup
	if err == nil {
		err = t.play(&playing)
	}
	o = t.judge()
	if t.ctx.Err() != nil {
		err = context.Cause(t.ctx)
	}
	if refused := t.sandbox.Refused(); refused != nil { // The lab itself kept the clients from writing.
		o.findings, err = nil, refused
	}
	o.err = errors.Join(o.err, err, leave(), t.sandbox.Close())
	playing.Wait()
	t.healing.Wait()
	return o
}

func (t *trial) startClients() error {
	t.actors = make([]*actor, t.schedule.workload.clients)
	var starting errgroup.Group
	for i := range t.actors {
		starting.Go(func() (err error) {
			role := string(rune('A' + i))
			t.actors[i], err = t.newActor(role, role)
			return err
		})
	}
	return starting.Wait()
}

// play returns when the workload is over, or has been stuck for longer than a lock may take to recover.
func (t *trial) play(playing *sync.WaitGroup) error {
	t.getOn()
	over := make(chan struct{})
	playing.Go(func() {
		defer close(over)
		t.schedule.workload.play(t)
	})
	limit := time.Duration(len(t.schedule.strikes)+2) * (t.recovery() + 4*t.long() + 30*time.Second)
	for !await.Closed(over) && !t.stuck() && clock.Now().Sub(t.began) <= limit && t.ctx.Err() == nil {
		t.skipOverdueStrike()
		select {
		case <-over:
		case <-time.After(settleTime):
		}
	}
	if !await.Closed(over) {
		for _, a := range t.actors {
			_ = a.client.AwaitInputRead(t.ctx) // A driver that has stopped reading ends the trial with an error.
		}
	}
	if clock.Now().Sub(t.began) > limit {
		return fmt.Errorf("the workload did not end within %v", limit)
	}
	return nil
}

func (t *trial) getOn() { t.busy.Store(int64(clock.Now())) }

func (t *trial) stuck() (stuck bool) {
	since, limit := clock.Instant(t.busy.Load()), t.recovery()+time.Second
	if clock.Now().Sub(since) > limit {
		t.recorder.Read(func(r *history.Record) { stuck = r.End.Sub(max(since, r.Settled())) > limit })
	}
	return stuck
}

// until waits for a condition, or for the end of the trial.
func (t *trial) until(condition func() bool) {
	for !condition() {
		if await.Sleep(t.ctx, pollPause) != nil {
			return
		}
	}
}

func (t *trial) judge() outcome {
	record, err := t.recorder.Record()
	t.mu.Lock()
	o := outcome{
		planned: t.schedule, landed: Schedule{t.schedule.workload, slices.Clone(t.landed)}, sightings: slices.Clone(t.sightings),
		retries: record.Retries(), ttl: record.RealTTL(), disturbed: t.runner.DisturbedBetween(t.began, record.End), err: err,
	}
	t.mu.Unlock()
	for _, c := range record.Calls {
		if c.Entered() {
			o.entries++
		}
	}
	if t.ctx.Err() != nil || err != nil || slices.Contains(t.actors, nil) {
		return o
	}
	var log []string
	for _, a := range t.actors {
		o.opaque = o.opaque || a.client.Opaque()
		lines := a.client.Log()
		for _, line := range lines[max(0, len(lines)-2):] {
			log = append(log, a.who+": "+line)
		}
	}
	schedule := o.landed
	if t.schedule.strikesEtcd() && !schedule.strikesEtcd() { // It met the fault that another trial's step set off.
		schedule = t.schedule
	}
	for _, f := range history.Judge(record) {
		story, timeline := record.Tell(f)
		o.findings = append(o.findings, finding{f.Detached(), schedule, o.disturbed, story, log, timeline})
	}
	if o.findings == nil && t.stuck() {
		o.err = t.whyStuck()
	}
	return o
}

// whyStuck returns nil if a fault kept a new copy of a service from getting ready, as the loss of the only one with data does.
func (t *trial) whyStuck() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range t.clients {
		if err := c.NeverReady(); err != nil && len(t.landed) == 0 {
			return err
		} else if err != nil {
			return nil
		}
	}
	return errors.New("the workload got stuck, although no promise was seen to be broken")
}

// reach is called at each step of a client. It deals the next strike if this is its step, and returns
// what becomes of the message.
func (t *trial) reach(a *actor, at position, m wire.Message) error {
	now := step{a.role, a.currentPhase(), begins}
	b := &blow{actor: a, at: at, moment: map[phase]string{holding: "as it enters", releasing: "as it is told to release"}[now.phase]}
	if at != atLine {
		now.message = a.kindOf(m)
	}
	if spoilt, on := a.spoilt.Load(now.message); on {
		return spoilt.(*spoiling).meet()
	}
	due, ok := t.sight(a, sighting{step: now, at: at, writes: at == atRequest && m.IsWrite()})
	if !ok {
		return nil
	}
	if at != atLine {
		b.message, b.kind = m.String(), now.message
		b.moment = map[position]string{atRequest: "as it sends", atReply: "as it is sent"}[at] + " (" + b.message + ")"
	}
	var fate error
	for _, f := range due.faults {
		if f.onEtcd != nil {
			t.site.strike(b, f.onEtcd)
		} else {
			fate = f.onClient(b)
		}
	}
	return fate
}

// sight notes a step, and takes the strike that is due at it.
func (t *trial) sight(a *actor, seen sighting) (due strike, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !a.playing.Load() || a.dead.Load() || t.ctx.Err() != nil {
		return due, false
	}
	seen.strikes = len(t.landed)
	if !slices.ContainsFunc(t.sightings, func(s sighting) bool { return s.step == seen.step && s.strikes == seen.strikes }) {
		keys, leases := t.recorder.Owned(a.who)
		seen.firstTurn, seen.hasLease, seen.hasKey = a.calls.Load() <= 1, leases != nil, keys != nil || seen.phase == holding && !a.client.Opaque()
		seen.after = clock.Now().Sub(t.began)
		t.sightings = append(t.sightings, seen)
	}
	// A schedule from the command line may ask for what cannot be done at its step.
	if t.next == len(t.schedule.strikes) || t.schedule.strikes[t.next].step != seen.step || !hasProcess(t.subject, seen) && t.schedule.strikes[t.next].onProcess() {
		return due, false
	}
	due = t.schedule.strikes[t.next]
	t.next, t.landed = t.next+1, append(t.landed, due)
	a.struck.Store(true)
	t.healedAt = clock.Now() // so that nobody takes the trial for calm until the fault has begun
	return due, true
}

// skipOverdueStrike passes over a strike whose step does not come, in a workload that goes on until all are dealt.
func (t *trial) skipOverdueStrike() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.schedule.workload.endless || t.next == len(t.schedule.strikes) {
		return
	}
	if t.closing() {
		t.next = len(t.schedule.strikes)
	} else if since := max(t.began, t.healedAt); t.faultsOn == 0 && clock.Now().Sub(since) > 2*t.ttl+4*t.slack() {
		t.next, t.healedAt = t.next+1, clock.Now().Add(-t.ttl)
	}
}

// awaits reports whether the next strike is for a client in that phase.
func (t *trial) awaits(role string, p phase) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.next < len(t.schedule.strikes) && t.schedule.strikes[t.next].role == role && t.schedule.strikes[t.next].phase == p
}

// begin records a fault that is expected to last for some time, and returns the function that ends it.
func (t *trial) begin(f history.Fault, length time.Duration) (healed func(refused ...clock.Instant)) {
	recorded, noted := t.recorder.Fault(f), t.noteFault(length)
	return func(refused ...clock.Instant) {
		recorded(refused...)
		noted()
	}
}

// noteFault tells the workload of a fault.
func (t *trial) noteFault(length time.Duration) (healed func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.faultsOn, t.midway = t.faultsOn+1, clock.Now().Add(length/2)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.faultsOn, t.healedAt = t.faultsOn-1, clock.Now()
	}
}

// faultState is what a workload needs to know of the faults so far.
type faultState struct {
	struck, calm, allDealt bool
	healedAt, midway       clock.Instant
}

func (t *trial) faultsSoFar() faultState {
	t.mu.Lock()
	defer t.mu.Unlock()
	return faultState{len(t.landed) > 0, t.faultsOn == 0, t.next == len(t.schedule.strikes), t.healedAt, t.midway}
}
