package status

import (
	"cmp"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
)

// State sums up a name.
type State string

// The states.
const (
	Free       State = "free" // nothing is at or under the name
	Held       State = "held"
	Blocked    State = "blocked" // nobody holds it, and a key that is no contender keeps the waiters out
	Registered State = "registered"
	Unknown    State = "unknown"
)

// A place is a holder or a waiter.
type place struct {
	entry
	// blocker is the oldest key that it waits for and that is no contender. For a holder, that is only a suspicion.
	blocker *entry
}

func (p place) blocked() bool { return p.blocker != nil && p.surelyWaitsFor(*p.blocker) }

// A queue is all the keys of one name, sorted by what they do. Each list has the oldest first.
type queue struct {
	name              string
	holders, waiters  []place
	instances, others []entry
	// partial says that the name has, or may have, more keys than these.
	partial bool
}

// entriesOf returns the keys that are within a name, oldest first.
func entriesOf(name string, kvs []*mvccpb.KeyValue) (entries []entry) {
	for _, kv := range kvs {
		if within(name, kv.Key) {
			entries = append(entries, newEntry(name, kv))
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.CreateRevision, b.CreateRevision) })
	return entries
}

// arrange works out who holds a name, by the rule that each contender's own library follows.
func arrange(name string, entries []entry, partial bool) queue {
	q := queue{name: name, partial: partial}
	// For each role: whether it waits for any contender so far, and the first other key that it waits for.
	var behind [roles]bool
	var blocker [roles]*entry
	var own *entry
	last := len(entries) - 1
	for last >= 0 && !entries[last].role.queues() {
		last--
	}
	for i, e := range entries {
		// A leased key that a queue waits for is some library's contender, however it is spelt.
		if e.role == stray && e.rival && i < last {
			e.role = guessed
		}
		switch p := (place{e, blocker[e.role]}); {
		case e.role == single:
			own = &entries[i]
		case e.role == instance:
			q.instances = append(q.instances, e)
		case e.role == stray:
			q.others = append(q.others, e)
		case behind[e.role] || p.blocked():
			q.waiters = append(q.waiters, p)
		default:
			q.holders = append(q.holders, p)
		}
		for r := stockMutex; r < roles && len(e.Key) > len(name); r++ {
			switch {
			case !r.waitsFor(name, e):
			case e.role.queues():
				behind[r] = true
			case blocker[r] == nil:
				blocker[r] = &entries[i]
			}
		}
	}
	if own != nil {
		q.addSingle(*own)
	}
	return q
}

// addSingle places the key that is the name itself. No queue waits for it. Beside a queue it is
// data if it has no lease, or if it is on a contender's, as the second key of locks.NewCAS is.
func (q *queue) addSingle(own entry) {
	contenders := slices.Concat(q.holders, q.waiters)
	switch {
	case slices.ContainsFunc(contenders, func(p place) bool { return p.CreateRevision == own.CreateRevision }):
	case slices.ContainsFunc(contenders, func(p place) bool { return own.Lease == 0 || p.Lease == own.Lease }),
		own.Lease == 0 && len(q.instances) > 0:
		q.others = append(q.others, own)
	default:
		q.holders = append(q.holders, place{entry: own})
	}
}

// unsure reports whether a holder may really be waiting, or be data.
func (q queue) unsure(holder place) bool {
	if holder.role == single {
		return holder.Lease == 0
	}
	return holder.blocker != nil || q.partial
}

func (q queue) state() State {
	switch {
	case slices.ContainsFunc(q.holders, func(p place) bool { return !q.unsure(p) }):
		return Held
	case len(q.holders) > 0:
		return Unknown
	case len(q.waiters) > 0:
		return Blocked
	case len(q.instances) > 0:
		return Registered
	case len(q.others) > 0 || q.partial:
		return Unknown
	}
	return Free
}

// has reports whether any holder or waiter has one of the roles.
func (q queue) has(wanted ...role) bool {
	matches := func(p place) bool { return slices.Contains(wanted, p.role) }
	return slices.ContainsFunc(q.holders, matches) || slices.ContainsFunc(q.waiters, matches)
}

func (q queue) inUse() bool {
	return len(q.waiters)+len(q.instances) > 0 || slices.ContainsFunc(q.holders, func(p place) bool { return p.role != single || p.Lease != 0 })
}

// spellings returns the names that a user may mean. To etcd's recipes, "a" and "a/" are two locks.
func spellings(name string) []string {
	return slices.Compact([]string{name, bare(name), bare(name) + "/"})
}

func bare(name string) string { return strings.TrimRight(name, "/") }

// meant returns the queue of the first spelling that is in use, or else the one that has all the keys.
func meant(name string, queueOf func(spelling string) queue) queue {
	for _, spelling := range spellings(name) {
		if q := queueOf(spelling); q.inUse() {
			return q
		}
	}
	return queueOf(bare(name))
}
