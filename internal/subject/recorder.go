package subject

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
)

// Recorder writes down what the clients of one trial say and send, and what becomes of their keys.
type Recorder struct {
	sandbox *lab.Sandbox
	etcd    *clientv3.Client
	// watches has a function for each prefix in which a client has put a key, which starts watching it.
	watches sync.Map

	mu     sync.Mutex
	record history.Record
	// revision is the highest that anybody has seen.
	revision int64
	// owners has the client that was granted a lease or used it, and writers the last that put a key without one.
	owners  map[int64]string
	writers map[string]string
	// live has the place in the record of each key that exists, and holds that of each hold that is not released.
	live  map[string]int
	holds map[int]*Hold
	gap   error
}

// NewRecorder returns a recorder that watches through a client of the lab's own.
func NewRecorder(s Subject, sandbox *lab.Sandbox, etcd *clientv3.Client, ttl, recovery time.Duration) *Recorder {
	r := &Recorder{
		sandbox: sandbox, etcd: etcd, owners: map[int64]string{}, writers: map[string]string{}, live: map[string]int{}, holds: map[int]*Hold{},
		record: history.Record{TTL: ttl, Recovery: recovery, Tokens: s.Can(Token), TellsLoss: s.Can(Lost), Polled: s.Can(Polled), Prefix: sandbox.Prefix},
	}
	r.watch(sandbox.Prefix)
	return r
}

// Read calls a function with the record as it stands. The function must not keep it.
func (r *Recorder) Read(read func(*history.Record)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.record.End = clock.Now()
	for i, hold := range r.holds {
		r.sample(i, hold)
	}
	read(&r.record)
}

// Record returns a copy of the record as it stands. It fails if changes of keys may be missing.
func (r *Recorder) Record() (copied *history.Record, err error) {
	r.Read(func(record *history.Record) {
		c := *record
		c.Calls, c.Messages, c.Keys, c.Faults = slices.Clone(c.Calls), slices.Clone(c.Messages), slices.Clone(c.Keys), slices.Clone(c.Faults)
		copied, err = &c, r.gap
	})
	return copied, err
}

func (r *Recorder) sample(call int, hold *Hold) {
	last, _ := hold.LastHeld()
	c := &r.record.Calls[call]
	c.HeldUntil = max(c.HeldUntil, last, c.Returned)
}

// stillStarting records that a client cannot be expected to take the lock yet.
func (r *Recorder) stillStarting(who string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range r.record.Calls {
		if c := &r.record.Calls[i]; c.Who == who && c.Returned == 0 {
			c.Starting = clock.Now().Sub(c.Asked)
		}
	}
}

// Fault records that a fault begins now. The function that it returns records its end, and the
// connections that it refused.
func (r *Recorder) Fault(f history.Fault) (healed func(refused ...clock.Instant)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := len(r.record.Faults)
	f.From = cmp.Or(f.From, clock.Now())
	r.record.Faults = append(r.record.Faults, f)
	return func(refused ...clock.Instant) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.record.Faults[i].To, r.record.Faults[i].Refused = clock.Now(), refused
	}
}

// Owned returns the keys that a client has now, and every lease that it was seen to have.
func (r *Recorder) Owned(who string) (keys []string, leases []clientv3.LeaseID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, i := range r.live {
		if k := &r.record.Keys[i]; k.Owner == who && !r.record.IsData(k) {
			keys = append(keys, key)
		}
	}
	for lease, owner := range r.owners {
		if owner == who {
			leases = append(leases, clientv3.LeaseID(lease))
		}
	}
	return keys, leases
}

