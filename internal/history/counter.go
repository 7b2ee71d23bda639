package history

import (
	"fmt"
	"strings"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// Access is a read or a write of a counter. A lock's holder reads it, adds one and writes it back.
type Access struct {
	Who     string
	Token   int64
	At      clock.Instant
	Write   bool
	Value   int64
	Refused bool
}

// Accesses is a counter's record, in the order in which it served them. The counter began at 0.
type Accesses []Access

func (a Accesses) totals() (accepted, final int64) {
	for _, access := range a {
		if access.Write && !access.Refused {
			accepted, final = accepted+1, access.Value
		}
	}
	return accepted, final
}

// LostUpdates counts the increments that were accepted and are missing from the final value.
func (a Accesses) LostUpdates() int64 {
	accepted, final := a.totals()
	return accepted - final
}

// NoLostUpdate judges whether the counter ended at the number of accepted increments.
func (a Accesses) NoLostUpdate() Judgement {
	switch accepted, final := a.totals(); {
	case accepted != final:
		return Violated("%d increments were accepted, but the counter is %d", accepted, final)
	case accepted < 2:
		return Unknown("fewer than two increments were accepted")
	default:
		return Held("%d increments were accepted, and the counter is %d", accepted, final)
	}
}

// Summary lists the writes in one line: "A(7) writes → B(9) writes → A(7) refused". A read is
// listed only where somebody else's write comes straight after it.
func (a Accesses) Summary() string {
	var steps []string
	for i, access := range a {
		if access.Write || i+1 < len(a) && a[i+1].Write && a[i+1].Who != access.Who {
			steps = append(steps, fmt.Sprintf("%s(%d) %s", access.Who, access.Token, access.Verb()))
		}
	}
	return strings.Join(steps, " → ")
}

// Verb says what became of the access.
func (a Access) Verb() string {
	switch {
	case a.Refused:
		return "refused"
	case a.Write:
		return "writes"
	default:
		return "reads"
	}
}
