package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
)

const (
	// longestRest is the longest pause between two calls of a client that counts as asking all the time.
	longestRest = time.Second
	// MostRetries is how often a second a client may try again during an outage.
	MostRetries = 100
)

type interval struct{ from, to clock.Instant }

// progress finds, for each name, the first client that asked for longer than it takes to recover
// while the lock was free and no fault was on. Those behind it are stuck for its sake.
func (r *Record) progress() (findings []Finding) {
	stuck := map[string]bool{}
	for i := range r.Calls {
		c := &r.Calls[i]
		if c.Releasing != 0 && c.Released == 0 && r.killed(c.Who) == never {
			if since := max(c.Releasing, r.lastFault(c.Who, r.End)); r.End.Sub(since) > r.Recovery {
				findings = append(findings, Finding{
					Promise: Progress, Cause: HungRelease, Evidence: fmt.Sprintf("%s's release had not returned after %s", c.Who, Seconds(r.End.Sub(since))),
					calls: []*Call{c}, keys: []*KeyLife{r.KeyOf(c)}, from: since, to: r.End,
				})
			}
		}
		last := r.lastTry(i)
		wait := interval{c.Asked.Add(c.Starting), min(cmp.Or(last.Returned, r.End), r.killed(c.Who))}
		if stuck[c.Name] || wait.to.Sub(wait.from) <= r.Recovery {
			continue
		}
		if free := r.longestFree(c.Name, wait); free.to.Sub(free.from) > r.Recovery {
			stuck[c.Name] = true
			findings = append(findings, r.explainWait(c, last, free))
		}
	}
	return findings
}

// lastTry returns the last of the calls with which a client went on asking after the i-th had failed.
func (r *Record) lastTry(i int) *Call {
	last := &r.Calls[i]
	for i++; i < len(r.Calls) && last.Err != nil && r.Calls[i].Asked.Sub(last.Returned) <= longestRest; i++ {
		if next := &r.Calls[i]; next.Who == last.Who && next.Name == last.Name {
			last = next
		}
	}
	return last
}

// longestFree returns the longest part of a wait in which nobody held the lock and no fault was on.
func (r *Record) longestFree(name string, wait interval) (longest interval) {
	busy := []interval{{wait.to, never}}
	for _, f := range r.Faults {
		busy = append(busy, interval{f.From, f.settled()})
	}
	for _, c := range r.entries() {
		if c.Name == name {
			busy = append(busy, interval{c.Returned, max(c.HeldUntil, min(c.left(), r.killed(c.Who)))})
		}
	}
	slices.SortFunc(busy, func(a, b interval) int { return cmp.Compare(a.from, b.from) })
	from := wait.from
	for _, b := range busy {
		if b.from <= wait.to && b.from-from > longest.to-longest.from {
			longest = interval{from, b.from}
		}
		from = max(from, b.to)
	}
	return longest
}

// explainWait says why a client did not get a free lock.
func (r *Record) explainWait(first, last *Call, free interval) Finding {
	f := Finding{
		Promise: Progress, Evidence: fmt.Sprintf("%s did not get the lock in the %s that it was free", first.Who, Seconds(free.to.Sub(free.from))),
		calls: slices.Compact([]*Call{first, last}), from: free.from, to: free.to,
	}
	var own []*KeyLife
	for i := range r.Keys {
		k := &r.Keys[i]
		if !k.livesAt(free.from.Add(r.Recovery/2)) || !k.livesAt(free.to.Add(-watchLag)) || !r.isFor(k, first.Name) {
			continue
		}
		switch writer := r.writerOf(k); {
		case writer == nil || r.IsData(k):
		case writer.Name != first.Name:
			if writer.Entered() && writer.HeldUntil > free.from.Add(r.Recovery/2) {
				f.calls, f.keys = append(f.calls, writer), append(f.keys, k)
				return f.because(Neighbour)
			}
		case min(writer.left(), r.killed(writer.Who)) < free.from.Add(r.Recovery/2):
			return r.explainLeftover(k, writer, f)
		case writer.Who == first.Who:
			own = append(own, k)
		}
	}
	recent := func(meets func(wire.Message) bool) *Message {
		return r.lastMessage(first.Who, free.from.Add(r.Recovery/2), free.to, meets)
	}
	noLease := recent(func(m wire.Message) bool { return strings.Contains(fmt.Sprint(m.Err()), "lease not found") })
	watch := r.lastMessage(first.Who, first.Asked, free.to, ofKind("watch"))
	latest := r.lastMessage(first.Who, 0, free.to, func(m wire.Message) bool { return !strings.HasPrefix(m.Kind(), "renew") })
	unanswered := latest != nil && !latest.IsReply() && !strings.HasSuffix(latest.Kind(), "watch")
	// A lock that gets its lease only once it is free has none to renew while it watches.
	needsLease := watch == nil || slices.ContainsFunc(r.Keys, func(k KeyLife) bool { return k.Owner == first.Who && k.Revision > first.AskedAtRevision })
	f.keys = append(f.keys, own...)
	other := slices.IndexFunc(r.Calls, func(c Call) bool {
		return c.Who == first.Who && c.Name != first.Name && c.Asked < first.Asked && c.left() > free.from.Add(r.Recovery/2)
	})
	switch {
	case other >= 0 && own == nil && r.lastFault(first.Who, free.to) == 0:
		f.calls = append(f.calls, &r.Calls[other])
		return f.because(BlockedInProcess)
	case noLease != nil || first.Err != nil && first != last:
		return f.because(DeadSession, noLease)
	case len(own) > 1 || own != nil && !r.acknowledged(own[0]):
		return f.because(WaitsForItself)
	case !unanswered && needsLease && recent(ofKind("renew-ok", "grant-ok")) == nil && r.lastMessage(first.Who, 0, free.to, ofKind("grant-ok")) != nil:
		return f.because(DeadSession, r.lastMessage(first.Who, 0, free.to, ofKind("grant-ok")), latest)
	case !unanswered && watch != nil:
		return f.because(MissedWakeUp, watch, r.lastMessage(first.Who, first.Asked, free.to, ofKind("watch-ended")))
	default:
		return f.because(HungCall, latest)
	}
}

