package history

import (
	"time"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// Fate is what became of a holder that was healthy while etcd was not. An instant is 0 for
// something that never happened.
type Fate struct {
	TTL time.Duration
	// Told is when it heard that it might have lost its lock.
	Told clock.Instant
	// Deleted is when its key was seen to go, and Renewed when the last acknowledged renewal before that was sent.
	Deleted, Renewed clock.Instant
	RivalEntered     clock.Instant
	// Overlapped says that it still believed that it held after its rival had entered.
	Overlapped bool
}

// Lost reports whether the fault cost the holder its lock in any way.
func (f Fate) Lost() bool { return f.Told != 0 || f.Deleted != 0 || f.RivalEntered != 0 }

// ackSlack allows for an acknowledgement that came from a leader about to step down.
const ackSlack = 500 * time.Millisecond

// Left is how much acknowledged TTL the lease had when its key went.
func (f Fate) Left() time.Duration { return f.Renewed.Add(f.TTL).Sub(f.Deleted) }

// Revoked reports whether etcd ended the lease well before the time that it had promised.
func (f Fate) Revoked() bool { return f.Deleted != 0 && f.Renewed != 0 && f.Left() > ackSlack }

// Fates are those of several holders, each of a lock of its own.
type Fates []Fate

// Count counts the fates that are so.
func (fates Fates) Count(so func(Fate) bool) (n int) {
	for _, f := range fates {
		if so(f) {
			n++
		}
	}
	return n
}

// LeasesKept judges whether etcd let every lease live for as long as it had acknowledged.
func (fates Fates) LeasesKept() Judgement {
	var most time.Duration
	for _, f := range fates {
		if f.Revoked() {
			most = max(most, f.Left())
		}
	}
	if most > 0 {
		return Violated("etcd revoked %d live leases, with up to %v of acknowledged TTL left", fates.Count(Fate.Revoked), most.Round(10*time.Millisecond))
	}
	return Held("none of %d leases ended before its time", len(fates))
}

// MutualExclusion judges whether every holder was told before its rival entered. etcdsDoing says
// that each one that was not had its lease revoked, which no client can foresee.
func (fates Fates) MutualExclusion() (_ Judgement, etcdsDoing bool) {
	overlaps := fates.Count(func(f Fate) bool { return f.Overlapped })
	switch unexplained := fates.Count(func(f Fate) bool { return f.Overlapped && !f.Revoked() }); {
	case unexplained > 0:
		return Violated("%d rivals entered before the holder was told", unexplained), false
	case overlaps > 0:
		return Violated("%d rivals entered before the holder was told, since etcd had revoked its live lease", overlaps), true
	default:
		return Held("no rival entered beside any of %d holders", len(fates)), false
	}
}
