package status

import (
	"fmt"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/words"
)

// Findings is what a report says besides its rows.
type Findings struct {
	Trouble []Trouble `json:"trouble,omitempty"`
	// Notes say what could not be seen, or is a guess.
	Notes []string `json:"notes,omitempty"`
}

// Trouble is something that an operator should look at.
type Trouble struct {
	Kind    string `json:"kind"`
	Name    string `json:"name,omitempty"`
	Message string `json:"message"`
	// Command would free the lock, at the price of Risk. It is ready for a shell, but for credentials.
	Command string `json:"command,omitempty"`
	Risk    string `json:"risk,omitempty"`
	remedy  []string
}

// AddCommands spells out the etcdctl command of each trouble that has one, for the cluster at these endpoints.
func (f Findings) AddCommands(endpoints []string) {
	for i, t := range f.Trouble {
		if command, ok := shellCommand(append([]string{"etcdctl", "--endpoints=" + strings.Join(endpoints, ",")}, t.remedy...)); ok && t.remedy != nil {
			f.Trouble[i].Command = command
		} else {
			f.Trouble[i].Risk = ""
		}
	}
}

const overlapRisk = "an owner that is still at work will overlap with the next holder."

// trouble returns what the keys alone show to be wrong.
func (q queue) trouble() (found []Trouble) {
	for _, p := range q.holders {
		if p.Lease == 0 {
			found = append(found, Trouble{
				Kind: "no-lease", Name: q.name, Message: fmt.Sprintf("%s has no lease. If it is a lock, it never expires.", quoted(string(p.Key))),
				remedy: []string{"del", "--", string(p.Key)}, Risk: "If the key is data, that is lost. If it is a lock, " + overlapRisk,
			})
		}
	}
	if len(q.holders) > 1 && slices.ContainsFunc(q.holders, func(p place) bool { return p.role == single }) {
		found = append(found, Trouble{Kind: "two-locks", Name: q.name,
			Message: fmt.Sprintf("%s is both a leased key and a queue. Such locks do not exclude each other.", quoted(q.name))})
	}
	type obstacle struct {
		key  *entry
		sure bool
	}
	told := map[obstacle]bool{}
	for _, p := range slices.Concat(q.holders, q.waiters) {
		if o := (obstacle{p.blocker, p.blocked()}); o.key != nil && !told[o] {
			told[o] = true
			found = append(found, q.blockage(p))
		}
	}
	return found
}

// blockage describes the key that is in a contender's way.
func (q queue) blockage(p place) Trouble {
	b := *p.blocker
	t, what := Trouble{Kind: "blocked", Name: q.name}, "a key on lease "+LeaseText(clientv3.LeaseID(b.Lease))
	if nested, role := queueOf(b.Key, b.Lease); role.queues() && b.role != instance {
		what = "a key of the nested name " + quoted(nested)
	} else if b.Lease == 0 {
		what = "a plain key that never expires"
		t.remedy, t.Risk = []string{"del", "--", string(b.Key)}, "The key's value is lost, so copy it first. Any other old key under the name blocks it next."
	}
	t.Message = fmt.Sprintf("Lease %s waits for %s behind %s, %s.", p.record().leaseCell(), quoted(q.name), quoted(string(b.Key)), what)
	if !p.blocked() {
		// Nobody should delete data on a suspicion.
		t.Kind, t.remedy, t.Risk = "maybe-blocked", nil, ""
		t.Message = fmt.Sprintf("Lease %s may be waiting for %s behind %s, %s. etcd's recipes wait for such a key, and etcdlab's do not.",
			p.record().leaseCell(), quoted(q.name), quoted(string(b.Key)), what)
	}
	return t
}

// unrenewed returns a trouble for each of the keys whose lease is overdue.
func unrenewed(name string, keys []*Record) (found []Trouble) {
	for _, k := range keys {
		if seconds, overdue := k.overdue(); overdue {
			found = append(found, Trouble{
				Kind: "not-renewed", Name: name,
				Message: fmt.Sprintf("Nobody has renewed the lease of %s for %s. It expires in %s.",
					quoted(k.Key), words.Plural(int(seconds), "second"), words.Plural(int(*k.Left), "second")),
				remedy: []string{"lease", "revoke", "--", k.Lease},
				Risk:   "Its owner may only be slow to renew, or mean the key to expire. This deletes every key on the lease, and " + overlapRisk,
			})
		}
	}
	return found
}
