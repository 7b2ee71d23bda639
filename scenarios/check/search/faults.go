package search

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
	"github.com/etcdlab/etcdlab/internal/lab/link"
	"github.com/etcdlab/etcdlab/internal/subject"
)

// position is the sort of a step.
type position int

const (
	atRequest position = 1 << iota
	atReply
	// atLine is a line of the driver protocol: the client has entered, or is about to be told to release.
	atLine
)

// faultKind is one thing that can be done at a step.
type faultKind struct {
	name string
	// at leaves out the steps at which the fault would do the same as at the next one.
	at position
	// applies, if set, says whether the fault can do anything at a step.
	applies func(subject.Subject, sighting) bool
	// A fault strikes either one client, or etcd. An error from onClient is what becomes of the message.
	onClient func(*blow) error
	onEtcd   *etcdFault
	// soakOnly is for a fault that does no more to one step than another does.
	soakOnly bool
}

// blow is a fault that is being dealt to a client.
type blow struct {
	*actor
	// moment says in a story what the client was doing, and message is the one in question, if any.
	moment, message string
	kind            string
	at              position
}

var faults = []*faultKind{lose, delay, late, fail, loseAll, failAll, reset, slow, stall, refuse, freeze, kill, freezeMain, killAll, revoke, deleteKey, cancel, compact, isolate, elect, killMember, freezeMember, stallDisk}

var errLost = errors.New("the message was lost")

var (
	lose = &faultKind{name: "lose", at: atRequest | atReply, onClient: func(b *blow) error {
		b.instantly(history.Disrupts, "has its connection break, which loses: "+b.message, nil)
		return errLost
	}}
	delay = &faultKind{name: "delay", at: atRequest | atReply, onClient: func(b *blow) error { return b.holdUp(b.brief()) }}
	// late has a write arrive long after its client has given up on it, and has gone on over another connection.
	late = &faultKind{
		name: "late", at: atRequest, applies: func(_ subject.Subject, s sighting) bool { return s.writes },
		onClient: func(b *blow) error { return b.holdUp(b.long()) },
	}
	fail = &faultKind{name: "error", at: atReply, onClient: func(b *blow) error {
		b.instantly(history.Disrupts, "gets a time-out from etcd in place of: "+b.message, nil)
		return rpctypes.ErrGRPCTimeout
	}}
	loseAll = &faultKind{name: "lose-all", at: atRequest, onClient: onEveryMessage("has every request lost that is like this: ", errLost)}
	failAll = &faultKind{name: "error-all", at: atReply, onClient: onEveryMessage("gets a time-out from etcd in place of every reply like this: ", rpctypes.ErrGRPCTimeout)}

	reset = &faultKind{name: "reset", at: atLine, onClient: onLink(fault.Reset, "has its connections reset", false)}
	slow  = &faultKind{name: "slow", at: atRequest, applies: func(_ subject.Subject, s sighting) bool { return s.phase == holding }, onClient: func(b *blow) error {
		return onLink(fault.Delay(b.ttl/10), "has its network slowed", true)(b)
	}}
	stall  = &faultKind{name: "stall", at: atRequest | atReply | atLine, onClient: onLink(fault.Stall, "is cut off in silence", true)}
	refuse = &faultKind{name: "refuse", at: atRequest | atReply | atLine, onClient: onLink(fault.Refuse, "has its connections refused", true)}

	freeze = &faultKind{name: "freeze", at: atRequest | atReply | atLine, applies: hasProcess, onClient: func(b *blow) error {
		return b.freeze(b.client.Process, "is frozen ")
	}}
	kill = &faultKind{name: "kill", at: atReply | atLine, applies: hasProcess, onClient: func(b *blow) error {
		if b.client.KillHolder == nil {
			return b.kill(b.client.Process, "is killed ")
		}
		return b.kill(b.client.MainProcess(), "is killed ")
	}}
	freezeMain = &faultKind{name: "freeze-main", at: atLine, applies: hasFamily, onClient: func(b *blow) error {
		return b.freeze(b.client.MainProcess(), "has its main process frozen ")
	}}
	killAll = &faultKind{name: "kill-all", at: atLine, applies: hasFamily, onClient: func(b *blow) error {
		return b.kill(b.client.Process, "is killed with all that it started ")
	}}

	revoke = &faultKind{name: "revoke", at: atRequest | atLine, applies: func(_ subject.Subject, s sighting) bool { return s.hasLease }, onClient: func(b *blow) error {
		b.instantly(history.Takes, "has its lease revoked "+b.moment, func(ctx context.Context) {
			_, leases := b.recorder.Owned(b.who)
			for _, lease := range leases {
				_, _ = fault.Revoke.Inject(ctx, fault.Lease{Client: b.site.etcd, ID: lease}) // The older ones have ended already.
			}
		})
		return nil
	}}
	deleteKey = &faultKind{name: "delete", at: atRequest | atLine, applies: func(_ subject.Subject, s sighting) bool { return s.hasKey }, onClient: func(b *blow) error {
		b.instantly(history.Takes, "has its key deleted "+b.moment, func(ctx context.Context) {
			for _, key := range b.awaitKeys() {
				_, _ = b.site.etcd.Delete(ctx, key) // The record shows whether it went.
			}
		})
		return nil
	}}

	cancel = &faultKind{
		name: "cancel", at: atRequest | atReply,
		applies: func(s subject.Subject, seen sighting) bool {
			return s.Can(subject.Cancel) && (seen.phase == acquiring || seen.phase == waking)
		},
		onClient: func(b *blow) error {
			b.instantly(history.Disrupts, "has its wait called off "+b.moment, func(ctx context.Context) {
				b.callOff()
				_ = await.Sleep(ctx, settleTime) // The message arrives after the client has given up.
			})
			return nil
		},
	}
)

