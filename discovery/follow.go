package discovery

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/watch"
)

// A View is what a follower knows of a service.
type View struct {
	Instances []Instance
	// Stale means that the follower has lost touch with etcd, and Instances are the last that it knew.
	Stale bool
}

// Follow yields a service's instances, even if there are none, and again whenever they change.
// They come sorted by address, each address once. The slice is the caller's, but the metadata is
// shared and must not be changed.
//
// A slow reader skips to the latest set. Follow rides out outages and compaction, and ends with an
// error when ctx ends, the client is closed or etcd refuses the read.
func Follow(ctx context.Context, client *clientv3.Client, service string) iter.Seq2[[]Instance, error] {
	return func(yield func([]Instance, error) bool) {
		follow(ctx, client, service, false, func(view View, err error) bool { return yield(view.Instances, err) })
	}
}

// FollowViews is [Follow], but also yields when the set may have become stale, and when it is current again.
func FollowViews(ctx context.Context, client *clientv3.Client, service string) iter.Seq2[View, error] {
	return func(yield func(View, error) bool) { follow(ctx, client, service, true, yield) }
}

func follow(ctx context.Context, client *clientv3.Client, service string, tellStale bool, yield func(View, error) bool) {
	known, last, err := &roster{prefix: service + "/"}, View{}, errNoService
	if service != "" {
		err = watch.Mirror(ctx, client, known.prefix, known, func() bool {
			now := known.view()
			now.Stale = now.Stale && tellStale
			if last.Instances != nil && now.Stale == last.Stale && slices.EqualFunc(now.Instances, last.Instances, Instance.equal) {
				return true
			}
			last = now
			return yield(View{slices.Clone(now.Instances), now.Stale}, nil)
		})
	}
	if err != nil {
		yield(View{}, fmt.Errorf("follow %q: %w", service, err))
	}
}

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
