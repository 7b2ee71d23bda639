package trap

import (
	"context"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// These traps strike a waiter.

var queueing = []subject.Ability{subject.Resident, subject.FIFO}

var deadWaiter = trap{
	name: "dead-waiter", severity: report.Safety, needs: queueing, readers: true, ttl: longTTL,
	impact: "A waiter whose session has expired is told that it holds, and keeps nobody out.",
	why:    "The waiter sees that nobody is ahead of it, and does not look whether its own key still exists.",
	remedy: "Confirm both in one transaction before entering.",
	script: func(t *trial) history.Judgement {
		a := t.client("A").hold()
		b := t.client("B").waitBehind(a)
		b.revoke()
		a.release()
		return b.learnsOfItsLoss()
	},
}

// learnsOfItsLoss judges a waiter whose lease was revoked, once nobody is in its way.
func (c *call) learnsOfItsLoss() history.Judgement {
	limit := c.t.ttl/2 + promptly // Half a TTL covers a cycle of renewals.
	switch {
	case !c.ends(limit):
		c.t.severity = report.Liveness
		return history.Violated("%s neither entered nor got an error in the %v after the lock became free", c.who, limit)
	case c.Err != nil:
		return history.Held("%s got an error instead of the lock", c.who)
	default:
		c.keepsOut("D", "after "+c.who+"'s lease had been revoked")
		return history.Held("%s took the lock afresh, and kept others out", c.who)
	}
}

var zombie = trap{
	name: "zombie", severity: report.Safety, needs: queueing, ttl: longTTL, clients: 4,
	impact: "When a waiter's session expires, it or the one behind it enters beside the rightful holder.",
	why:    "A waiter takes the going of the key ahead for its own turn, or does not look whether its own key still exists.",
	remedy: "Enter only after one transaction has shown the waiter's own key, and no older one.",
	script: func(t *trial) history.Judgement {
		a := t.client("A").hold()
		b := t.client("B").waitBehind(a)
		c := t.client("C").waitBehind(a)
		b.revoke()
		c.staysOut(runner.SettleTime, a, "after the lease of B, ahead of it, was revoked")
		a.release()
		if verdict := c.entersPromptly("A released"); verdict.Verdict != report.Held {
			t.severity = report.Liveness
			return verdict
		}
		if b.ends(promptly) && b.Err == nil && (b.overlaps(c) && c.overlaps(b)) {
			return history.Violated("B and C were inside together, after B's lease had been revoked")
		}
		c.release()
		return b.learnsOfItsLoss()
	},
}

var stuckWaiter = trap{
	name: "stuck-waiter", severity: report.Liveness, needs: queueing, readers: true,
	impact: "A waiter whose session has expired goes on waiting, with no place in the queue.",
	why:    "The waiter watches only the key ahead of it, so it does not notice that its own place is gone.",
	remedy: "End the wait when the session ends: with stock, wait under a context derived from Session.Ctx().",
	script: func(t *trial) history.Judgement {
		a := t.clientWith("A", patient).hold()
		b := t.client("B").waitBehind(a)
		revoked := b.Lease()
		b.revoke()
		limit := t.ttl/2 + promptly // Half a TTL covers a cycle of renewals.
		switch {
		case !t.eventually(limit, func() bool { return await.Closed(b.Done) || b.Lease() != revoked }):
			return history.Violated("B was still waiting %v after its lease was revoked", limit)
		case b.ends(runner.SettleTime) && b.Err != nil:
			return history.Held("B got an error")
		default:
			b.staysOut(0, a, "after its lease was revoked")
			a.handOverTo(b)
			return history.Held("B queued again, on a new lease")
		}
	},
}

var giveUp = trap{
	name: "give-up", severity: report.Liveness, needs: []subject.Ability{subject.Resident, subject.Cancel}, readers: true, ttl: longTTL,
	impact: "One caller's time-out blocks the lock for as long as its process lives.",
	why:    "A waiter that gives up leaves its key in the queue, where its living session keeps it.",
	remedy: "Delete the key whenever a wait ends in an error, under a context other than the one that ended.",
	script: func(t *trial) history.Judgement {
		a := t.client("A").hold()
		waiting, giveUp := context.WithCancel(t.ctx)
		defer giveUp()
		b := t.client("B").waitUnder(waiting, a)
		c := t.client("C").waitBehind(a)
		t.mark("B", "gives up", report.SpanFault)
		if giveUp(); !b.ends(promptly) {
			return history.Violated("B was still waiting %v after its wait was called off", promptly)
		}
		if b.Err == nil {
			b.staysOut(0, a, "when its wait was called off")
		}
		c.staysOut(runner.SettleTime, a, "after B, ahead of it, gave up")
		a.release()
		return c.entersPromptly("A released")
	},
}
