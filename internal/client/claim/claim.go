// Package claim holds what locks and elections share: winning a key on a session, keeping an eye
// on it, and removing it whatever becomes of the requests. docs/lock-design.md says why it is safe.
//
// Three rules make lost and late requests harmless. A key is created only if it is absent. It is
// changed or deleted only at its create revision. And a session makes no new claim to a key until
// etcd has confirmed that the last is gone.
package claim

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/watch"
	"github.com/etcdlab/etcdlab/session"
)

var (
	// ErrReleased is why a claim ended if its owner gave it up.
	ErrReleased = errors.New("given up by its holder")
	// ErrNoName refuses the empty name.
	ErrNoName = errors.New("the name is empty")
	// ErrBusy ends a [Try] that would have had to wait.
	ErrBusy = errors.New("somebody else holds it or is waiting")
)

// Mode is what a caller does when it finds somebody in its way.
type Mode bool

// The modes.
const (
	Wait Mode = false
	Try  Mode = true
)

// watchAfter spares short holds the cost of watching their own key.
const watchAfter = 100 * time.Millisecond

// A Claim is a key that a session contends with, and then holds.
type Claim struct {
	name   string
	value  string
	shared bool // whether it is a reader's

	ctx  context.Context
	end  context.CancelCauseFunc
	slot *slot
	// These are guarded by the slot's mutex.
	inSlot, inLine *list.Element
	turn           chan struct{}      // closed when the claim's turn in the slot comes; nil if it came at once
	lookOut        chan time.Duration // receives once no older claim of the client is in the queue

	created int64 // the key's create revision; 0 until there is one
	seen    int64 // a revision at which the key existed
	unsure  bool  // whether a write to create or delete the key may have been applied unnoticed

	successors chan baton // receives those known to be next, if anybody may be counting on a baton
	unlooked   bool       // whether it gave up while it was still counting on batons alone

	won      time.Time
	watching *time.Timer
	writing  chan struct{} // a lock on modified
	modified int64

	leaving    atomic.Bool
	removed    chan struct{} // closed once removalErr is set
	removalErr error
}

// win takes the claim's turn at a key, and runs a contest, which creates the key and returns once it has won.
func (c *Claim) win(ctx context.Context, s *session.Session, key string, mode Mode, contest func(context.Context) error) (_ *Claim, err error) {
	asked := time.Now()
	defer func() {
		s.Report(session.Event{Kind: session.Waited, Name: c.name, Duration: time.Since(asked), Err: err})
	}()
	if c.name == "" {
		return nil, ErrNoName
	}
	if err := errors.Join(s.Err(), ctx.Err()); err != nil {
		return nil, err
	}
	c.ctx, c.end = context.WithCancelCause(s.Context())
	if err := stateOf(s).enter(c, key, mode); err != nil {
		c.end(err)
		return nil, err
	}
	c.writing, c.removed = make(chan struct{}, 1), make(chan struct{})

	stop := context.AfterFunc(ctx, func() { c.end(ctx.Err()) })
	if c.turn != nil {
		_, err = await.Receive(c.ctx, c.turn)
	}
	if err == nil {
		err = contest(withValues(c.ctx, ctx))
	}
	if err == nil {
		c.won = time.Now()
	}
	if !stop() {
		c.end(ctx.Err())
	}
	if ended := c.Err(); ended != nil {
		err = ended
	}
	if err == nil {
		c.watching = time.AfterFunc(watchAfter, c.hold)
		return c, nil
	}

	c.end(err)
	if c.created == 0 && !c.unsure {
		c.slot.exit(c, "")
		return nil, err
	}
	go c.remove(withValues(s.Context(), ctx))
	if errors.Is(err, ErrBusy) { // or its key would turn away the next to try
		_, _ = await.Receive(ctx, c.removed)
	}
	return nil, err
}

// keys returns the claim's key, and after it the one that a compare-and-swap lock has as well.
func (c *Claim) keys() []string {
	if c.value == casMark {
		return []string{c.slot.key, c.name}
	}
	return []string{c.slot.key}
}

