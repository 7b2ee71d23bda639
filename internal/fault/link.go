package fault

import (
	"context"
	"fmt"
	"time"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
)

// Stall holds up all of the link's traffic, and delivers it on healing.
var Stall = onLink("stall", "cut off", (*lab.Link).Stall, (*lab.Link).Resume)

// Reset breaks the link's open connections. New ones work, so healing only checks that there were any.
var Reset = onLink("reset", "has its connections reset", (*lab.Link).Reset, func(*lab.Link) {})

// Forget silences the link's open connections for good, and tells neither end. New ones work.
var Forget = onLink("forget", "has its connections forgotten", (*lab.Link).Forget, func(*lab.Link) {})

// Refuse breaks the link's connections and turns new ones away, as a dead server does.
var Refuse = onLink("refuse", "refused", (*lab.Link).Refuse, (*lab.Link).Resume)

// Delay returns a fault that makes the link's bytes take d longer in each direction.
func Delay(d time.Duration) Fault[*lab.Link] {
	return onLink("delay", "delayed", func(l *lab.Link) { l.Delay(d) }, func(l *lab.Link) { l.Delay(0) })
}

// onLink returns a fault that has landed if it touched some traffic or a connection while it lasted.
func onLink(name Name, verb string, strike, repair func(*lab.Link)) Fault[*lab.Link] {
	return Fault[*lab.Link]{Name: name, Verb: verb, inject: func(_ context.Context, link *lab.Link) (Incident, error) {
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
