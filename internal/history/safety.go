package history

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/report"
)

const (
	// wakeTime is how long after a freeze a client has only just woken.
	wakeTime = time.Second
	// NoticeSlack is added to the TTL within which a holder has to notice its loss, for a client that looks once a TTL.
	NoticeSlack = 500 * time.Millisecond
	// longestStarvation is how late a busy machine can make a healthy client.
	longestStarvation = time.Second
)

// Excludes reports whether two holders may not be inside together, which only two readers may.
func Excludes(shared, otherShared bool) bool { return !shared || !otherShared }

// entries returns the calls that got a lock, in the order in which they did.
func (r *Record) entries() (entries []*Call) {
	for i := range r.Calls {
		if c := &r.Calls[i]; c.Entered() {
			entries = append(entries, c)
		}
	}
	slices.SortStableFunc(entries, func(a, b *Call) int { return cmp.Compare(a.Returned, b.Returned) })
	return entries
}

// overlaps is the definition of exclusion. It yields each holder with one that entered while it still
// held by its own word. The entries are in the order in which they came.
func overlaps(entries []*Call) iter.Seq2[*Call, *Call] {
	return func(yield func(holder, intruder *Call) bool) {
		var inside []*Call
		for _, c := range entries {
			inside = slices.DeleteFunc(inside, func(holder *Call) bool { return holder.HeldUntil <= c.Returned })
			for _, holder := range inside {
				if holder.Name == c.Name && Excludes(holder.Shared, c.Shared) && !yield(holder, c) {
					return
				}
			}
			inside = append(inside, c)
		}
	}
}

func (r *Record) exclusion() (findings []Finding) {
	for holder, intruder := range overlaps(r.entries()) {
		// One that said at once that it had lost the lock was never seen to hold, though it must have won.
		if intruder.HeldUntil <= intruder.Returned && !r.heldThroughout(holder, intruder) || r.excused(holder, intruder.Returned) || r.excused(intruder, intruder.Returned) {
			continue
		}
		findings = append(findings, r.explainOverlap(holder, intruder, Finding{
			Promise: Exclusion, Evidence: fmt.Sprintf("%s entered while %s held", intruder.Who, holder.Who), Certain: true,
			calls: []*Call{holder, intruder}, keys: []*KeyLife{r.KeyOf(holder), r.KeyOf(intruder)},
			from: intruder.Returned, to: max(intruder.Returned, min(holder.HeldUntil, intruder.HeldUntil)),
		}))
	}
	return findings
}

// heldThroughout reports whether a holder had its key for the whole of another's call, which etcd then cannot have admitted.
func (r *Record) heldThroughout(holder, c *Call) bool {
	k := r.KeyOf(holder)
	return holder.Returned < c.Asked && k != nil && (k.Gone == 0 || k.GoneRevision > c.ReturnedAtRevision)
}

// excused reports whether a client could not help being inside at a moment: it was frozen or had only
// just woken, or its key was taken from it once the lock was its own.
func (r *Record) excused(c *Call, at clock.Instant) bool {
	for _, f := range r.Faults {
		if f.Who == c.Who && f.Effect == Freezes && f.From <= at && at <= orNever(f.To).Add(wakeTime) {
			return true
		}
	}
	k := r.KeyOf(c)
	if k == nil || k.Gone == 0 || k.Gone > at.Add(watchLag) {
		return false
	}
	end, _ := r.endOf(k)
	return end == taken && !r.waitedAt(c, k.Gone)
}

// waitedAt reports whether a call was surely still waiting at a moment, since a rightful holder was inside.
func (r *Record) waitedAt(c *Call, at clock.Instant) bool {
	return at < c.Returned && slices.ContainsFunc(r.entries(), func(other *Call) bool {
		if other.Name != c.Name || !Excludes(c.Shared, other.Shared) || other.Returned > at.Add(-watchLag) || other.HeldUntil < at {
			return false
		}
		k := r.KeyOf(other)
		return k != nil && k.livesAt(at)
	})
}