// acknowledged reports whether etcd's reply to the put of a key reached its client in time to be of use.
func (r *Record) acknowledged(k *KeyLife) bool {
	reply := r.messageAt(k.Revision)
	return reply != nil && reply.At.Sub(reply.Sent) < watchLag
}

// writerOf returns the call for which a key was put, or nil.
func (r *Record) writerOf(k *KeyLife) (writer *Call) {
	for i := range r.Calls {
		c := &r.Calls[i]
		if c.Who == k.Owner && c.AskedAtRevision < k.Revision && r.isFor(k, c.Name) && (writer == nil || len(c.Name) >= len(writer.Name)) {
			writer = c
		}
	}
	return writer
}

// explainLeftover is for a key that blocks others although the call that put it is over.
func (r *Record) explainLeftover(k *KeyLife, writer *Call, f Finding) Finding {
	f.Promise, f.calls, f.keys = CleanUp, append(f.calls, writer), append(f.keys, k)
	f.Evidence += fmt.Sprintf(", behind a key that %s had left", k.Owner)
	switch killed, reply := r.killed(k.Owner), r.messageAt(k.Revision); {
	case k.Lease == 0:
		return f.because(NoLease)
	case killed < never:
		return f.because(OrphanRenewer, r.lastMessage(k.Owner, killed, r.End, ofKind("renew-ok")))
	case writer.Entered() && reply != nil && writer.Asked <= reply.Sent && reply.At <= writer.Returned:
		return f.because(LeftByRelease)
	default:
		return f.because(LeftByWaiter)
	}
}

// leftLeases finds leases that are still renewed well over a TTL after their owner died, or after
// it had put a key on a lease that it got when this one had none.
func (r *Record) leftLeases() (findings []Finding) {
	ttl := r.RealTTL()
	lastKeys, granted, lastRenewals := map[int64]*KeyLife{}, map[int64]clock.Instant{}, map[int64]*Message{}
	for i, k := range r.Keys {
		if last := lastKeys[k.Lease]; last == nil || orNever(k.Gone) > orNever(last.Gone) {
			lastKeys[k.Lease] = &r.Keys[i]
		}
	}
	for i, m := range r.Messages {
		if lease, ok := m.Granted(); ok {
			granted[int64(lease)] = m.Sent
		} else if renewal, ok := m.Renewed(); ok {
			lastRenewals[int64(renewal.Lease)] = &r.Messages[i]
		}
	}
	for _, lease := range slices.Sorted(maps.Keys(lastRenewals)) {
		renewal, unused, k := lastRenewals[lease], orNever(granted[lease]), lastKeys[lease]
		f := Finding{Promise: CleanUp, Cause: OrphanRenewer, messages: []*Message{renewal}, from: r.killed(renewal.Who), to: renewal.At}
		if k != nil {
			unused, f.calls, f.keys = orNever(k.Gone), []*Call{r.writerOf(k)}, []*KeyLife{k}
		}
		for _, newer := range r.Keys {
			// A key may have been moved to its lease long after it was first put.
			if put := max(newer.Put, granted[newer.Lease]); newer.Owner == renewal.Who && granted[newer.Lease] > unused && put < f.from {
				f.from, f.Cause = put, LeakedLease
			}
		}
		if f.from = max(f.from, r.lastFault(renewal.Who, renewal.Sent)); renewal.Sent.Sub(f.from) > ttl+longestStarvation {
			f.Evidence = fmt.Sprintf("a lease of %s was still renewed %s after it was last needed", renewal.Who, Seconds(renewal.Sent.Sub(f.from)))
			findings = append(findings, f)
		}
	}
	return findings
}

