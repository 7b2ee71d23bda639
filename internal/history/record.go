package history

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
)

// Record is all that was seen of the clients of a lock during one trial. An instant is 0 for
// something that did not happen.
type Record struct {
	Calls    []Call
	Messages []Message
	Keys     []KeyLife
	Faults   []Fault
	End      clock.Instant

	// TTL is what the clients were told to ask for.
	TTL time.Duration
	// Recovery is how long a client may wait for a free lock once all faults have healed.
	Recovery time.Duration
	// Tokens and TellsLoss say whether the lock gives fencing tokens, and whether it reports a loss.
	Tokens, TellsLoss bool
	// Polled says that the clients were asked only now and then whether they hold, and campaign again by themselves.
	Polled bool
	// Prefix begins the name of every lock. Stories leave it out.
	Prefix string
}

// Call is one acquisition, from asking until the release.
type Call struct {
	Who, Name                  string
	Asked, Cancelled, Returned clock.Instant
	Err                        error
	Token                      int64
	Shared                     bool
	// Starting is how long after Asked the client was still starting up, and could not have taken the lock.
	Starting time.Duration
	// HeldUntil is the last moment at which the client surely held by its own word. Lost is when it
	// said that it no longer did.
	HeldUntil, Lost     clock.Instant
	Releasing, Released clock.Instant
	ReleaseErr          error
	// These are the highest revisions that anybody had seen when the call began, and when it returned.
	AskedAtRevision, ReturnedAtRevision int64
}

// Entered reports whether the call got the lock.
func (c *Call) Entered() bool { return c.Returned != 0 && c.Err == nil }

// left is when the client stopped asking for the lock or holding it.
func (c *Call) left() clock.Instant {
	if c.Err != nil {
		return c.Returned
	}
	return min(orNever(c.Lost), orNever(c.Releasing))
}

const never = clock.Instant(math.MaxInt64 / 2)

func orNever(at clock.Instant) clock.Instant { return cmp.Or(at, never) }

// Message is a request that a client sent, or a reply that it got.
type Message struct {
	Who string
	At  clock.Instant
	wire.Message
}

// KeyLife is one key of one client, from its put until it was deleted or another client wrote over it.
// Its instants are those at which a watch of ours was told, so they are a little late.
type KeyLife struct {
	Key, Owner             string
	Lease                  int64
	Put, Gone              clock.Instant
	Revision, GoneRevision int64
	Overwritten            bool
}

func (k *KeyLife) livesAt(at clock.Instant) bool { return k.Put <= at && at < orNever(k.Gone) }

// Fault is something that was done to a client, or to all of them if Who is empty.
type Fault struct {
	Who    string
	Effect Effect
	// What follows the client's name in a story, as in "is frozen".
	What string
	// To is 0 while the fault lasts.
	From, To clock.Instant
	// Aftermath is how long after its end etcd may still fail requests because of it.
	Aftermath time.Duration
	// Refused has the moments at which it turned a connection or a request away.
	Refused []clock.Instant
}

// Effect is what the judge needs to know of a fault.
type Effect int

// The effects.
const (
	// Disrupts is a fault of the network or of etcd.
	Disrupts Effect = iota
	Freezes
	Kills
	// Takes revokes the client's lease or deletes its key.
	Takes
)

func (f Fault) strikes(who string) bool { return f.Who == who || f.Who == "" }

// settled is when the fault can do no more.
func (f Fault) settled() clock.Instant { return orNever(f.To).Add(f.Aftermath) }

// lastFault returns when the last fault settled that struck a client before a moment, or 0.
func (r *Record) lastFault(who string, before clock.Instant) (settled clock.Instant) {
	for _, f := range r.Faults {
		if f.strikes(who) && f.From <= before {
			settled = max(settled, f.settled())
		}
	}
	return settled
}

// killed returns when a client was killed, or never.
func (r *Record) killed(who string) clock.Instant {
	if i := slices.IndexFunc(r.Faults, func(f Fault) bool { return f.Who == who && f.Effect == Kills }); i >= 0 {
		return r.Faults[i].From
	}
	return never
}

// KeysOf returns the keys on which a call that entered may rest: those that its client had under
// that name. Keys without a lease count only if there are no others, since a lock may keep a counter.
func (r *Record) KeysOf(c *Call) []*KeyLife {
	var leased, plain []*KeyLife
	for i := range r.Keys {
		k := &r.Keys[i]
		switch {
		case k.Owner != c.Who || k.Revision > c.ReturnedAtRevision || k.Gone != 0 && k.GoneRevision <= c.AskedAtRevision:
		case !r.isFor(k, c.Name):
		case k.Lease != 0:
			leased = append(leased, k)
		default:
			plain = append(plain, k)
		}
	}
	if leased == nil {
		return plain
	}
	return leased
}

// isFor reports whether a key may belong to a lock. One whose name was hashed may belong to any.
func (r *Record) isFor(k *KeyLife, name string) bool {
	return strings.Contains(k.Key, name) || !strings.Contains(k.Key, r.Prefix)
}

// IsData reports whether a key is no part of a service's election, since it has no lease while others have.
func (r *Record) IsData(k *KeyLife) bool {
	return r.Polled && k.Lease == 0 && slices.ContainsFunc(r.Keys, func(other KeyLife) bool { return other.Lease != 0 })
}

// KeyOf returns the one of a call's keys that lasted longest, or nil.
func (r *Record) KeyOf(c *Call) *KeyLife {
	keys := r.KeysOf(c)
	if keys == nil {
		return nil
	}
	return slices.MaxFunc(keys, func(a, b *KeyLife) int {
		return cmp.Or(cmp.Compare(orNever(a.Gone), orNever(b.Gone)), cmp.Compare(a.Revision, b.Revision))
	})
}

