package status

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
)

// A follower turns the changes of keys into changes of holder, for one name or for all under a prefix.
type follower struct {
	*reader
	name, prefix string
	// keys is the range that is watched.
	keys span
	emit func(Event)

	trackers map[string]*tracker
	// revision is the latest that the trackers have taken in.
	revision int64
	full     bool
}

func (f *follower) say(event, format string, args ...any) {
	f.emit(Event{Time: time.Now().UTC(), Event: event, Message: fmt.Sprintf(format, args...)})
}

// load reads every name as of a revision, and reports those that differ from what was last reported.
func (f *follower) load(ctx context.Context, revision int64, late bool) error {
	names, notes := []string{f.name}, []string(nil)
	if f.name == "" {
		s, err := f.find(ctx, f.prefix, func(*survey) error { return nil })
		if err != nil {
			return err
		}
		services, err := f.services(ctx, s)
		if err != nil {
			return err
		}
		maps.DeleteFunc(s.singles, func(key string, _ int64) bool {
			parent, _, _ := splitLast(key)
			return slices.Contains(services, parent)
		})
		f.forgetUnused()
		for _, b := range s.bulk {
			s.notes = append(s.notes, fmt.Sprintf("%d keys that begin with %s share one lease. They are taken for data, and left out until they are written again.", b.keys, quoted(b.prefix)))
		}
		names, notes = slices.Concat(s.longestQueues(mostKeys), services, slices.Collect(maps.Keys(s.singles)), slices.Collect(maps.Keys(f.trackers))), s.notes
		slices.Sort(names)
		if names = slices.Compact(names); len(names) > mostKeys {
			return RefusedError(fmt.Sprintf("there are %d names, and status watches at most %d; narrow them with --prefix", len(names), mostKeys))
		}
	}
	var mu sync.Mutex
	found := map[string]nameKeys{}
	if err := each(ctx, names, func(name string) error {
		keys, err := f.read(ctx, name, revision)
		mu.Lock()
		defer mu.Unlock()
		found[name] = keys
		return err
	}); err != nil {
		return err
	}
	for _, note := range append(notes, found[f.name].notes...) {
		f.say("note", "%s", note)
	}
	f.revision = revision
	for _, name := range names {
		f.report(f.track(name, found[name]), time.Now(), late)
	}
	return nil
}

// read returns those keys of a name that the watch will keep up to date.
func (f *follower) read(ctx context.Context, name string, revision int64) (nameKeys, error) {
	found, err := f.readName(ctx, name, revision)
	if err == nil && f.name != "" { // For each of many names, that would cost too much.
		err = f.addQueueByLeases(ctx, &found, name)
	}
	if err == nil && f.name != "" && len(found.kvs) == 0 {
		elsewhere := Lock{Name: name}
		err = f.addNamesakes(ctx, &elsewhere)
		found.ownHidden, found.notes = found.ownHidden || elsewhere.State == Unknown, append(found.notes, elsewhere.Notes...)
	}
	if f.name != "" {
		name = bare(name)
	}
	found.kvs = slices.DeleteFunc(found.kvs, func(kv *mvccpb.KeyValue) bool { return !f.keys.covers(only(string(kv.Key))) })
	found.partial = found.partial || !f.keys.covers(under(name+"/"))
	if name != "" && !found.ownHidden && !f.keys.covers(only(name)) {
		found.ownHidden = true
		found.notes = append(found.notes, fmt.Sprintf("This user may not watch the key %s along with those under it, so a lock of one key is not seen.", quoted(name)))
	}
	return found, err
}

func (f *follower) track(name string, found nameKeys) *tracker {
	t := f.trackers[name]
	if t == nil {
		t = &tracker{name: name}
		f.trackers[name] = t
	}
	if f.name == "" {
		t.reset(found, name)
	} else {
		t.reset(found, spellings(name)...)
	}
	return t
}

func (f *follower) report(t *tracker, now time.Time, late bool) {
	if f.name == "" && t.shown == "" && !t.queue().inUse() {
		return
	}
	e, changed := t.change(now.UTC(), late)
	if !changed {
		return
	}
	if e.Revision = f.revision; f.name == "" { // A listing shows no values.
		for i, holder := range e.Holders {
			e.Holders[i] = Contender{Record: holder.Record}
		}
	}
	f.emit(e)
}

// apply takes in all the changes of one revision, or none of them if it fails.
func (f *follower) apply(ctx context.Context, changes []*mvccpb.KeyValue, now time.Time, late bool) error {
	revision := changes[0].ModRevision
	fresh, unread := map[string]nameKeys{}, map[string]bool{}
	for _, kv := range changes {
		name, isNew := f.newName(kv)
		if _, seen := fresh[name]; !isNew || seen {
			continue
		}
		// A leased key holds its own name, whatever else is there. Only a queue depends on older keys.
		found := nameKeys{snapshot: snapshot{kvs: []*mvccpb.KeyValue{kv}}}
		if unread[name] = name == string(kv.Key) && len(changes) == 1; !unread[name] {
			var err error
			if found, err = f.read(ctx, name, revision); err != nil {
				return err
			}
		}
		fresh[name] = found
	}
	touched := map[string]*tracker{}
	for _, kv := range changes {
		for _, t := range f.trackersOf(string(kv.Key)) {
			t.apply(kv)
			touched[t.name] = t
		}
	}
	for name, found := range fresh {
		touched[name] = f.track(name, found)
		touched[name].unread = unread[name]
	}
	f.revision = revision
	for _, name := range slices.Sorted(maps.Keys(touched)) {
		f.report(touched[name], now, late)
	}
	return nil
}

// trackersOf returns the trackers of the names that a key may be at or under.
func (f *follower) trackersOf(key string) (found []*tracker) {
	if f.name != "" {
		return []*tracker{f.trackers[f.name]}
	}
	for nested := true; nested; key, _, nested = splitLast(key) {
		if t := f.trackers[key]; t != nil {
			found = append(found, t)
		}
	}
	return found
}

// newName returns the name that a key brings into use, unless that is followed already or cannot be.
func (f *follower) newName(kv *mvccpb.KeyValue) (name string, isNew bool) {
	if f.name != "" || kv.Lease == 0 || !strings.HasPrefix(string(kv.Key), f.prefix) {
		return "", false
	}
	name, role := queueOf(kv.Key, kv.Lease)
	if parent, _, nested := splitLast(string(kv.Key)); nested && isInstance(kv) {
		name = parent
	} else if !role.queues() {
		name = string(kv.Key)
	}
	if t := f.trackers[name]; t != nil {
		return name, t.unread && role.queues()
	}
	if len(f.trackers) >= mostKeys && !f.full {
		f.forgetUnused()
		if f.full = len(f.trackers) >= mostKeys/2; f.full {
			f.say("gap", "Too many names are in use, so new ones are left out from now on. Narrow them with --prefix.")
		}
	}
	return name, !f.full
}

func (f *follower) forgetUnused() {
	maps.DeleteFunc(f.trackers, func(_ string, t *tracker) bool { return !t.queue().inUse() })
}