// hasProcess is false while a wrapper waits, since what can be struck is its job.
func hasProcess(s subject.Subject, seen sighting) bool {
	return s.Can(subject.Resident) || s.Can(subject.Family) || seen.phase == holding
}

func hasFamily(s subject.Subject, _ sighting) bool { return s.Can(subject.Family) }

func (b *blow) freeze(process fault.Process, what string) error {
	if b.frozen.Swap(true) {
		return nil
	}
	healed := b.begin(history.Fault{Who: b.who, Effect: history.Freezes, What: what + b.moment}, b.long())
	incident, err := fault.Freeze.Inject(b.ctx, process)
	b.healing.Go(func() {
		if err == nil {
			_ = incident.HealAfter(b.ctx, b.long()) // It fails only for a process that has been killed.
		}
		healed()
		b.frozen.Store(false)
	})
	if b.at == atRequest { // It is as if the client had been frozen after its last check, just before it sent this.
		return await.Sleep(b.ctx, b.long()-settleTime)
	}
	return nil
}

// kill counts as lasting, so that the others stay for as long as it takes to see what the dead client left.
func (b *blow) kill(process fault.Process, what string) error {
	healed := b.begin(history.Fault{Who: b.who, Effect: history.Kills, What: what + b.moment}, b.long())
	b.dead.Store(true)
	_, _ = process.Kill()
	b.healing.Go(func() {
		_ = await.Sleep(b.ctx, b.long())
		healed()
	})
	return nil
}

func (b *blow) holdUp(length time.Duration) error {
	defer b.begin(history.Fault{Who: b.who, What: "has this held up: " + b.message}, length)()
	return await.Sleep(b.ctx, length)
}

// instantly records a fault that is over as soon as it has been dealt.
func (b *blow) instantly(effect history.Effect, what string, deal func(context.Context)) {
	defer b.begin(history.Fault{Who: b.who, Effect: effect, What: what}, 2*b.brief())()
	if deal != nil {
		deal(b.ctx)
	}
}

// awaitKeys returns the client's keys. Our own watch may hear of a new one a moment after the client has.
func (b *blow) awaitKeys() (keys []string) {
	deadline := time.Now().Add(settleTime)
	b.until(func() bool {
		keys, _ = b.recorder.Owned(b.who)
		return keys != nil || time.Now().After(deadline)
	})
	return keys
}

func onLink(f fault.Fault[*link.Link], what string, lasts bool) func(*blow) error {
	return func(b *blow) error {
		var length time.Duration
		if lasts {
			length = b.long()
		}
		healed := b.begin(history.Fault{Who: b.who, What: what + " " + b.moment}, max(length, 2*b.brief()))
		incident, _ := f.Inject(b.ctx, b.client.Link) // A fault on a link cannot fail.
		b.healing.Go(func() {
			_ = incident.HealAfter(b.ctx, length) // It may have met no traffic, which the step alone decides.
			healed(b.client.Link.Refused()...)
		})
		return nil
	}
}

// onEveryMessage gives all messages of one kind the same fate for over a TTL, while the others pass.
func onEveryMessage(what string, fate error) func(*blow) error {
	return func(b *blow) error {
		healed := b.begin(history.Fault{Who: b.who, What: what + b.message}, b.long())
		spoilt := &spoiling{fate: fate}
		b.spoilt.Store(b.kind, spoilt)
		b.healing.Go(func() {
			_ = await.Sleep(b.ctx, b.long())
			b.spoilt.Delete(b.kind)
			spoilt.mu.Lock()
			defer spoilt.mu.Unlock()
			healed(spoilt.moments...)
		})
		return fate
	}
}

// spoiling is the fate of every message of one kind, with the moments at which one met it.
type spoiling struct {
	fate    error
	mu      sync.Mutex
	moments []clock.Instant
}

func (s *spoiling) meet() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.moments = append(s.moments, clock.Now())
	return s.fate
}
