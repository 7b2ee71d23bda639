package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
)

// A tracker keeps the keys of one name up to date, and notices when its holders change.
type tracker struct {
	name string
	// entries has the keys of each spelling that is followed, oldest first.
	entries            map[string][]entry
	partial, ownHidden bool
	// unread says that it began with the name's own key, and that older keys under the name have not been read.
	unread bool

	// shown identifies the holders that were last reported. It is empty before the first report.
	shown string
	// vacant says that there were none, and vacantSince since when, if that is known.
	vacant      bool
	vacantSince time.Time
}

// reset replaces the keys with those that were read, and forgets since when the name has been vacant.
func (t *tracker) reset(found nameKeys, spellings ...string) {
	t.entries, t.partial, t.ownHidden, t.vacantSince = map[string][]entry{}, found.partial, found.ownHidden, time.Time{}
	for _, spelling := range spellings {
		t.entries[spelling] = entriesOf(spelling, found.kvs)
	}
}

// apply takes in a key's change. A deleted key has no version.
func (t *tracker) apply(kv *mvccpb.KeyValue) {
	for name, entries := range t.entries {
		if !within(name, kv.Key) {
			continue
		}
		at := slices.IndexFunc(entries, func(e entry) bool { return string(e.Key) == string(kv.Key) })
		switch e := newEntry(name, kv); {
		case kv.Version == 0 && at >= 0:
			t.entries[name] = slices.Delete(entries, at, at+1)
		case kv.Version == 0:
		case at >= 0:
			entries[at] = e
		case e.role == stray && len(entries) >= mostKeys || kv.Version > 1:
			t.partial = true // Only a new key belongs at the end.
		default:
			t.entries[name] = append(entries, e)
		}
	}
}

func (t *tracker) queue() queue {
	of := func(spelling string) queue { return arrange(spelling, t.entries[spelling], t.partial) }
	if len(t.entries) == 1 {
		return of(t.name)
	}
	return meant(t.name, of)
}

// change returns an event if the holders are not those that were last reported. If it is late, the time of the change is not known.
func (t *tracker) change(now time.Time, late bool) (_ Event, changed bool) {
	q := t.queue()
	state := nameKeys{ownHidden: t.ownHidden}.limit(q.state())
	var identity strings.Builder
	fmt.Fprint(&identity, state, len(q.instances))
	for _, p := range q.holders {
		if fmt.Fprintf(&identity, " %q %d %d", p.Key, p.CreateRevision, p.Lease); p.Lease == 0 {
			identity.Write(p.Value) // Without a lease, only the value tells one holder from the next.
		}
	}
	if identity.String() == t.shown {
		return Event{}, false
	}
	c := &Change{Name: t.name, State: state, Holders: []Contender{}, Waiting: len(q.waiters), Instances: len(q.instances), Late: late}
	for _, p := range q.holders {
		c.Holders = append(c.Holders, q.holder(p))
	}
	if len(q.holders) == 0 && len(q.waiters) > 0 && q.waiters[0].blocker != nil {
		c.BlockedBy = string(q.waiters[0].blocker.Key)
	}
	switch vacant := len(q.holders) == 0; {
	case late || t.shown == "":
		t.vacantSince = time.Time{}
	case vacant && !t.vacant:
		t.vacantSince = now
	case !vacant && !t.vacant:
		c.Vacant = new(0.0)
	case !vacant && !t.vacantSince.IsZero():
		c.Vacant = new(now.Sub(t.vacantSince).Round(time.Millisecond).Seconds())
	}
	t.shown, t.vacant = identity.String(), len(q.holders) == 0
	return Event{Time: now, Event: "holder", Change: c}, true
}
