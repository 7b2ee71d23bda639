package history

import (
	"time"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// Holder is what became of a holder that was healthy while etcd was not. An instant is 0 for
// something that never happened.
type Holder struct {
	TTL time.Duration
	// Told is when it heard that it might have lost its lock.
	Told clock.Instant
	// Deleted is when its key was seen to go, and Renewed when the last acknowledged renewal before that was sent.
	Deleted, Renewed clock.Instant
	RivalEntered     clock.Instant
	// Overlapped says that it had not been told of a loss when its rival entered.
	Overlapped bool
}

// Lost reports whether the fault cost the holder its lock in any way.
func (h Holder) Lost() bool { return h.Told != 0 || h.Deleted != 0 || h.RivalEntered != 0 }

// Left is how much of its acknowledged TTL the lease still had when its key was deleted.
func (h Holder) Left() time.Duration { return h.Renewed.Add(h.TTL).Sub(h.Deleted) }

// Revoked reports whether etcd ended the lease well before the time that it had promised.
func (h Holder) Revoked() bool { return EndedEarly(h.Renewed, h.Deleted, h.TTL) }

// Holders each have a lock of their own.
type Holders []Holder

// Count counts the holders that meet a condition.
func (holders Holders) Count(meets func(Holder) bool) (n int) {
	for _, h := range holders {
		if meets(h) {
			n++
		}
	}
	return n
}

// LeasesKept judges whether etcd let every lease live for as long as it had acknowledged.
func (holders Holders) LeasesKept() Judgement {
	var most time.Duration
	for _, h := range holders {
		if h.Revoked() {
			most = max(most, h.Left())
		}
	}
	if most > 0 {
		return Violated("etcd revoked %d live leases, with up to %v of acknowledged TTL left", holders.Count(Holder.Revoked), most.Round(10*time.Millisecond))
	}
	return Held("none of %d leases ended before its time", len(holders))
}

// MutualExclusion judges whether every holder was told before its rival entered. allRevoked says
// that each one that was not had its lease revoked, which no client can foresee.
func (holders Holders) MutualExclusion() (_ Judgement, allRevoked bool) {
	overlaps := holders.Count(func(h Holder) bool { return h.Overlapped })
	switch unexplained := holders.Count(func(h Holder) bool { return h.Overlapped && !h.Revoked() }); {
	case unexplained > 0:
		return Violated("%d rivals entered before the holder was told", unexplained), false
	case overlaps > 0:
		return Violated("%d rivals entered before the holder was told, since etcd had revoked its live lease", overlaps), true
	default:
		return Held("no rival entered beside any of %d holders", len(holders)), false
	}
}
