package history

import (
	"cmp"
	"slices"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// Tenure is a time during which a client held a lock, or led, by its own account. From is read after
// it acquired, and To before it was stopped, so an overlap between two tenures is real.
type Tenure struct {
	Who      string
	From, To clock.Instant
	// Joined is the revision at which it joined the queue.
	Joined int64
}

// ByStart orders tenures by when they began.
func ByStart(a, b Tenure) int { return cmp.Compare(a.From, b.From) }

// OneAtATime judges whether any two tenures overlap.
func OneAtATime(tenures []Tenure) Judgement {
	if len(tenures) < 2 {
		return Unknown("nobody took over")
	}
	tenures = slices.SortedFunc(slices.Values(tenures), ByStart)
	var entries []*Call
	for _, t := range tenures {
		entries = append(entries, &Call{Who: t.Who, Returned: t.From, HeldUntil: t.To})
	}
	for holder, intruder := range overlaps(entries) {
		return Violated("%s entered %v before %s had stopped", intruder.Who, holder.HeldUntil.Sub(intruder.Returned), holder.Who)
	}
	return Held("%s entered only after %s had stopped", tenures[1].Who, tenures[0].Who)
}

// FirstInQueue judges whether the successor had joined the queue before all the others who waited.
// joins has the revision at which each of them joined, its own included.
func FirstInQueue(successor Tenure, joins []int64) Judgement {
	if len(joins) == 0 || slices.Contains(joins, 0) {
		return Unknown("a candidate was not seen joining the queue")
	}
	if first := slices.Min(joins); successor.Joined != first {
		return Violated("%s, who joined at revision %d, passed one who joined at %d", successor.Who, successor.Joined, first)
	}
	return Held("%s had waited longest", successor.Who)
}
