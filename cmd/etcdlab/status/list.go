package status

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// previewed queues are shown while a long listing is still being read.
	previewed = 5
	// A waiter's lease matters only near the front of its queue.
	listedWaiters = 10
)

// Listing is what is held under a prefix, with the longest queues first. It has no values, which may be secrets.
type Listing struct {
	Locks []Summary `json:"locks"`
	Findings
}

// List finds the locks, elections and registrations under a prefix, which may be empty. If that
// takes a while, it first calls preview with the longest queues of a sample. preview may be nil.
// With an error it still returns what is wrong with the cluster.
func List(ctx context.Context, client *clientv3.Client, prefix string, preview func(Listing)) (Listing, error) {
	cluster := checkCluster(ctx, client)
	l, err := (&reader{client: client}).list(ctx, prefix, preview)
	l.Trouble = append(cluster().trouble, l.Trouble...)
	return l, err
}

func (r *reader) list(ctx context.Context, prefix string, preview func(Listing)) (Listing, error) {
	// Any member lists its own leases, even one that is cut off and has missed the latest.
	if _, err := r.get(ctx, noEnd, clientv3.WithCountOnly()); err != nil && !denied(err) {
		return Listing{}, err
	}
	s, err := r.find(ctx, prefix, func(s *survey) error {
		if preview == nil {
			return nil
		}
		queues, err := r.readQueues(ctx, s, s.longestQueues(burst))
		if err != nil {
			return err
		}
		slices.SortFunc(queues, longestFirst)
		l, err := r.summarize(ctx, queues[:min(len(queues), previewed)], newSurvey(prefix))
		preview(l)
		return err
	})
	if err != nil {
		return Listing{}, err
	}
	services, err := r.services(ctx, s)
	if err != nil {
		return Listing{}, err
	}
	if len(s.queues) > mostKeys {
		s.notes = append(s.notes, fmt.Sprintf("Of %d queues, this shows the longest %d. Narrow it with --prefix.", len(s.queues), mostKeys))
	}
	queues, err := r.readQueues(ctx, s, append(s.longestQueues(mostKeys), services...))
	if err != nil {
		return Listing{}, err
	}
	return r.summarize(ctx, queues, s)
}

// services returns the names of registrations whose keys are not named after their leases.
// Only a value shows that, so it reads one of the keys that have the same parent.
func (r *reader) services(ctx context.Context, s *survey) ([]string, error) {
	probes := map[string]string{}
	for key := range s.singles {
		if parent, _, nested := splitLast(key); nested && s.queues[parent] == nil && s.queues[key] == nil {
			probes[parent] = max(probes[parent], key)
		}
	}
	var probed snapshot
	keys := slices.Sorted(maps.Values(probes))
	err := r.addKeys(ctx, &probed, keys[:min(len(keys), mostKeys)]...)
	var names []string
	for _, kv := range probed.kvs {
		if parent, _, _ := splitLast(string(kv.Key)); isInstance(kv) {
			names = append(names, parent)
		}
	}
	return names, unlessDenied(err)
}

// readQueues reads each name afresh, since only its keys' revisions show their order.
func (r *reader) readQueues(ctx context.Context, s *survey, names []string) (queues []queue, _ error) {
	var mu sync.Mutex
	err := each(ctx, names, func(name string) error {
		found, err := r.readSpan(ctx, under(name+"/"), 0)
		partial := found.unread > 0 || denied(err)
		if err != nil && !partial {
			return err
		}
		var more []string
		if partial {
			more = slices.Clone(s.queues[name])
		}
		if s.singles[name] != 0 {
			more = append(more, name)
		}
		err = unlessDenied(r.addKeys(ctx, &found, more...))
		q := arrange(name, entriesOf(name, found.kvs), partial)
		q.others = nil // They would only take up memory.
		mu.Lock()
		defer mu.Unlock()
		queues = append(queues, q)
		return err
	})
	return queues, err
}

func longestFirst(a, b queue) int {
	return cmp.Or(cmp.Compare(len(b.waiters), len(a.waiters)), cmp.Compare(a.name, b.name))
}

// summarize lists the queues, and those keys of the survey that are in none of them.
func (r *reader) summarize(ctx context.Context, queues []queue, s *survey) (Listing, error) {
	l := Listing{Locks: []Summary{}, Findings: Findings{Notes: s.notes}}
	slices.SortFunc(queues, longestFirst)
	for _, q := range queues {
		delete(s.singles, q.name)
		for _, e := range q.instances {
			delete(s.singles, string(e.Key))
		}
		for _, p := range slices.Concat(q.holders, q.waiters) {
			delete(s.singles, string(p.Key))
		}
		if q.inUse() || q.partial {
			l.Locks = append(l.Locks, q.summary())
			l.Trouble = append(l.Trouble, q.trouble()...)
		}
		if q.partial {
			l.Notes = append(l.Notes, fmt.Sprintf("Not every key under %s could be read. status NAME says why.", quoted(q.name)))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(s.singles)) {
		l.Locks = append(l.Locks, Summary{Name: key, Kind: LeasedKey, State: Held, Holders: []Record{newRecord(key, s.singles[key])}})
	}
	slices.SortFunc(s.bulk, func(a, b bulk) int { return cmp.Or(cmp.Compare(a.prefix, b.prefix), cmp.Compare(a.lease, b.lease)) })
	for _, b := range s.bulk {
		l.Locks = append(l.Locks, Summary{Name: b.prefix, Kind: Data, State: Unknown, Holders: []Record{newRecord(b.prefix, b.lease)}, Keys: b.keys})
	}

	var keys []*Record
	for _, row := range l.Locks {
		keys = append(keys, row.keys()...)
	}
	err := r.addLifetimes(ctx, keys)
	for _, row := range l.Locks {
		if row.Kind != Data {
			l.Trouble = append(l.Trouble, unrenewed(row.Name, row.keys())...)
		}
	}
	return l, err
}
