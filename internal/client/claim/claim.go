// Package claim holds what locks and elections share: winning a key on a session, watching it,
// and removing it whatever becomes of the requests. docs/lock-design.md says why it is safe.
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
	"golang.org/x/sync/semaphore"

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
const watchAfter = 500 * time.Millisecond

// A Claim is a key that a session contends with, and then holds.
type Claim struct {
	name   string
	value  string
	shared bool // whether it is a reader's

	*localKey
	ctx context.Context
	end context.CancelCauseFunc
	// These are guarded by the client's mutex.
	atKey, inQueue *list.Element
	turn           chan struct{}               // closed when the claim's turn at its key comes; nil if it came at once
	oldest         await.Latest[time.Duration] // receives once no older claim of the client is in the queue
	handed         await.Latest[handoff]       // receives a hand-off from a claim of the same client

	created int64 // the key's create revision; 0 until there is one
	seen    int64 // a revision at which the key existed
	unsure  bool  // whether a write to create or delete the key may have been applied unnoticed

	next chan successors // receives those known to be next, if anybody may be counting on a hand-off

	won      time.Time
	watching *time.Timer
	writing  *semaphore.Weighted // guards modified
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
	if err := c.enter(s, key, mode); err != nil {
		c.end(err)
		return nil, err
	}
	c.writing, c.removed = semaphore.NewWeighted(1), make(chan struct{})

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
		c.exit(nil)
		return nil, err
	}
	go c.remove(withValues(s.Context(), ctx))
	// Its key would turn away the next to try, or outlast a process that is shutting down. A deadline is kept, though.
	if errors.Is(err, ErrBusy) || errors.Is(ctx.Err(), context.Canceled) {
		ctx, cancel := await.Grace(ctx)
		defer cancel()
		_, _ = await.Receive(ctx, c.removed)
	}
	return nil, err
}

// ownKeys returns the claim's key, and after it the one that a compare-and-swap lock has as well.
func (c *Claim) ownKeys() []string {
	if c.value == casMark {
		return []string{c.key, c.name}
	}
	return []string{c.key}
}

// hold waits until the claim has ended, and cleans up unless Release does.
func (c *Claim) hold() {
	for _, key := range c.ownKeys()[1:] {
		go c.watch(key)
	}
	c.watch(c.key)
	if c.leaving.CompareAndSwap(false, true) {
		c.reportHold()
		c.remove(c.session.Context())
	}
}

// watch returns when the claim has ended, and ends it if somebody deletes the key.
func (c *Claim) watch(key string) {
	if watch.UntilDeleted(c.ctx, c.client, key, c.seen) {
		c.end(errDeleted(key))
	}
}

func (c *Claim) reportHold() {
	event := session.Event{Kind: session.Held, Name: c.name, Duration: time.Since(c.won)}
	if err := context.Cause(c.ctx); errors.Is(err, session.ErrLost) {
		event.Err = err
	}
	c.session.Report(event)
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
	if err := c.session.Err(); err != nil {
		c.end(err)
	}
	return context.Cause(c.ctx)
}

// Fence holds in a transaction for as long as the key is the one that won.
func (c *Claim) Fence() clientv3.Cmp { return createdAt(c.key, c.created) }

// Release ends the claim, and waits until the key is deleted or ctx ends. If ctx has already ended, it still waits a moment.
func (c *Claim) Release(ctx context.Context) error {
	first := c.Err() == nil && c.leaving.CompareAndSwap(false, true)
	c.end(ErrReleased)
	if errors.Is(context.Cause(ctx), ErrReleased) { // the claim's own, which has only just ended
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := await.Grace(ctx)
	defer cancel()
	if first {
		c.watching.Stop()
		c.reportHold()
		removing, stop := await.Either(withValues(c.session.Context(), ctx), ctx)
		c.remove(removing)
		stop()
	}
	if err := context.Cause(c.ctx); !errors.Is(err, ErrReleased) {
		return err
	}
	if _, err := await.Receive(ctx, c.removed); err != nil && !await.Closed(c.removed) {
		return ctx.Err()
	}
	return c.removalErr
}

// Set changes the key's value. Each write is guarded by the one before,
// so that one which is applied late cannot undo a newer one.
func (c *Claim) Set(ctx context.Context, value string) error {
	if err := cmp.Or(c.Err(), checkValue(value)); err != nil {
		return err
	}
	ctx, cancel := await.Either(ctx, c.ctx)
	defer cancel()
	if c.writing.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer c.writing.Release(1)
	c.sweeper.expect(c, value, sweepRarely)
	for {
		o := commit(ctx, c.client, txn{
			[]clientv3.Cmp{c.Fence(), clientv3.Compare(clientv3.ModRevision(c.key), "=", c.modified)},
			[]clientv3.Op{clientv3.OpPut(c.key, value, clientv3.WithLease(c.session.Lease()))},
			[]clientv3.Op{clientv3.OpGet(c.key)},
		})
		if o.err != nil {
			return o.err
		}
		if o.Succeeded {
			c.modified = o.Header.Revision
			return nil
		}
		kv := found(o.Responses[0])
		if kv.GetCreateRevision() != c.created {
			c.end(errDeleted(c.key))
			return c.Err()
		}
		if c.modified = kv.ModRevision; string(kv.Value) == value { // an attempt whose reply was lost
			return nil
		}
	}
}
