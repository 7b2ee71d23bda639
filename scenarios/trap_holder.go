package scenarios

import (
	"context"
	"errors"
	"time"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/report"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// These traps strike the holder.

var longHoldTrap = trap{
	name: "long-hold", applies: either(anyLock, isWrapper),
	why:    "The lease is not renewed, or its renewal ends with the context that opened it.",
	remedy: "Renew in the background until the release, under a context of the session's own.",
	script: func(s *scene) history.Judgement {
		a := s.party("A").hold()
		b := s.party("B").wait()
		if b.enters(3*s.at.TTL + s.at.slack()) {
			return history.Violated("B entered %s into A's work", seconds(b.at.Sub(a.at)))
		}
		if a.lost() != nil {
			return history.Violated("A lost its turn within three TTLs, with no fault")
		}
		a.release()
		if !b.enters(s.at.TTL + patience + s.at.slack()) {
			return history.Unknown("B did not enter after A had let go either")
		}
		return history.Held("A worked for three TTLs, and B entered only then")
	},
}

var crashTrap = trap{
	name: "crash", applies: either(anyLock, isWrapper), actors: 1, wrapVariants: 2,
	why:    "The lock's key outlives its holder, or the holder's work outlives the process that renews.",
	remedy: "Attach the key to the holder's lease, and let the work die with the process that holds it.",
	script: func(s *scene) history.Judgement {
		a, since, err := s.at.cast.victim(s.ctx, s.Trial, s.at.of("A"), idling)
		s.need(err)
		s.story.Add(history.Step{Who: "A", What: "holds", Kind: report.SpanActive, At: since, Lasting: true})
		b := s.party("B").wait()
		s.need(s.Settle(s.ctx))
		who, kill := "A", a.Kill
		if isWrapper(s.subject) && s.Index%2 == 0 {
			who, kill = "A's wrapper", a.KillWrapper
		}
		killed, err := kill()
		s.need(err)
		s.story.Add(history.Step{Who: who, What: "is killed", Kind: report.SpanFault, At: killed})
		limit := s.at.TTL + time.Second + s.at.slack()
		if !b.enters(limit) {
			working, err := a.WorkedAfter(s.ctx, clock.Now())
			if s.need(err); working && who != "A" {
				return history.Unknown("both the job and its lock outlived the wrapper; if that only launches the holder, have it exec instead")
			}
			return history.Violated("B was still waiting %v after %s was killed", limit, who)
		}
		working, err := a.WorkedAfter(s.ctx, b.at)
		s.need(err)
		switch {
		case b.at < killed:
			return history.Violated("B entered while A was alive")
		case working:
			return history.Violated("B entered %s after %s was killed, and A's job was still working", seconds(b.at.Sub(killed)), who)
		default:
			return history.Held("B entered %s after %s was killed", seconds(b.at.Sub(killed)), who)
		}
	},
}

var pauseTrap = trap{
	name: "pause", applies: either(anyLock, isWrapper), variants: 2, actors: 1,
	why:    "A paused holder cannot know that it lost the lock, and without a growing token the resource cannot either.",
	remedy: "Pass the key's create revision with every read and write, and refuse one that is below the highest seen.",
	script: func(s *scene) history.Judgement {
		order := []wakeOrder{lateOrder, betweenOrder}[s.Index%2]
		record, err := pauseHolder(s.ctx, s.Trial, s.at, s.at.TTL+patience, fullFencing, order)
		if errors.Is(err, errNoExclusion) {
			return history.Violated("%v", err)
		}
		s.need(err)
		record.tell(&s.story)
		switch a, b := record.accesses.TokenOf("A"), record.accesses.TokenOf("B"); {
		case a <= 0 && isWrapper(s.subject):
			return history.Violated("the job found no token; --token-env must name a variable that holds a positive number")
		case a <= 0 || b <= a:
			return history.Violated("the token did not grow: A had %d, and then B had %d", a, b)
		}
		return record.accesses.NoLostUpdate()
	},
}

// Whether a holder hears of its loss in time depends on the phases of two timers, the client's and
// etcd's. A client that is late two times in five passes this many tries once in a million runs.
const cutOffPhases = 28

// A wrapper's tries cost processes. With this many, such a client passes once in 3,500 runs.
const wrapperCutOffPhases = 16

var errStallMissed = errors.New("the lock did not pass on, so either it has no lease or its holder does not use the link that was stalled")

var cutOffTrap = trap{
	name: "cut-off", applies: either(anyLock, anyElection, isWrapper), variants: cutOffPhases, wrapVariants: wrapperCutOffPhases,
	why:    "The client counts the TTL from when a renewal's reply arrived, looks only now and then, or ignores the loss.",
	remedy: "Count from when the renewal was sent, less a margin, and stop the work then. Fence the resource too.",
	script: func(s *scene) history.Judgement {
		link := s.link()
		holder := s.partyOver(link, s.at, "A")
		a := holder.hold()
		told := make(chan struct{})
		context.AfterFunc(a.held.Context(), func() {
			s.mark("A", "is told to stop", report.SpanRefused)
			close(told)
		})
		b := s.party("B").wait()
		s.need(s.Settle(s.ctx))
		s.sleep(time.Duration(s.Spread() * float64(s.at.TTL) / 2)) // covers a cycle of renewals
		if b.enters(0) && s.overlaps(a, b) {
			return history.Violated("B entered while A held, before any fault")
		}
		b.stillWaits()
		s.need(a.lost())
		s.stall(holder, link)

		// Read at once, and not after a round trip to etcd, which could hide a short overlap.
		waiting, cancel := context.WithTimeoutCause(s.ctx, 2*s.at.TTL+3*patience+s.at.slack(), errStallMissed)
		defer cancel()
		_, err := await.Receive(waiting, b.returned)
		s.need(err)
		s.need(b.err)
		switch inTime := !s.overlaps(a, b); {
		case inTime && !link.Held():
			return history.Unknown("the fault missed: the stall held up no traffic")
		case inTime:
			return history.Held("A was told to stop before B entered")
		case s.within(patience, told):
			return history.Violated("B entered %s before A was told to stop", seconds(clock.Now().Sub(b.at)))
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
		renewedBy := await.NewLatest[uint64]()
		a := s.party("A", lab.Via(followers[0].Endpoint, followers[1].Endpoint), lab.OnRenewalBy(renewedBy.Set)).hold()
		b := s.party("B", lab.Via(leader.Endpoint)).wait().stillWaits()
		id, err := await.Receive(s.ctx, renewedBy)
		s.need(err)
		carrier := followers[0]
		if followers[1].ID() == id {
			carrier = followers[1]
		}
		_, err = carrier.Freeze()
		s.need(err)
		s.begin("A's member", "is frozen", report.SpanFault)

		lost := b.enters(s.at.TTL+patience) || a.lost() != nil
		_, err = carrier.Thaw()
		s.need(err)
		if lost {
			return history.Violated("A lost its session, though the other members were healthy")
		}
		return history.Held("A still held %v after its member froze", s.at.TTL+patience)
	},
}