// hook records a client's messages. It holds up a put until its key is being watched.
func (r *Recorder) hook(who string) wire.Hook {
	return func(m wire.Message) error {
		puts := m.MayPut()
		for _, put := range puts {
			// A library may put a folder before the lock's name. A key without that name is watched by itself.
			if folder, _, named := strings.Cut(put.Key, r.sandbox.Prefix); named {
				put.Key = folder + r.sandbox.Prefix
			}
			r.watch(put.Key)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.record.Messages = append(r.record.Messages, history.Message{Who: who, At: clock.Now(), Message: m.Clone()})
		r.revision = max(r.revision, m.Revision())
		if lease, granted := m.Granted(); granted {
			r.owners[int64(lease)] = who
		}
		for _, put := range puts {
			if put.Lease == 0 {
				r.writers[put.Key] = who
			} else if r.owners[int64(put.Lease)] == "" {
				r.owners[int64(put.Lease)] = who
			}
		}
		return nil
	}
}

// watch returns once the keys under a prefix are being watched.
func (r *Recorder) watch(prefix string) {
	start, _ := r.watches.LoadOrStore(prefix, sync.OnceFunc(func() {
		ctx := r.sandbox.Context()
		changes := r.etcd.Watch(ctx, prefix, clientv3.WithPrefix())
		go func() {
			for change := range changes {
				r.noteChanges(change.Events)
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			if ctx.Err() == nil {
				r.gap = errors.New("etcd ended the watch on " + prefix)
			}
		}()
	}))
	start.(func())()
}

func (r *Recorder) noteChanges(events []*clientv3.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, event := range events {
		key, revision, put := string(event.Kv.Key), event.Kv.ModRevision, event.Type == mvccpb.Event_PUT
		r.revision = max(r.revision, revision)
		owner := cmp.Or(r.owners[event.Kv.Lease], r.writers[key])
		if i, exists := r.live[key]; exists {
			old := &r.record.Keys[i]
			if put && old.Owner == owner {
				old.Lease = event.Kv.Lease
				continue
			}
			old.Gone, old.GoneRevision, old.Overwritten = clock.Now(), revision, put
			delete(r.live, key)
			r.probe(func(c *history.Call) bool { return c.Who == old.Owner })
		}
		if put {
			r.live[key] = len(r.record.Keys)
			r.record.Keys = append(r.record.Keys, history.KeyLife{Key: key, Owner: owner, Lease: event.Kv.Lease, Put: clock.Now(), Revision: revision})
		}
	}
}

// probe has some holders say from now on whether they still hold. That costs too much to ask of all.
func (r *Recorder) probe(suspect func(*history.Call) bool) (count int) {
	for i, hold := range r.holds {
		if suspect(&r.record.Calls[i]) {
			r.sample(i, hold)
			go hold.Probe()
			count++
		}
	}
	return count
}

// acquire records a call, and the hold that it returns.
func (r *Recorder) acquire(ctx context.Context, who, name string, acquire func(context.Context, string) (*Hold, error)) (*Hold, error) {
	r.mu.Lock()
	i := len(r.record.Calls)
	r.record.Calls = append(r.record.Calls, history.Call{Who: who, Name: name, Asked: clock.Now(), AskedAtRevision: r.revision})
	r.mu.Unlock()
	note := func(change func(*history.Call)) {
		r.mu.Lock()
		defer r.mu.Unlock()
		// What clients do as the trial ends says nothing about them.
		if r.sandbox.Context().Err() == nil {
			change(&r.record.Calls[i])
		}
	}
	cancelled := func(c *history.Call) { c.Cancelled = cmp.Or(c.Cancelled, clock.Now()) }
	stop := context.AfterFunc(ctx, func() { note(cancelled) })
	hold, err := acquire(ctx, name)
	stop()
	note(func(c *history.Call) {
		if ctx.Err() != nil {
			cancelled(c)
		}
		if c.Returned, c.Err, c.ReturnedAtRevision = clock.Now(), err, r.revision; err != nil {
			return
		}
		c.Returned, c.HeldUntil, c.Token, c.Shared = hold.Since, hold.Since, hold.Token, hold.Shared
		rivals := r.probe(func(other *history.Call) bool {
			return other.Name == name && history.Excludes(other.Shared, hold.Shared)
		})
		if r.holds[i] = hold; rivals > 0 {
			r.probe(func(other *history.Call) bool { return other == c })
		}
	})
	if err != nil {
		return nil, err
	}
	recorded := *hold
	recorded.holder = recordedHolder{hold.holder, func(ctx context.Context) error {
		note(func(c *history.Call) {
			r.sample(i, hold)
			if !r.record.Polled { // A service leads for as long as it says so, also after SIGTERM.
				delete(r.holds, i)
			}
			if c.Releasing = clock.Now(); c.Lost == 0 && await.Closed(hold.Context().Done()) {
				c.Lost = c.Releasing
			}
		})
		err := hold.Release(ctx)
		note(func(c *history.Call) { c.Released, c.ReleaseErr = clock.Now(), err })
		return err
	}}
	context.AfterFunc(hold.Context(), func() {
		note(func(c *history.Call) {
			if c.Releasing == 0 {
				c.Lost = clock.Now()
			}
		})
	})
	return &recorded, nil
}

type recordedHolder struct {
	holder
	release func(context.Context) error
}

func (h recordedHolder) Release(ctx context.Context) error { return h.release(ctx) }
