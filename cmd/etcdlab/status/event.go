package status

import (
	"fmt"
	"time"

	"github.com/etcdlab/etcdlab/internal/words"
)

// Event is one line of a watch.
type Event struct {
	// Time is when this host heard of it. etcd keeps no times.
	Time time.Time `json:"time"`
	// Event is "holder", which has a Change, or else "outage", "resumed", "gap" or "note", which have a Message.
	Event    string `json:"event"`
	Revision int64  `json:"revision,omitempty"`
	Message  string `json:"message,omitempty"`
	*Change
}

// Change is the state of a name whose holders have changed, or that is seen for the first time.
type Change struct {
	Name      string      `json:"name"`
	State     State       `json:"state"`
	Holders   []Contender `json:"holders"`
	Waiting   int         `json:"waiting"`
	Instances int         `json:"instances,omitempty"`
	BlockedBy string      `json:"blocked_by,omitempty"`
	// Vacant is for how many seconds nobody held the name before, if that is known.
	Vacant *float64 `json:"vacant_seconds,omitempty"`
	// Late says that the change happened some time before it was heard of.
	Late bool `json:"late,omitempty"`
}

// Text is the event as one line.
func (e Event) Text() string {
	line := e.Message
	if e.Change != nil {
		line = keyCell(e.Name) + "  " + e.describe()
	}
	return e.Time.UTC().Format("2006-01-02T15:04:05.000Z") + "  " + line + "\n"
}

func (c Change) describe() string {
	var who []string
	for _, holder := range c.Holders[:min(len(c.Holders), 3)] {
		who = append(who, holder.String())
	}
	if more := len(c.Holders) - len(who); more > 0 {
		who = append(who, fmt.Sprint(more, " more"))
	}
	parts := []string{string(c.State)}
	switch {
	case c.State == Held:
		parts[0] = "held by " + words.And(who)
	case len(who) > 0:
		parts[0] = "perhaps held by " + words.And(who)
	case c.State == Blocked:
		parts[0] = "blocked by " + quoted(c.BlockedBy)
	case c.State == Registered:
		parts[0] = words.Plural(c.Instances, "instance")
	case c.State == Unknown:
		parts[0] = "no known holder"
	}
	if c.Waiting > 0 {
		parts = append(parts, fmt.Sprint(c.Waiting, " waiting"))
	}
	if c.Vacant != nil {
		parts = append(parts, fmt.Sprintf("vacant for %.3fs", *c.Vacant))
	}
	if c.Late {
		parts = append(parts, "heard late")
	}
	return words.Join(", ", parts...)
}
