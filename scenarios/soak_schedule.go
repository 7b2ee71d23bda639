package scenarios

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"time"
)

// faultTarget is what a soak's fault strikes.
type faultTarget string

const (
	onHolder faultTarget = "holder"
	onWaiter faultTarget = "waiter"
	onLink   faultTarget = "link"
	onMember faultTarget = "member"
)

// faultAction is what it does there.
type faultAction string

const (
	doFreeze  faultAction = "freeze"
	doKill    faultAction = "kill"
	doRevoke  faultAction = "revoke"
	doStall   faultAction = "stall"
	doDelay   faultAction = "delay"
	doIsolate faultAction = "isolate"
)

type soakFault struct {
	target faultTarget
	action faultAction
}

var (
	clientFaults = []soakFault{
		{onHolder, doFreeze}, {onHolder, doKill}, {onHolder, doRevoke},
		{onWaiter, doFreeze}, {onWaiter, doKill}, {onWaiter, doRevoke},
		{onLink, doStall}, {onLink, doDelay},
	}
	memberFaults    = []soakFault{{onMember, doFreeze}, {onMember, doKill}}
	partitionFaults = []soakFault{{onMember, doIsolate}}
)

// scheduledFault is a fault with its time from the start of the soak.
type scheduledFault struct {
	soakFault
	at, lasts time.Duration
	// pick chooses among the workers or the members.
	pick int
}

type schedule []scheduledFault

// newSchedule follows from its arguments alone. Faults overlap; most are brief, and some last three TTLs.
// Only the first is not left to chance: it freezes the holder past its TTL with nothing else going
// on, so that a counter without fencing is sure to lose an update.
func newSchedule(random *rand.Rand, faults []soakFault, length, ttl time.Duration) schedule {
	opening := scheduledFault{soakFault: soakFault{onHolder, doFreeze}, lasts: openingPause(ttl)}
	s, meanGap := schedule{opening}, ttl/2
	for at := opening.lasts; at < length; at += time.Duration(random.ExpFloat64() * float64(meanGap)) {
		s = append(s, scheduledFault{
			soakFault: faults[random.IntN(len(faults))], at: at,
			lasts: time.Duration(random.Float64() * random.Float64() * float64(3*ttl)), pick: random.IntN(1 << 20),
		})
	}
	return s
}

func openingPause(ttl time.Duration) time.Duration { return ttl + 2*time.Second }

// digest lets a reader see that two runs had the same schedule.
func (s schedule) digest() string {
	sum := sha256.Sum256(fmt.Append(nil, []scheduledFault(s)))
	return fmt.Sprintf("%x", sum[:3])
}
