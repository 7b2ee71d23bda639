package trap

import (
	"context"
	"time"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// These traps strike the holder.

var longHold = trap{
	name: "long-hold", severity: report.Safety, readers: true,
	impact: "Work that takes longer than the TTL goes on beside the next holder's.",
	why:    "The lease is not renewed, or its renewal ends with the context that opened it.",
	remedy: "Renew in the background until the release, under a context of the session's own.",
	script: func(t *trial) history.Judgement {
		a := t.client("A").hold()
		b := t.clientWith("B", patient).waitBehind(a)
		entered := b.enters(3*t.ttl + b.slack())
		if entered && b.overlaps(a) {
			return history.Violated("B entered %s into A's work, which went on", history.Seconds(b.At.Sub(a.At)))
		}
		if entered || a.Hold.Err() != nil {
			t.severity = report.Availability
			return history.Violated("A lost its lock within three TTLs, with no fault")
		}
		a.handOverTo(b)
		return history.Held("A worked for three TTLs, and B entered only then")
	},
}

var crash = trap{
	name: "crash", severity: report.Safety, readers: true, victims: 1,
	impact: "After a crash the work goes on beside the next holder's.",
	why:    "The lock's key outlives its holder, or the holder's work outlives the process that renews.",
	remedy: "Attach the key to the holder's lease, and let the work die with the process that holds it.",
	variants: func(s subject.Subject, _ []subject.Subject) []variant {
		if s.Can(subject.Job) {
			return []variant{{name: "the wrapper alone", script: crashScript("wrapper")}, {name: "its process group", script: crashScript("")}}
		}
		if s.Can(subject.Family) {
			return []variant{{name: mainAlone, script: crashScript("main process")}, {name: allStarted, script: crashScript("")}}
		}
		return []variant{{script: crashScript("")}}
	},
}

// The variants for a subject whose main process can be struck apart.
const mainAlone, allStarted = "the main process alone", "with all that it started"

// crashScript kills the named part of the holder, or all of it.
func crashScript(part string) script {
	return func(t *trial) history.Judgement {
		a := t.clientWith("A", victim).hold()
		b := t.clientWith("B", patient).waitBehind(a)
		t.must(t.Settle(t.ctx))
		b.staysOut(0, a, "before any fault")
		a.stillHolds()
		who, process := "A", a.Process
		if part != "" {
			who, process = "A's "+part, a.MainProcess()
		}
		killed := inject(t, fault.Kill, who, process).Struck

		limit := t.ttl + promptly + b.slack()
		switch entered := b.enters(limit); {
		case entered && b.overlaps(a):
			return history.Violated("B entered %s after %s was killed, and A's work went on", history.Seconds(b.At.Sub(killed)), who)
		case entered:
			return history.Held("B entered %s after %s was killed", history.Seconds(b.At.Sub(killed)), who)
		case a.heldAfter(clock.Now()):
			return history.Unknown("both the work and its lock outlived the %s; if that only launches the holder, have it exec instead", part)
		default:
			t.severity = report.Liveness
			return history.Violated("B was still waiting %v after %s was killed", limit, who)
		}
	}
}

var pause = trap{
	name: "pause", severity: report.Safety, readers: true, victims: 1,
	impact: "After a long garbage collection or a paused VM, the old holder overwrites its successor's work.",
	why:    "A paused holder cannot know that it lost the lock, and without a growing token the resource cannot either.",
	remedy: "Use the key's create revision as the token, send it with every read and write, and refuse one below the highest seen.",
	variants: func(s subject.Subject, _ []subject.Subject) []variant {
		if s.Can(subject.Family) {
			return []variant{{name: mainAlone, script: wakeScript(true)}, {name: allStarted, script: wakeScript(false)}}
		}
		// A token that is really a lease ID, or the time at which a process began, grows in only one of these.
		return []variant{{name: "A's session is older", script: pauseScript(false)}, {name: "B's session is older", script: pauseScript(true)}}
	},
}

// wakeScript is for a service, whose fencing cannot be seen unless it shows a token. What it can do by
// itself is to step down once it wakes. The judge compares the tokens, if there are any.
func wakeScript(alone bool) script {
	return func(t *trial) history.Judgement {
		a := t.clientWith("A", victim).hold()
		process := a.Process
		if alone {
			process = a.MainProcess()
		}
		b, frozen := t.freezeUntilSucceeded(a, process, t.clientWith("B", patient))
		t.sleep(time.Second) // The work of a frozen process has to be asked a few times.
		last, _ := a.Hold.LastHeld()
		t.heal("A", frozen)
		if limit := t.ttl + history.NoticeSlack; !t.within(limit, a.Hold.Context().Done()) && a.heldAfter(clock.Now()) {
			t.trap.why, t.trap.remedy = history.LateNotice.Why, history.LateNotice.Remedy
			return history.Violated("B entered while A was frozen, and A still led %v after it woke", limit)
		}
		if last > b.At {
			t.Note("While its main process was frozen, it went on leading beside its successor. Only fencing or a watchdog can prevent that, so it does not fail the service.")
		} else if !t.subject.Can(subject.Token) {
			t.Note("A leader that wakes from a freeze may finish work that it had begun. Only fencing can prevent that, and the service shows no token, so that was not tested.")
		}
		return history.Held("B entered while A was frozen, and A stepped down once it woke")
	}
}

func pauseScript(successorFirst bool) script {
	return func(t *trial) history.Judgement {
		var successor *client
		if successorFirst {
			successor = t.clientWith("B", patient)
		}
		a := t.clientWith("A", victim).hold()
		if !successorFirst {
			successor = t.clientWith("B", patient)
		}
		b, _ := t.freezeUntilSucceeded(a, a.Process, successor)
		switch old, next := a.Hold.Token, b.Hold.Token; {
		case !t.subject.Can(subject.Token) && t.subject.Can(subject.Job):
			return history.Violated("B entered while A was frozen, and there is no token to tell them apart; name its variable with --token-env")
		case !t.subject.Can(subject.Token):
			return history.Violated(`B entered while A was frozen, and there is no token to tell them apart; add the ability "token"`)
		case old <= 0 && t.subject.Can(subject.Job):
			return history.Violated("the job found no token; --token-env must name a variable that holds a positive number")
		case next <= old:
			return history.Violated("B entered while A was frozen, and the token did not grow: A had %d, and B %d", old, next)
		default:
			return history.Held("B entered while A was frozen, with a higher token, so a resource can refuse A")
		}
	}
}

// freezeUntilSucceeded lets a successor wait, freezes the holder, and returns once the successor has entered.
func (t *trial) freezeUntilSucceeded(holder *call, process fault.Process, successor *client) (*call, *fault.Incident) {
	next := successor.waitBehind(holder)
	t.must(t.Settle(t.ctx))
	next.staysOut(0, holder, "before any fault")
	holder.stillHolds()
	frozen := inject(t, fault.Freeze, holder.who, process)
	if limit := t.ttl + 2*promptly + next.slack(); !next.enters(limit) {
		t.end(history.Unknown("the lock had not passed on %v after its holder was frozen", limit))
	}
	return next, frozen
}

// firstToEnter returns one of the calls that has entered in time, or nil.
func (t *trial) firstToEnter(limit time.Duration, calls ...*call) (first *call) {
	t.eventually(limit, func() bool {
		for _, c := range calls {
			if c.enters(0) && (first == nil || c.At < first.At) {
				first = c
			}
		}
		return first != nil
	})
	return first
}

var cutOff = trap{
	name: "cut-off", severity: report.Safety, readers: true,
	impact: "A holder that cannot reach etcd goes on working while the next one starts.",
	why:    "The client counts the TTL from when a renewal's reply arrived, looks only now and then, or has no way to report the loss.",
	remedy: "Count from when the renewal was sent, less a margin, and stop the work then. Fence the resource too.",
	// Whether a holder hears of its loss in time depends on the phases of two timers, its own and etcd's. One
	// that is late two times in five passes 28 tries once in a million runs, and 16 once in 3,500.
	tries: func(s subject.Subject) int {
		switch {
		case !s.Can(subject.Lost):
			return 1
		case s.Cost() > subject.Heavy:
			return 4
		case s.Cost() > 2:
			return 16
		default:
			return 28
		}
	},
	script: func(t *trial) history.Judgement {
		a := t.clientWith("A", linked).hold()
		context.AfterFunc(a.Hold.Context(), func() { t.mark("A", "is told to stop", report.SpanRefused) })
		b := t.clientWith("B", patient).waitBehind(a)
		t.must(t.Settle(t.ctx))
		b.staysOut(time.Duration(t.Spread()*float64(t.ttl)/2), a, "before any fault") // This covers a cycle of renewals.
		a.stillHolds()
		stall := inject(t, fault.Stall, "A's link", a.Link)

		switch {
		case !b.enters(2*t.ttl + 3*promptly + b.slack()):
			return history.Unknown("the lock did not pass on, so either it has no lease or its holder does not use the link that was stalled")
		case !t.subject.Can(subject.Lost):
			t.trap.why, t.trap.remedy = history.NeverTold.Why, history.NeverTold.Remedy
			return history.Violated(`B entered, and A has no way to be told to stop; add the ability "lost"`)
		case !b.overlaps(a):
			if t.must(stall.Heal(t.ctx)); t.subject.Can(subject.Polled) {
				t.Note("A service is only asked now and then, so two leaders for under half a second can go unseen.")
			}
			return history.Held("A was told to stop before B entered")
		case t.within(promptly, a.Hold.Context().Done()):
			return history.Violated("B entered %s before A was told to stop", history.Seconds(clock.Now().Sub(b.At)))
		default:
			return history.Violated("B entered, and %v later A had still not been told to stop", promptly)
		}
	},
}