// RealTTL is the longest TTL of a lease that carried a key, or the given one if none was seen to.
func (r *Record) RealTTL() time.Duration {
	carried := map[int64]bool{}
	for _, k := range r.Keys {
		carried[k.Lease] = true
	}
	var longest time.Duration
	for _, m := range r.Messages {
		if lease, granted := m.Granted(); granted && carried[int64(lease)] {
			longest = max(longest, m.GrantedTTL())
		}
	}
	return cmp.Or(longest, r.TTL)
}

// grantOf returns the reply that granted a lease, or the zero Message if that was not seen.
func (r *Record) grantOf(lease int64) Message {
	for _, m := range r.Messages {
		if id, granted := m.Granted(); granted && int64(id) == lease {
			return m
		}
	}
	return Message{}
}

// ttlOf returns the TTL with which a lease was granted. The clients of a trap do not all have the same.
func (r *Record) ttlOf(lease int64) time.Duration {
	if grant := r.grantOf(lease); grant.Body != nil {
		return grant.GrantedTTL()
	}
	return r.RealTTL()
}

// Renewed returns when the last request was sent for which etcd granted or renewed a lease before a moment, or 0.
func (r *Record) Renewed(lease int64, before clock.Instant) clock.Instant {
	for _, m := range slices.Backward(r.Messages) {
		renewal, _ := m.Renewed()
		if granted, _ := m.Granted(); m.At <= before && lease != 0 && (int64(renewal.Lease) == lease || int64(granted) == lease) {
			return m.Sent
		}
	}
	return 0
}

// lastMessage returns the last message of a client within a time that meets a condition, or nil.
func (r *Record) lastMessage(who string, from, to clock.Instant, meets func(wire.Message) bool) *Message {
	for i := len(r.Messages) - 1; i >= 0; i-- {
		if m := &r.Messages[i]; m.Who == who && from <= m.At && m.At <= to && meets(m.Message) {
			return m
		}
	}
	return nil
}

// ending says why a key went.
type ending int

const (
	stillThere ending = iota
	// taken means that no client is to blame: the lab took the key or its lease, or etcd ended the lease early.
	taken
	overwritten
	deleted
	expired
)

// watchLag is how much later than a client our own watch may hear of a change.
const watchLag = 250 * time.Millisecond

// endOf says why a key went, and returns the request that deleted it if one did.
func (r *Record) endOf(k *KeyLife) (ending, *Message) {
	switch {
	case k.Gone == 0:
		return stillThere, nil
	case k.Overwritten:
		return overwritten, nil
	}
	request, answered := r.deletion(k)
	renewed := r.Renewed(k.Lease, k.Gone)
	struck := slices.ContainsFunc(r.Faults, func(f Fault) bool {
		return f.Effect == Takes && f.Who == k.Owner && f.From <= k.Gone && k.Gone <= f.settled().Add(watchLag)
	})
	switch {
	// The reply to a revocation does not say whether the lease still had the key, and a client may revoke it because it has not.
	case answered && (!struck || request.Kind() != "revoke-ok"):
		return deleted, request
	case struck:
		return taken, nil
	case k.Lease != 0 && !EndedEarly(renewed, k.Gone, r.ttlOf(k.Lease)):
		return expired, nil
	case request != nil:
		return deleted, request
	default:
		return taken, nil
	}
}

// deletion returns the request that deleted a key, as its reply shows. Without one, it returns the
// last request that may have done so and got no reply.
func (r *Record) deletion(k *KeyLife) (request *Message, answered bool) {
	replied := map[clock.Instant]bool{} // by when the request was sent
	for i := len(r.Messages) - 1; i >= 0; i-- {
		m := &r.Messages[i]
		if m.Revision() != 0 {
			replied[m.Sent] = true
		}
		if m.Revision() == k.GoneRevision && m.Sent < k.Gone && (wire.Message{Body: m.Request}).MayDelete(k.Key, k.Lease) && !m.DeletedNothing() {
			return m, true
		}
		if request == nil && m.Sent < k.Gone && !replied[m.Sent] && m.MayDelete(k.Key, k.Lease) {
			request = m
		}
	}
	return request, false
}

// ackSlack allows for an acknowledgement that came from a leader about to step down.
const ackSlack = 500 * time.Millisecond

// EndedEarly reports whether a lease ended well before the time that etcd had promised at a renewal.
func EndedEarly(renewed, ended clock.Instant, ttl time.Duration) bool {
	return renewed != 0 && ended != 0 && renewed.Add(ttl).Sub(ended) > ackSlack
}

// Settled returns when the last fault could do no more. That is far in the future while one is on.
func (r *Record) Settled() (at clock.Instant) {
	for _, f := range r.Faults {
		at = max(at, f.settled())
	}
	return at
}

// RenewedSince reports whether etcd has acknowledged a renewal of a lease that was sent after a moment.
func (r *Record) RenewedSince(lease int64, since clock.Instant) bool {
	for _, m := range slices.Backward(r.Messages) {
		if renewal, ok := m.Renewed(); m.At < since || ok && int64(renewal.Lease) == lease {
			return m.Sent >= since
		}
	}
	return false
}

// Holding returns the calls that hold now, as far as they have said.
func (r *Record) Holding() (holding []*Call) {
	for i := range r.Calls {
		if c := &r.Calls[i]; c.Entered() && c.left() == never {
			holding = append(holding, c)
		}
	}
	return holding
}
