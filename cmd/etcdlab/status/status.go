// Package status finds out who holds a lock, who waits for it and why, for "etcdlab status".
package status

import (
	"context"
	"fmt"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/retry"
	"github.com/etcdlab/etcdlab/internal/words"
)

const (
	// shownOthers is enough to see what kind of thing is under a name.
	shownOthers = 20
	// timedKeys is how many of a name's keys get the lifetime of their lease, which costs a request each.
	timedKeys = 500
)

// Lock is the state of one name.
type Lock struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Holders has more than one entry while readers share the lock, or if two kinds of lock ignore each other.
	Holders   []Contender `json:"holders"`
	Waiters   []Contender `json:"waiters"`
	Instances []Contender `json:"instances,omitempty"`
	// Others is the oldest of the remaining keys. Their values are left out, since nobody asked for them by name.
	Others []Record `json:"others,omitempty"`
	Findings
}

// Read returns the state of a name. With an error it still returns what is wrong with the cluster,
// and without a quorum also what one member last knew.
func Read(ctx context.Context, client *clientv3.Client, name string) (Lock, error) {
	cluster := checkCluster(ctx, client)
	l, err := (&reader{client: client}).lock(ctx, name)
	if err != nil && !refused(err) && !retry.Refused(err) && cluster().answers {
		if last, err := (&reader{client: client, local: true}).lock(ctx, name); err == nil {
			l, l.State = last, Unknown
			l.Notes = append(l.Notes, "No quorum confirms this. It is what one member last knew, and may be out of date.")
		}
	}
	l.Trouble = append(cluster().trouble, l.Trouble...)
	return l, err
}

func (r *reader) lock(ctx context.Context, name string) (Lock, error) {
	l := Lock{Name: name, State: Unknown, Holders: []Contender{}, Waiters: []Contender{}}
	found, err := r.readName(ctx, name, 0)
	if err == nil {
		err = r.addQueueByLeases(ctx, &found, name)
	}
	if err != nil {
		return l, err
	}
	q := meant(name, func(spelling string) queue { return arrange(spelling, entriesOf(spelling, found.kvs), found.partial) })
	l.State, l.Notes = found.limit(q.state()), append(found.notes, q.notes(name)...)
	for _, p := range q.holders {
		l.Holders = append(l.Holders, q.holder(p))
	}
	for _, p := range q.waiters {
		l.Waiters = append(l.Waiters, p.contender())
	}
	for _, e := range q.instances {
		l.Instances = append(l.Instances, place{entry: e}.contender())
	}
	for _, e := range q.others[:min(len(q.others), shownOthers)] {
		l.Others = append(l.Others, e.record())
	}
	if l.State == Free {
		if err := r.addNamesakes(ctx, &l); err != nil {
			return l, err
		}
	}

	var keys []*Record
	for _, contenders := range [][]Contender{l.Holders, l.Waiters, l.Instances} {
		for i := range contenders {
			keys = append(keys, &contenders[i].Record)
		}
	}
	keys = keys[:min(len(keys), timedKeys)]
	for i := range l.Others {
		keys = append(keys, &l.Others[i])
	}
	if err := r.addLifetimes(ctx, keys); err != nil {
		l.Notes = append(l.Notes, "Not every lease's TTL could be read: "+words.OneLine(err.Error())+".")
	}
	// Data may well be meant to expire.
	blocks := func(k *Record) bool {
		return slices.ContainsFunc(l.Waiters, func(c Contender) bool { return c.BlockedBy == k.Key })
	}
	contenders, others := keys[:len(keys)-len(l.Others)], keys[len(keys)-len(l.Others):]
	l.Trouble = append(q.trouble(), unrenewed(name, append(contenders, slices.DeleteFunc(others, func(k *Record) bool { return !blocks(k) })...))...)
	return l, ctx.Err()
}

// addNamesakes looks where some libraries keep a name, without telling their users.
func (r *reader) addNamesakes(ctx context.Context, l *Lock) error {
	for _, where := range []struct {
		library, name string
		keys          span
	}{
		{"Python's etcd3 and etcd3gw keep a lock", "/locks/" + l.Name, only("/locks/" + l.Name)},
		{"npm's etcd3 keeps an election", "election/" + l.Name, under("election/" + l.Name + "/")},
	} {
		found, err := r.get(ctx, where.keys.from, where.keys.option(), clientv3.WithLimit(1))
		if err != nil && !denied(err) {
			l.State = Unknown
			return err
		}
		if err == nil && len(found.Kvs) > 0 {
			l.State = Unknown
			l.Notes = append(l.Notes, fmt.Sprintf("%s of this name at %s, which is in use. Ask for that name.", where.library, quoted(where.name)))
		}
	}
	return nil
}

// notes says where the queue is not plainly what was asked for.
func (q queue) notes(asked string) (notes []string) {
	if q.name != asked && q.inUse() {
		notes = append(notes, fmt.Sprintf("%s is not in use, so this shows %s.", quoted(asked), quoted(q.name)))
	}
	if q.has(guessed) && len(q.waiters) > 0 {
		notes = append(notes, "Some keys are not named after their leases. They are shown as a queue by age, but may be locks of their own.")
	}
	if more := len(q.others) - shownOthers; more > 0 {
		notes = append(notes, fmt.Sprintf("This leaves out %s.", words.Plural(more, "other key")))
	}
	return notes
}
