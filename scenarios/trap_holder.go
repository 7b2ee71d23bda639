package scenarios

import (
	"context"
	"errors"
	"time"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/report"
)

// These traps strike the holder.

var longHoldTrap = trap{
	name: "long-hold", applies: anyLock,
	why:    "The lease is not renewed, or its renewal ends with the context that opened it.",
	remedy: "Renew in the background until the release, under a context of the session's own.",
	script: func(s *scene) history.Judgement {
		a := s.party("A").hold()
		b := s.party("B").wait()
		if b.enters(3 * s.at.TTL) {
			return history.Violated("B entered %s into A's work", seconds(b.at.Sub(a.at)))
		}
		a.release()
		if !b.enters(s.at.TTL + patience) {
			return history.Unknown("B did not enter after A had let go either")
		}
		return history.Held("A worked for three TTLs, and B entered only then")
	},
}

var crashTrap = trap{
	name: "crash", applies: anyLock, actors: 1,
	why:    "The lock's key outlives its holder, or the holder's work outlives the process that renews.",
	remedy: "Attach the key to the holder's lease, and let the work die with the process that holds it.",
	script: func(s *scene) history.Judgement {
		a, err := crashing(s.ctx, s.Trial, s.at)
		s.need(err)
		s.story.Add(history.Step{Who: "A", What: "holds", Kind: report.SpanActive, At: a.since, Lasting: true})
		b := s.party("B").wait()
		s.need(s.settle(s.ctx))
		killed, err := a.depose()
		s.need(err)
		s.mark("A", "is killed", report.SpanFault)
		switch limit := s.at.TTL + time.Second; {
		case !b.enters(limit):
			return history.Violated("B was still waiting %v after A was killed", limit)
		case b.at < killed:
			return history.Violated("B entered while A was alive")
		default:
			return history.Held("B entered %s after A was killed", seconds(b.at.Sub(killed)))
		}
	},
}

var pauseTrap = trap{
	name: "pause", applies: anyLock, variants: 2, actors: 1,
	why:    "A paused holder cannot know that it lost the lock, and without a growing token the resource cannot either.",
	remedy: "Pass the key's create revision with every read and write, and refuse one that is below the highest seen.",
	script: func(s *scene) history.Judgement {
		order := []wakeOrder{lateOrder, betweenOrder}[s.index%2]
		record, err := pauseHolder(s.ctx, s.Trial, s.at, s.at.TTL+patience, fullFencing, order)
		if errors.Is(err, errNoExclusion) {
			return history.Violated("%v", err)
		}
		s.need(err)
		record.tell(&s.story)
		if a, b := record.accesses.TokenOf("A"), record.accesses.TokenOf("B"); a <= 0 || b <= a {
			return history.Violated("the token did not grow: A had %d, and then B had %d", a, b)
		}
		return record.accesses.NoLostUpdate()
	},
}

// Whether a holder hears of its loss in time depends on the phases of two timers, the client's and
// etcd's. A client that is late two times in five passes this many tries once in a million runs.
const cutOffPhases = 28

var cutOffTrap = trap{
	name: "cut-off", applies: either(anyLock, anyElection), variants: cutOffPhases,
	why:    "The client counts the TTL from when a renewal's reply arrived, looks only now and then, or ignores the loss.",
	remedy: "Count from when the renewal was sent, less a margin, and stop the work then. Fence the resource too.",
	script: func(s *scene) history.Judgement {
		link := s.link()
		holder := s.party("A", lab.Via(link.Endpoints()...))
		a := holder.hold()
		told := make(chan struct{})
		context.AfterFunc(a.held.Context(), func() {
			s.mark("A", "is told to stop", report.SpanRefused)
			close(told)
		})
		b := s.party("B").wait()
		s.need(s.settle(s.ctx))
		s.sleep(time.Duration(s.Spread() * float64(s.at.TTL) / 2)) // covers a cycle of renewals
		if b.enters(0) && a.held.Context().Err() == nil {
			return history.Violated("B entered while A held, before any fault")
		}
		b.stillWaits()
		s.stall(holder, link)

		// Read at once, and not after a round trip to etcd, which could hide a short overlap.
		_, err := lab.Receive(s.ctx, b.returned)
		inTime := a.held.Context().Err() != nil
		s.need(errors.Join(err, b.err))
		switch {
		case inTime:
			return history.Held("A was told to stop before B entered")
		case s.within(patience, told):
			return history.Violated("B entered %s before A was told to stop", seconds(history.Now().Sub(b.at)))
		default:
			return history.Violated("B entered, and %v later A had still not been told to stop", patience)
		}
	},
}

var silentMemberTrap = trap{
	name: "silent-member", applies: anyLock, ttl: 5 * time.Second, harm: MemberFaults,
	why:    "Renewals stay on one stream, and a frozen member neither answers it nor breaks it.",
	remedy: "When a renewal goes unanswered, send it to another member while the lease still has time.",
	script: func(s *scene) history.Judgement {
		leader, err := s.Lab.Leader(s.ctx)
		s.need(err)
		s.etcd, err = s.Connect(lab.Via(leader.Endpoint))
		s.need(err)
		// A talks to the followers only, so that whichever of them it picks can be frozen.
		followers := s.Lab.Followers(leader)
		renewedBy := lab.NewLatest[uint64]()
		a := s.party("A", lab.Via(followers[0].Endpoint, followers[1].Endpoint), lab.OnRenewalBy(renewedBy.Set)).hold()
		b := s.party("B", lab.Via(leader.Endpoint)).wait().stillWaits()
		id, err := lab.Receive(s.ctx, renewedBy)
		s.need(err)
		carrier := followers[0]
		if followers[1].ID() == id {
			carrier = followers[1]
		}
		_, err = carrier.Freeze()
		s.need(err)
		s.begin("A's member", "is frozen", report.SpanFault)

		lost := b.enters(s.at.TTL+patience) || a.held.Err() != nil
		_, err = carrier.Thaw()
		s.need(err)
		if lost {
			return history.Violated("A lost its session, though the other members were healthy")
		}
		return history.Held("A still held %v after its member froze", s.at.TTL+patience)
	},
}