// keyBehindLoss is KeyOf, unless a rival had written over another of the call's keys. A service may have several.
func (r *Record) keyBehindLoss(c *Call, at clock.Instant) *KeyLife {
	for _, k := range r.KeysOf(c) {
		if k.Overwritten && k.Lease != 0 && c.Returned < k.Gone && k.Gone <= at {
			return k
		}
	}
	return r.KeyOf(c)
}

// tenure finds clients that lost a lock or got an error, although no fault had struck them.
func (r *Record) tenure() (findings []Finding) {
	for i := range r.Calls {
		c := &r.Calls[i]
		at, what := c.Lost, "lost its lock"
		if c.Err != nil && c.Cancelled == 0 {
			at, what = c.Returned, fmt.Sprint("got an error: ", c.Err)
		}
		if at == 0 {
			continue
		}
		f := Finding{Promise: KeepsTenure, Cause: GivesUp, Evidence: fmt.Sprintf("with no fault on it, %s %s", c.Who, what), calls: []*Call{c}, from: at, to: at}
		// A session that has met a fault may end at any time after it, so the time without faults counts from its start.
		since := clock.Instant(0)
		if k := r.keyBehindLoss(c, at); k != nil {
			f.keys, since = []*KeyLife{k}, min(c.Asked, r.grantOf(k.Lease).Sent)
			switch end, request := r.endOf(k); {
			case end == stillThere || k.Gone > at.Add(watchLag):
			case end == deleted && (r.gaveUp(c, request) || request.Who == c.Who && (c.Err != nil || request.Sent > min(at, orNever(c.Releasing)))): // It was cleaning up.
			case end == taken:
				continue
			case end == overwritten:
				f, since = f.because(UnconditionalWrite, r.messageAt(k.GoneRevision)), c.Asked
			case end == deleted:
				f, since = f.because(r.causeOfDeletion(c, request), request), c.Asked
			default:
				f = f.because(NotRenewed)
			}
		}
		if settled := r.lastFault(c.Who, at); settled == 0 || settled < since {
			findings = append(findings, f)
		}
	}
	return findings
}

// restraint finds clients that try again too often during a fault.
func (r *Record) restraint() (findings []Finding) {
	for _, f := range r.Faults {
		if tries, last := r.retries(f); tries > MostRetries {
			findings = append(findings, Finding{
				Promise: Restraint, Evidence: fmt.Sprintf("%s tried again %d times in one second", f.Who, tries), from: f.From, to: f.retriedUntil(),
			}.because(HotRetry, last))
		}
	}
	return findings
}

// Retries returns the most tries of one client that failed within a second of any fault.
func (r *Record) Retries() (most int) {
	for _, f := range r.Faults {
		tries, _ := r.retries(f)
		most = max(most, tries)
	}
	return most
}

// retriedUntil includes the second that follows a short fault.
func (f Fault) retriedUntil() clock.Instant { return max(f.To, f.From.Add(time.Second)) }

// retries returns the most tries that failed within a second of a fault, and the last reply that refused one.
func (r *Record) retries(f Fault) (tries int, last *Message) {
	if f.Who == "" || f.To == 0 {
		return 0, nil
	}
	var failures []clock.Instant
	for i, m := range r.Messages {
		if m.Who == f.Who && f.From <= m.At && m.At <= f.retriedUntil() && (m.Err() != nil || m.Kind() == "renew-expired") {
			failures, last = append(failures, m.At), &r.Messages[i]
		}
	}
	// A refused connection may show as an error too, so the two are not added.
	return max(mostInASecond(failures), mostInASecond(f.Refused)), last
}

func mostInASecond(moments []clock.Instant) (most int) {
	for i, at := range moments {
		first, _ := slices.BinarySearch(moments, at.Add(-time.Second))
		most = max(most, i+1-first)
	}
	return most
}