// explainOverlap finds out which of the two had no right to be inside, and why.
func (r *Record) explainOverlap(holder, intruder *Call, f Finding) Finding {
	held, own := r.KeyOf(holder), r.KeyOf(intruder)
	lostFirst := func(k *KeyLife) bool { return k != nil && k.Gone != 0 && k.Gone < f.from.Add(watchLag) }
	switch {
	case r.killed(holder.Who) < f.from:
		return f.because(OrphanWork)
	case r.lastMessage(holder.Who, 0, r.End, wire.Message.IsReply) == nil && r.lastMessage(intruder.Who, 0, r.End, wire.Message.IsReply) == nil:
		f.Certain = false
		return f.because(Unexplained)
	case held == nil:
		return r.explainEntry(holder, f)
	case holder.Who == intruder.Who && own == held:
		return f.because(SharedKey)
	case lostFirst(held) && held.GoneRevision <= intruder.ReturnedAtRevision && (own == nil || !lostFirst(own) || own.Gone > held.Gone):
		return r.explainLoss(holder, held, f)
	case lostFirst(own) && own.Gone < intruder.Returned:
		return r.explainDeadEntry(intruder, own, f)
	default:
		return r.explainEntry(intruder, f)
	}
}

// explainEntry is for a client that entered when it had no right to. What it heard after its last read shows why.
func (r *Record) explainEntry(c *Call, f Finding) Finding {
	read, since := r.lastRead(c), c.Asked
	if read != nil {
		since = read.At
	}
	heard := func(kind string) *Message { return r.lastMessage(c.Who, since, c.Returned, ofKind(kind)) }
	failure := r.lastMessage(c.Who, since, c.Returned, func(m wire.Message) bool { return m.Err() != nil })
	switch {
	case heard("watch-ended") != nil:
		return f.because(EndedWatch, heard("watch"), heard("watch-ended"))
	case heard("watch-event") != nil && heard("watch-event").At > r.latestStrike(c):
		return f.because(SkipsQueue, heard("watch-event"))
	case failure != nil || r.latestStrike(c) > since || read == nil && r.lastFault(c.Who, c.Returned) > since:
		return f.because(FailsOpen, read, failure)
	default:
		return f.because(IgnoresHolder, read)
	}
}

// lastRead returns the last reply before a client entered that could show it the keys, or nil.
func (r *Record) lastRead(c *Call) *Message {
	return r.lastMessage(c.Who, c.Asked, c.Returned, func(m wire.Message) bool {
		return m.Request != nil && m.Err() == nil && !slices.Contains([]string{"renew", "grant", "revoke"}, wire.Message{Body: m.Request}.Kind())
	})
}

// explainDeadEntry is for a client that entered after its key had gone.
func (r *Record) explainDeadEntry(c *Call, k *KeyLife, f Finding) Finding {
	read, entry := r.lastRead(c), r.explainEntry(c, f)
	switch {
	case read == nil || entry.Cause == SkipsQueue || entry.Cause == IgnoresHolder && read.Revision() >= k.GoneRevision:
		return entry.because(DeadWaiter)
	case entry.Cause == IgnoresHolder || entry.Cause == FailsOpen && read.At > k.Gone:
		f.Certain = false
		return f.because(LateEntry, read)
	default:
		return entry
	}
}

// latestStrike returns when the last fault struck a client before its call returned.
func (r *Record) latestStrike(c *Call) clock.Instant {
	for _, f := range slices.Backward(r.Faults) {
		if f.strikes(c.Who) && f.From < c.Returned {
			return f.From
		}
	}
	return 0
}

// explainLoss is for a holder that went on although its key had gone.
func (r *Record) explainLoss(c *Call, k *KeyLife, f Finding) Finding {
	end, request := r.endOf(k)
	struck := r.lastFault(c.Who, c.Returned) > c.Asked
	switch {
	case end == overwritten:
		return f.because(UnconditionalWrite, r.messageAt(k.GoneRevision))
	case struck && r.lastMessage(c.Who, k.Put.Add(-watchLag), c.Returned, func(m wire.Message) bool { return m.Request != nil && m.Revision() >= k.Revision }) == nil:
		return r.explainEntry(c, f) // It cannot have known that it had the key.
	case struck && k.Gone < c.Returned && (end == expired || end == deleted && request.Who == c.Who || r.waitedAt(c, k.Gone)):
		return r.explainDeadEntry(c, k, f)
	case end == deleted && request.Who == c.Who && request.Sent > orNever(c.Releasing):
		return f.because(ResignsEarly, request)
	case end == deleted && !r.gaveUp(c, request):
		return f.because(r.causeOfDeletion(c, request), request)
	case !r.TellsLoss:
		return f.because(NeverTold)
	}
	f.Certain = c.HeldUntil.Sub(k.Gone) > longestStarvation
	renewed := r.Renewed(k.Lease, r.End)
	// It has to have gone on for a while after it was told, or it may have been about to stop.
	notFound := r.lastMessage(c.Who, k.Put, c.HeldUntil.Add(-watchLag), ofKind("renew-expired"))
	staleRead := r.lastMessage(c.Who, renewed, c.HeldUntil, func(m wire.Message) bool { return m.IsSerializableRead() })
	switch {
	case end == deleted:
		return f.because(ReleasesEarly, request)
	case end == taken && renewed > k.Gone:
		return f.because(UnwatchedKey)
	case end == expired && r.lastFault(c.Who, k.Gone) < renewed.Add(-r.ttlOf(k.Lease)/2):
		return f.because(NotRenewed)
	case staleRead != nil && notFound == nil:
		return f.because(StaleRead, staleRead)
	case notFound != nil && (end == taken || c.HeldUntil.Sub(notFound.At) > longestStarvation):
		return f.because(IgnoredExpiry, notFound)
	default:
		return f.because(LateNotice)
	}
}

