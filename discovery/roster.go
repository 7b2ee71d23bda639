package discovery

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"go.etcd.io/etcd/api/v3/mvccpb"
)

// A roster is a follower's copy of a service's keys. Changes go in a whole revision at a time, so a
// reader never sees half of a transaction.
type roster struct {
	prefix string

	mu     sync.Mutex
	byKey  map[string]*entry
	sorted []*entry
	stale  bool
}

type entry struct {
	Instance
	key      string
	modified int64
}

// order goes by address, and puts first the newest of the keys that share one: a process that
// restarts is listed beside its dead self until the old lease expires.
func order(a, b *entry) int {
	if a.Addr != b.Addr {
		return strings.Compare(a.Addr, b.Addr)
	}
	return cmp.Or(cmp.Compare(b.modified, a.modified), strings.Compare(a.key, b.key))
}

func (r *roster) Replace(all []*mvccpb.KeyValue) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.byKey, r.sorted, r.stale = map[string]*entry{}, nil, false
	r.take(all)
}

func (r *roster) MarkStale() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stale = true
}

func (r *roster) Update(changes []*mvccpb.KeyValue) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stale = false
	r.take(changes)
}

// take records the keys' new states. A deleted key comes without a value, so it is no instance.
func (r *roster) take(kvs []*mvccpb.KeyValue) {
	for _, kv := range kvs {
		key := string(kv.Key)
		if old := r.byKey[key]; old != nil {
			i, _ := slices.BinarySearchFunc(r.sorted, old, order)
			r.sorted = slices.Delete(r.sorted, i, i+1)
			delete(r.byKey, key)
		}
		// A key with another slash belongs to a nested service, unless the slash is part of its address.
		name := key[len(r.prefix):]
		if instance, ok := decode(kv.Value); ok && (!strings.Contains(name, "/") || name == instance.Addr) {
			e := &entry{instance, key, kv.ModRevision}
			i, _ := slices.BinarySearchFunc(r.sorted, e, order)
			r.sorted = slices.Insert(r.sorted, i, e)
			r.byKey[key] = e
		}
	}
}

// view returns instances that are never nil.
func (r *roster) view() View {
	r.mu.Lock()
	defer r.mu.Unlock()
	instances := make([]Instance, 0, len(r.sorted))
	for i, e := range r.sorted {
		if i == 0 || e.Addr != r.sorted[i-1].Addr {
			instances = append(instances, e.Instance)
		}
	}
	return View{instances, r.stale}
}
