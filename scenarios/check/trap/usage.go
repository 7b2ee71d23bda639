package trap

import (
	"fmt"
	"slices"
	"time"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// These traps need no fault: ordinary use triggers them.

var contend = trap{
	name: "contend", severity: report.Safety, readers: true, ttl: longTTL, clients: 4,
	impact: "Two clients that ask at the same moment both get the lock.",
	why:    "Looking whether the lock is free and taking it are two steps, or a waiter misses its turn.",
	remedy: "Look and take in one transaction that compares the key's create revision.",
	script: func(t *trial) history.Judgement {
		const rounds, hold = 3, 100 * time.Millisecond
		var clients []*client
		for _, who := range []string{"A", "B", "C", "D"} {
			clients = append(clients, t.clientWith(who, linked))
		}
		var previous *call
		for round := range rounds {
			waiting := t.askTogether(clients, round == 0)
			for len(waiting) > 0 {
				limit := 3*promptly + clients[0].slack()
				holder := t.firstToEnter(limit, waiting...)
				if holder == nil {
					t.severity = report.Liveness
					return history.Violated("nobody held, yet %d clients were still waiting after %v", len(waiting), limit)
				}
				if previous != nil {
					holder.forbidOverlap(previous, "just before its release")
				}
				waiting = slices.DeleteFunc(waiting, func(c *call) bool { return c == holder })
				if len(waiting) == len(clients)-1 { // The others may still be on their way.
					t.sleep(2 * holder.Startup())
					for _, c := range waiting {
						t.must(c.AwaitAsked(t.ctx))
					}
				}
				if intruder := t.firstToEnter(hold, waiting...); intruder != nil {
					intruder.staysOut(0, holder, "after they had asked together")
				}
				holder.release()
				previous = holder
				for _, c := range clients {
					c.Link.Delay(0)
				}
			}
		}
		return history.Held("%d entries by %d clients, one at a time", len(clients)*rounds, len(clients))
	},
}

// askTogether has all clients ask. If slowly is set, their requests reach etcd together and over
// slow links, so that each has read the key before any can write it.
func (t *trial) askTogether(clients []*client, slowly bool) (calls []*call) {
	for _, c := range clients {
		if slowly {
			c.Link.Delay(50 * time.Millisecond)
			c.Link.Stall()
		}
		calls = append(calls, c.ask(t.ctx))
	}
	// A subject that is still silent by then is left to AwaitAsked.
	t.eventually(3*promptly, func() bool {
		return !slowly || !slices.ContainsFunc(calls, func(c *call) bool { return !c.Link.Held() && !c.ends(0) })
	})
	for _, c := range clients {
		c.Link.Resume()
	}
	return calls
}

var mixed = trap{
	name: "mixed", severity: report.Safety, ttl: longTTL,
	impact: "Two programs that use different libraries both hold a lock of the same name.",
	why:    "Libraries keep a lock under different keys, so one name is two locks.",
	remedy: "Have every program that shares a lock use one library, or libraries with the same keys.",
	variants: func(_ subject.Subject, others []subject.Subject) (variants []variant) {
		for _, other := range others {
			variants = append(variants, variant{name: "B is " + other.Name, script: func(t *trial) history.Judgement {
				t.recorder = nil // Two locks need not have keys or tokens that can be compared.
				a := t.client("A").hold()
				rival := t.clientOf(other, "B", subject.Options{})
				b := rival.ask(t.ctx)
				t.must(b.AwaitAsked(t.ctx))
				if b.ends(promptly+b.slack()) && b.Err != nil {
					a.release()
					rival.hold()
					return history.Held("B was refused for as long as A held")
				}
				b.staysOut(0, a, "under the same name")
				a.handOverTo(b)
				return history.Held("B entered only after A had released")
			}})
		}
		return variants
	},
}

var sharedSession = trap{
	name: "shared-session", severity: report.Safety, needs: []subject.Ability{subject.Resident, subject.Concurrent}, ttl: longTTL,
	impact: "Two threads of one process are inside together.",
	why:    "The key is named after the lease, so etcd takes two callers on one session for the same holder.",
	remedy: "Give each contender a session of its own, or line up a session's callers inside the process.",
	script: func(t *trial) history.Judgement {
		session := t.client("A")
		a := session.hold()
		b := session.as("B").ask(t.ctx)
		if b.ends(promptly) && b.Err != nil {
			// The error is a refusal only if it did A no harm, and the same call works once A is out.
			a.keepsOut("C", "after B had been refused on A's session").release()
			session.as("B").hold()
			return history.Held("B was refused for as long as A held on the same session")
		}
		b.staysOut(0, a, "on the same session")
		a.release()
		if verdict := b.entersPromptly("A, on the same session, released"); verdict.Verdict != report.Held {
			t.severity = report.Liveness
			return verdict
		}
		b.keepsOut("C", "after A had released on B's session")
		return history.Held("B waited for A on the same session, and then kept others out")
	},
}

var nestedName = trap{
	name: "nested-name", severity: report.Liveness, needs: []subject.Ability{subject.Resident}, readers: true, ttl: longTTL,
	impact: "A lock named jobs is blocked by any lock or key whose name begins with jobs/.",
	why:    "Every older key under the lock's name counts as a holder, whoever's it is.",
	remedy: "Keep data and other locks out from under a lock's name, or skip the keys that have no lease, and those of nested locks.",
	variants: always(
		variant{name: "jobs/1 is a lock", script: func(t *trial) history.Judgement {
			t.client("A").on(t.Prefix + "jobs/1").hold()
			return t.client("B").on(t.Prefix + "jobs").ask(t.ctx).entersPromptly("it asked for jobs")
		}},
		variant{name: "jobs/1 is a plain key", script: func(t *trial) history.Judgement {
			// It has no lease, since a key with one could be the lock of another library, and has to block.
			_, err := t.etcd().Put(t.ctx, t.Prefix+"jobs/1", "data")
			t.must(err)
			t.begin("jobs/1", "is a plain key", report.SpanActive)
			return t.client("B").on(t.Prefix + "jobs").ask(t.ctx).entersPromptly("it asked for jobs")
		}},
	),
}

var vacancy = trap{
	name: "vacancy", severity: report.Liveness, ttl: longTTL,
	impact: "Clients go on sending work to a leader that has gone.",
	why:    "The observer reports leaders only, so after the last one has gone it goes on naming it.",
	remedy: "Watch the election's prefix, and report when its last key is deleted.",
	variants: func(s subject.Subject, _ []subject.Subject) []variant {
		if !s.Can(subject.Observed) {
			return nil
		}
		return []variant{{script: func(t *trial) history.Judgement {
			a := t.client("A").hold()
			observer := t.observer()
			if !t.eventually(promptly, func() bool { return !observer.Has() && len(observer.Members) > 0 }) {
				t.must(fmt.Errorf("the observer saw no leader within %v", promptly))
			}
			t.begin("the observer", "sees a leader", report.SpanWaiting)
			a.release()
			if !t.eventually(promptly, func() bool { return observer.Has() }) {
				return history.Violated("%v after A resigned, the observer still took it for the leader", promptly)
			}
			return history.Held("the observer learnt that nobody leads")
		}}}
	},
}