// gaveUp reports whether a holder itself ended its lease during the hold, as one does that has given up on it.
func (r *Record) gaveUp(c *Call, request *Message) bool {
	return request.Who == c.Who && request.Sent > c.Returned && strings.HasPrefix(request.Kind(), "revoke")
}

// causeOfDeletion explains a request that deleted a key which another acquisition was using.
func (r *Record) causeOfDeletion(c *Call, request *Message) Cause {
	for _, other := range r.Calls {
		switch {
		case other.Who != request.Who || other.Asked == c.Asked:
		case other.ReleaseErr != nil && other.Released < request.Sent:
			return RetriedRelease
		case other.Who == c.Who && other.Name != c.Name && other.Releasing != 0:
			return SharedLease
		}
	}
	return StaleRelease
}

// blindWrite returns the reply to a put with no condition that replaced another client's key of a finding's lock before the breach, or nil.
func (r *Record) blindWrite(f Finding) *Message {
	for i := range r.Keys {
		if k := &r.Keys[i]; k.Overwritten && k.Lease != 0 && k.Gone <= f.from.Add(watchLag) && r.isFor(k, f.calls[0].Name) {
			if reply := r.messageAt(k.GoneRevision); reply != nil && !reply.WasConditional() {
				return reply
			}
		}
	}
	return nil
}

// messageAt returns the reply to the write that made a revision, or nil.
func (r *Record) messageAt(revision int64) *Message {
	for i, m := range r.Messages {
		for range m.Puts() {
			if m.Revision() == revision {
				return &r.Messages[i]
			}
		}
	}
	return nil
}

func ofKind(kinds ...string) func(wire.Message) bool {
	return func(m wire.Message) bool { return slices.Contains(kinds, m.Kind()) }
}

// NoticeDue returns by when a holder has to have said that it lost its key, or 0 if it still has it.
// The time does not run during faults, since a client that is cut off cannot learn of a deletion.
func (r *Record) NoticeDue(c *Call) clock.Instant {
	k := r.KeyOf(c)
	if k == nil || k.Gone == 0 {
		return 0
	}
	due := max(k.Gone, c.Returned).Add(r.RealTTL() + NoticeSlack)
	for _, f := range r.Faults {
		if f.strikes(c.Who) && f.From < due {
			due = max(due, f.settled().Add(r.RealTTL()+NoticeSlack))
		}
	}
	return due
}

func (r *Record) notice() (findings []Finding) {
	for _, c := range r.entries() {
		if c.HeldUntil.Sub(c.Returned) < r.TTL/2 || r.killed(c.Who) < never {
			continue
		}
		if due := r.NoticeDue(c); due != 0 && c.HeldUntil > due && !r.wonAgain(c, due) {
			k := r.KeyOf(c)
			findings = append(findings, r.explainLoss(c, k, Finding{
				Promise: Notice, Evidence: fmt.Sprintf("%s still held %s after its key had gone", c.Who, Seconds(c.HeldUntil.Sub(k.Gone))),
				calls: []*Call{c}, keys: []*KeyLife{k}, from: max(k.Gone, c.Returned), to: c.HeldUntil,
			}))
		}
	}
	return findings
}

// wonAgain reports whether a holder that is polled may have lost and won again between two of its answers:
// by the time that it had to notice, it had put a new key, and no rival held.
func (r *Record) wonAgain(c *Call, due clock.Instant) bool {
	return r.Polled &&
		slices.ContainsFunc(r.Keys, func(k KeyLife) bool { return k.Owner == c.Who && k.Revision > c.ReturnedAtRevision && k.Put <= due }) &&
		!slices.ContainsFunc(r.entries(), func(rival *Call) bool {
			return rival != c && rival.Name == c.Name && rival.Returned < due && rival.HeldUntil > due.Add(-NoticeSlack)
		})
}

