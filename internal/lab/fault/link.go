package fault

import (
	"context"
	"fmt"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab/link"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// Stall holds up all of the link's traffic, and delivers it on healing.
var Stall = onLink("stall", "cut off", (*link.Link).Stall, (*link.Link).Resume)

// Reset breaks the link's open connections. New ones work, so healing only checks that there were any.
var Reset = onLink("reset", "has its connections reset", (*link.Link).Reset, func(*link.Link) {})

// Forget silences the link's open connections for good, and tells neither end. New ones work.
var Forget = onLink("forget", "has its connections forgotten", (*link.Link).Forget, func(*link.Link) {})

// Refuse breaks the link's connections and turns new ones away, as a dead server does.
var Refuse = onLink("refuse", "refused", (*link.Link).Refuse, (*link.Link).Resume)

// Delay returns a fault that makes the link's bytes take d longer in each direction.
func Delay(d time.Duration) Fault[*link.Link] {
	return onLink("delay", "delayed", func(l *link.Link) { l.Delay(d) }, func(l *link.Link) { l.Delay(0) })
}

// onLink returns a fault that has landed if it touched some traffic or a connection while it lasted.
func onLink(name Name, verb string, strike, repair func(*link.Link)) Fault[*link.Link] {
	return Fault[*link.Link]{Name: name, Verb: verb, inject: func(_ context.Context, link *link.Link) (Incident, error) {
		at := clock.Now()
		strike(link)
		return Incident{Struck: at, heal: func(context.Context) (clock.Instant, error) {
			at, landed := clock.Now(), link.Held()
			repair(link)
			if !landed {
				return at, fmt.Errorf("%w: no traffic met the %s", ErrMissed, name)
			}
			return at, nil
		}}, nil
	}}
}
