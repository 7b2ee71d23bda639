package status

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/etcdlab/etcdlab/internal/words"
)

const (
	// A lease with more than mostSingles keys outside any queue holds data, such as a cache or Kubernetes' events.
	mostSingles = 20
	// With more than many leases or names to read, the user is first shown what a sample has.
	many   = 512
	sample = 192
)

// A survey is the leased keys that have been found under a prefix, sorted by their spelling alone.
type survey struct {
	prefix    string
	forbidden atomic.Int64 // leases whose keys the user may not read
	notes     []string

	mu      sync.Mutex
	queues  map[string][]string // the keys of each name
	singles map[string]int64    // the lease of each key that is in no queue
	bulk    []bulk
}

// bulk stands for the many keys of one lease.
type bulk struct {
	prefix string
	lease  int64
	keys   int
}

func newSurvey(prefix string) *survey {
	return &survey{prefix: prefix, queues: map[string][]string{}, singles: map[string]int64{}}
}

func (s *survey) add(lease int64, keys [][]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var singles [][]byte
	for _, key := range keys {
		if !bytes.HasPrefix(key, []byte(s.prefix)) {
			continue
		}
		if name, role := queueOf(key, lease); role.queues() {
			s.queues[name] = append(s.queues[name], string(key))
		} else {
			singles = append(singles, key)
		}
	}
	// The second key of a locks.NewCAS belongs to its queue.
	singles = slices.DeleteFunc(singles, func(key []byte) bool {
		return len(singles) > mostSingles && s.queues[string(key)] != nil
	})
	if len(singles) > mostSingles {
		s.bulk = append(s.bulk, bulk{commonPrefix(singles), lease, len(singles)})
		return
	}
	for _, key := range singles {
		s.singles[string(key)] = lease
	}
}

func commonPrefix(keys [][]byte) string {
	common := keys[0]
	for _, key := range keys {
		for !bytes.HasPrefix(key, common) {
			common = common[:min(len(common)-1, len(key))]
		}
	}
	return string(common)
}

// longestQueues returns up to n names, by how many of their keys have been found.
func (s *survey) longestQueues(n int) []string {
	names := slices.SortedFunc(maps.Keys(s.queues), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(s.queues[b]), len(s.queues[a])), cmp.Compare(a, b))
	})
	return names[:min(n, len(names))]
}

// find surveys a prefix. If that or reading its names will take a while, it calls soFar once, early on.
func (r *reader) find(ctx context.Context, prefix string, soFar func(*survey) error) (*survey, error) {
	s := newSurvey(prefix)
	if prefix != "" {
		switch whole, err := r.findInSpans(ctx, s, under(prefix)); {
		case denied(err):
			return s, r.findPermitted(ctx, s)
		case whole && len(s.queues)+len(s.singles) > many:
			return s, soFar(s)
		case whole || err != nil:
			return s, err
		}
		s = newSurvey(prefix) // There is too much data under the prefix, so the leases have to show the way.
	}
	leases, err := r.listLeases(ctx)
	if denied(err) { // etcd lists them only for a user who may read the keys of all
		return s, r.findPermitted(ctx, s)
	} else if err != nil {
		return s, err
	}
	if len(leases) > many {
		if err := cmp.Or(r.scan(ctx, leases[:sample], s), soFar(s)); err != nil {
			return s, err
		}
		leases = leases[sample:]
	}
	err = r.scan(ctx, leases, s)
	if n := int(s.forbidden.Load()); n > 0 {
		s.notes = append(s.notes, fmt.Sprintf("This user may not read the keys of %s. A --prefix that it may read shows all that is there.", words.Plural(n, "lease")))
	}
	return s, err
}

// findInSpans reads keys instead of leases, and reports whether it has read them all.
func (r *reader) findInSpans(ctx context.Context, s *survey, spans ...span) (whole bool, _ error) {
	whole = true
	byLease, seen := map[int64][][]byte{}, map[string]bool{}
	for _, keys := range spans {
		found, err := r.readSpan(ctx, keys, 0)
		if err != nil {
			return false, err
		}
		whole = whole && found.unread == 0
		for _, kv := range found.kvs {
			if kv.Lease != 0 && !seen[string(kv.Key)] {
				byLease[kv.Lease], seen[string(kv.Key)] = append(byLease[kv.Lease], kv.Key), true
			}
		}
	}
	for lease, keys := range byLease {
		s.add(lease, keys)
	}
	return whole, nil
}

// findPermitted surveys what it can after etcd's refusal.
func (r *reader) findPermitted(ctx context.Context, s *survey) error {
	spans := r.permitted(ctx, under(s.prefix))
	if len(spans) == 0 {
		return errNoPermission
	}
	var starts []string
	for _, part := range spans {
		starts = append(starts, quoted(part.from))
	}
	s.notes = append(s.notes, "This shows only the keys that this user may read, which start at "+words.And(starts)+".")
	whole, err := r.findInSpans(ctx, s, spans...)
	if !whole {
		s.notes = append(s.notes, fmt.Sprintf("Those are too many to read, so locks may be missing. Give a --prefix with at most %d keys.", mostKeys))
	}
	return err
}
