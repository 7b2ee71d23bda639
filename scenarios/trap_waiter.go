package scenarios

import (
	"context"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"
)

// These traps strike a waiter.

var deadWaiterTrap = trap{
	name: "dead-waiter", applies: queuedLock, ttl: longTTL,
	why:    "The waiter sees that nobody is ahead of it, and does not look whether its own key still exists.",
	remedy: "Confirm both in one transaction before entering.",
	script: func(s *scene) history.Judgement {
		a := s.party("A").hold()
		b := s.party("B").wait().stillWaits()
		s.revoke(b.party)
		a.release()
		if b.ends(patience) && b.err == nil {
			return history.Violated("B was told that it holds, after its lease had been revoked")
		}
		return history.Held("B was never told that it holds")
	},
}

var stuckWaiterTrap = trap{
	name: "stuck-waiter", applies: either(queuedLock, anyElection),
	why:    "The waiter watches only the key ahead of it, so it does not notice that its own place is gone.",
	remedy: "End the wait when the session ends: with stock, wait under a context derived from Session.Ctx().",
	script: func(s *scene) history.Judgement {
		a := s.party("A").hold()
		b := s.party("B").wait().stillWaits()
		s.revoke(b.party)
		limit := s.at.TTL/2 + patience // half a TTL covers a cycle of renewals
		ended := b.ends(limit)
		s.need(a.held.Err())
		switch {
		case !ended:
			return history.Violated("B was still waiting %v after its lease was revoked", limit)
		case b.err == nil:
			return history.Violated("B was let in beside A")
		default:
			return history.Held("B got an error")
		}
	},
}

var giveUpTrap = trap{
	name: "give-up", applies: anyLock, ttl: longTTL,
	why:    "A waiter that gives up leaves its key in the queue, where its living session keeps it.",
	remedy: "Delete the key whenever a wait ends in an error, under a context other than the one that ended.",
	script: func(s *scene) history.Judgement {
		a := s.party("A").hold()
		waiting, giveUp := context.WithCancel(s.ctx)
		defer giveUp()
		b := s.party("B").waitUnder(waiting).stillWaits()
		c := s.party("C").wait().stillWaits()
		s.mark("B", "gives up", report.SpanFault)
		giveUp()
		if !b.ends(patience) || b.err == nil {
			return history.Violated("B's wait did not fail when its context ended")
		}
		if c.enters(runner.SettleTime) {
			return history.Violated("C took B's leaving for a release, and entered beside A")
		}
		a.release()
		return c.entersPromptly("A let go")
	},
}

var zombieTrap = trap{
	name: "zombie", applies: anyElection, ttl: longTTL,
	why:    "Campaign waits until no older key is left, and does not look whether its own still exists.",
	remedy: "Confirm the key's create revision after Campaign returns, and guard the leader's writes with it.",
	script: func(s *scene) history.Judgement {
		a := s.party("A").hold()
		b := s.party("B").wait().stillWaits()
		c := s.party("C").wait().stillWaits()
		s.revoke(b.party)
		if c.enters(runner.SettleTime) {
			return history.Violated("C took B's going for a resignation, and led beside A")
		}
		a.release()
		if b.ends(patience) && b.err == nil {
			c.ends(patience) // for the story
			return history.Violated("B was told that it leads, after its lease had been revoked")
		}
		return c.entersPromptly("A resigned")
	},
}