// hold waits until the claim has ended, and cleans up unless Release does.
func (c *Claim) hold() {
	for _, key := range c.keys()[1:] {
		go c.watch(key)
	}
	c.watch(c.slot.key)
	if c.leaving.CompareAndSwap(false, true) {
		c.reportHold()
		c.remove(c.slot.session.Context())
	}
}

// watch returns when the claim has ended, and ends it if somebody deletes the key.
func (c *Claim) watch(key string) {
	for seen := c.seen; c.ctx.Err() == nil; {
		for resp := range watch.Responses(c.ctx, c.slot.client, key, clientv3.WithRev(seen), clientv3.WithFilterPut()) {
			if len(resp.Events) > 0 {
				c.end(errDeleted(key))
				return
			}
		}
		if c.ctx.Err() != nil {
			return
		}
		if kv, rev, err := get(c.ctx, c.slot.client, key, 0); err == nil {
			if seen = rev; kv.GetCreateRevision() != c.created {
				c.end(errDeleted(key))
			}
		}
	}
}

func (c *Claim) reportHold() {
	event := session.Event{Kind: session.Held, Name: c.name, Duration: time.Since(c.won)}
	if err := context.Cause(c.ctx); errors.Is(err, session.ErrLost) {
		event.Err = err
	}
	c.slot.session.Report(event)
}

func errDeleted(key string) error {
	return fmt.Errorf("%w: key %q was deleted, or its lease ended", session.ErrLost, key)
}

// Token returns the key's create revision.
func (c *Claim) Token() int64 { return c.created }

// Context ends when the claim does.
func (c *Claim) Context() context.Context { return c.ctx }

// Err reads the clock, and returns why the claim has ended, or nil.
func (c *Claim) Err() error {
	if err := c.slot.session.Err(); err != nil {
		c.end(err)
	}
	return context.Cause(c.ctx)
}

// Fence holds in a transaction for as long as the key is the one that won.
func (c *Claim) Fence() clientv3.Cmp { return createdAt(c.slot.key, c.created) }

// Release ends the claim, and waits until the key is deleted or ctx ends.
func (c *Claim) Release(ctx context.Context) error {
	first := c.Err() == nil && c.leaving.CompareAndSwap(false, true)
	c.end(ErrReleased)
	if errors.Is(context.Cause(ctx), ErrReleased) { // the claim's own, which has only just ended
		ctx = context.WithoutCancel(ctx)
	}
	if first {
		c.watching.Stop()
		c.reportHold()
		removing, cancel := context.WithCancel(withValues(c.slot.session.Context(), ctx))
		stop := context.AfterFunc(ctx, cancel)
		c.remove(removing)
		stop()
		cancel()
	}
	if err := context.Cause(c.ctx); !errors.Is(err, ErrReleased) {
		return err
	}
	if await.Closed(c.removed) {
		return c.removalErr
	}
	select {
	case <-c.removed:
		return c.removalErr
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Set changes the key's value. Each write is guarded by the one before,
// so that one which is applied late cannot undo a newer one.
func (c *Claim) Set(ctx context.Context, value string) error {
	if err := cmp.Or(c.Err(), checkValue(value)); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.ctx, func() { cancel(c.Err()) })()
	select {
	case c.writing <- struct{}{}:
		defer func() { <-c.writing }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	key := c.slot.key
	for {
		resp, err := send(ctx, c.slot.client, clientv3.OpTxn(
			[]clientv3.Cmp{c.Fence(), clientv3.Compare(clientv3.ModRevision(key), "=", c.modified)},
			[]clientv3.Op{clientv3.OpPut(key, value, clientv3.WithLease(c.slot.session.Lease()))},
			[]clientv3.Op{clientv3.OpGet(key)}))
		if err != nil {
			return err
		}
		if resp.Succeeded {
			c.modified = resp.Header.Revision
			return nil
		}
		kv := only(resp.Responses[0])
		if kv.GetCreateRevision() != c.created {
			c.end(errDeleted(key))
			return c.Err()
		}
		c.modified = kv.ModRevision
	}
}