// tokens holds each holder's token against the highest of those that etcd admitted before it.
func (r *Record) tokens() (findings []Finding) {
	type highest struct{ ofAll, ofWriters *Call }
	if !r.Tokens {
		return nil
	}
	byName := map[string]highest{}
	for _, c := range r.entries() {
		h := byName[c.Name]
		if r.mayBeStale(c) {
			findings = append(findings, r.lateToken(c, h.ofWriters)...)
			continue
		}
		earlier := h.ofAll
		if c.Shared {
			earlier = h.ofWriters
		}
		// Of two that were inside together, etcd admitted at most one.
		if earlier != nil && earlier.HeldUntil <= c.Returned && !TokenGrows(earlier.Token, c.Token, c.Shared) && r.admitted(earlier) && r.admitted(c) && !r.resumed(earlier, c) {
			cause := TokenShrinks
			if c.Asked < earlier.Returned && r.tokenPrecedesKey(c) {
				cause = EarlyToken
			}
			findings = append(findings, Finding{
				Promise: Tokens, Cause: cause, Certain: true,
				Evidence: fmt.Sprintf("%s entered with token %d, after %s had held with token %d", c.Who, c.Token, earlier.Who, earlier.Token),
				calls:    []*Call{earlier, c}, keys: []*KeyLife{r.KeyOf(earlier), r.KeyOf(c)}, from: c.Returned, to: c.Returned,
			})
		}
		if h.ofAll == nil || c.Token > h.ofAll.Token {
			h.ofAll = c
		}
		if !c.Shared && (h.ofWriters == nil || c.Token > h.ofWriters.Token) {
			h.ofWriters = c
		}
		byName[c.Name] = h
	}
	return findings
}

// lateToken is for a client that entered after its successor had. Fencing has to stop it, which needs its token to be the lower one.
func (r *Record) lateToken(c, successor *Call) []Finding {
	if successor == nil || successor.Token > c.Token {
		return nil
	}
	own, theirs := r.KeyOf(c), r.KeyOf(successor)
	if own == nil || theirs == nil || own.Gone == 0 || theirs.Revision < own.GoneRevision || c.Token < theirs.Revision || c.Token > c.ReturnedAtRevision {
		return nil
	}
	return []Finding{{
		Promise: Tokens, Cause: LateToken, Certain: true,
		Evidence: fmt.Sprintf("%s entered with token %d after its key had gone, and its successor %s had token %d", c.Who, c.Token, successor.Who, successor.Token),
		calls:    []*Call{successor, c}, keys: []*KeyLife{theirs, own}, from: c.Returned, to: c.Returned,
	}}
}

// TokenGrows reports whether a token may follow an earlier holder's. A reader may have the token of the writer before it.
func TokenGrows(earlier, later int64, shared bool) bool {
	return later > earlier || later == earlier && shared
}

// admitted reports whether a holder had a key, or could not be seen to. One that had none broke exclusion instead.
func (r *Record) admitted(c *Call) bool {
	return r.KeyOf(c) != nil || r.lastFault(c.Who, c.Returned) < c.Asked
}

// resumed reports whether a client took up the key that its failed release had left, so that etcd admitted it only once.
func (r *Record) resumed(earlier, c *Call) bool {
	return earlier.Who == c.Who && earlier.ReleaseErr != nil && r.KeyOf(c) != nil && r.KeyOf(c) == r.KeyOf(earlier)
}

// mayBeStale reports whether etcd may have admitted a client before another that entered earlier. A
// fault can keep a client from saying so until its key has gone.
func (r *Record) mayBeStale(c *Call) bool {
	if r.lastFault(c.Who, c.Returned) < c.Asked {
		return false
	}
	k := r.KeyOf(c)
	return k == nil || orNever(k.Gone) < min(c.Returned.Add(watchLag), orNever(c.Releasing))
}

// tokenPrecedesKey reports whether a token is a revision from the time of the wait, before the key was written.
func (r *Record) tokenPrecedesKey(c *Call) bool {
	k := r.KeyOf(c)
	return k != nil && c.AskedAtRevision <= c.Token && c.Token < k.Revision
}

// Seconds writes a duration as reports do.
func Seconds(d time.Duration) string { return report.Seconds.Format(d.Seconds()) }
