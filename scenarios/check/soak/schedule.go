package soak

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
)

// target is what a fault strikes.
type target string

const (
	onHolder target = "holder"
	onWaiter target = "waiter"
	onLink   target = "link"
	onMember target = "member"
)

// kind is a fault of the catalogue, and what it strikes.
type kind struct {
	target target
	name   fault.Name
}

// The soak takes the faults that leave etcd a quorum, and after which any sound client recovers.
// That rules out fault.Forget, since a client that sends no pings waits on a silent connection for good.
var (
	clientFaults = []kind{
		{onHolder, fault.Freeze.Name}, {onHolder, fault.Kill.Name}, {onHolder, fault.Revoke.Name},
		{onWaiter, fault.Freeze.Name}, {onWaiter, fault.Kill.Name}, {onWaiter, fault.Revoke.Name},
		{onLink, fault.Stall.Name}, {onLink, fault.Delay(0).Name}, {onLink, fault.Reset.Name}, {onLink, fault.Refuse.Name},
	}
	memberFaults = []fault.Fault[*lab.Member]{fault.FreezeMember, fault.KillMember, fault.Isolate, fault.StallDisk}
)

// scheduled is a fault with its time from the start of the soak.
type scheduled struct {
	kind
	at, lasts time.Duration
	// pick chooses among the workers or the members.
	pick int
	// opening marks the first fault. It lasts until another holder has written, and the others wait for it.
	opening bool
}

type schedule []scheduled

// newSchedule follows from its arguments alone. Faults overlap; most are brief, and some last three TTLs.
// Only the first is not left to chance: it freezes the holder past its TTL with nothing else going
// on, so that a counter without fencing is sure to lose an update.
func newSchedule(random *rand.Rand, faults []kind, length, ttl time.Duration, conditions lab.Conditions) schedule {
	s := schedule{{kind: kind{onHolder, fault.Freeze.Name}, lasts: openingPause(ttl, conditions), opening: true}}
	meanGap := ttl / 2
	for at := s[0].lasts; at < length; at += time.Duration(random.ExpFloat64() * float64(meanGap)) {
		s = append(s, scheduled{
			kind: faults[random.IntN(len(faults))], at: at,
			lasts: time.Duration(random.Float64() * random.Float64() * float64(3*ttl)), pick: random.IntN(1 << 20),
		})
	}
	return s
}

func openingPause(ttl time.Duration, conditions lab.Conditions) time.Duration {
	return ttl + 2*time.Second + 2*conditions.Commit()
}

// digest lets a reader see that two runs had the same schedule.
func (s schedule) digest() string {
	sum := sha256.Sum256(fmt.Append(nil, []scheduled(s)))
	return fmt.Sprintf("%x", sum[:3])
}
