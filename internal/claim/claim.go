// Package claim holds what locks and elections share: winning a key on a session, keeping an eye
// on it, and removing it whatever becomes of the requests.
//
// Three rules make lost and late requests harmless. A key is created only if it is absent. It is
// changed or deleted only at its create revision. And a session makes no new claim to a key until
// etcd has confirmed that the last is gone.
package claim

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/retry"
	"github.com/etcdlab/etcdlab/internal/watch"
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

// Manner is what a caller does when it finds somebody in its way.
type Manner bool

// The manners.
const (
	Wait Manner = false
	Try  Manner = true
)

// watchAfter spares short holds the cost of watching their own key.
const watchAfter = 100 * time.Millisecond

// A Claim is a key that a session contends with, and then holds.
type Claim struct {
	slot    *slot
	ctx     context.Context
	end     context.CancelCauseFunc
	created int64 // the key's create revision; 0 until there is one
	seen    int64 // a revision at which the key existed

	writing  chan struct{} // a lock on modified
	modified int64

	leave      func() error  // deletes the key; a contest may replace it
	removed    chan struct{} // closed once removalErr is set
	removalErr error
}

// A contest creates the claim's key and returns once it has won. Its requests are made under
// patient if their outcome has to be learnt even after the caller has left, and else under ctx.
type contest func(ctx, patient context.Context, c *Claim) error

// win runs a contest. One goroutine takes the claim through its whole life, so that the caller can
// leave at any moment and the key is still removed. It ends with the session at the latest.
func win(ctx context.Context, s *session.Session, key string, manner Manner, run contest) (*Claim, error) {
	if err := errors.Join(s.Err(), ctx.Err()); err != nil {
		return nil, err
	}
	slot := openSlot(s, key)
	if !slot.admit(manner) {
		slot.close()
		return nil, errSlotTaken
	}
	dismiss := sync.OnceFunc(slot.dismiss)
	if err := slot.lock(ctx); err != nil {
		dismiss()
		slot.close()
		return nil, err
	}
	c := &Claim{slot: slot, writing: make(chan struct{}, 1), removed: make(chan struct{})}
	var cancel context.CancelCauseFunc
	c.ctx, cancel = context.WithCancelCause(s.Context())
	c.end = func(cause error) {
		dismiss()
		cancel(cause)
	}
	c.leave = func() error {
		_, err := slot.delete(c.created)
		return err
	}
	outcome := make(chan error, 1)
	go func() {
		defer slot.close()
		defer slot.unlock()
		err := run(withValues(c.ctx, ctx), withValues(s.Context(), ctx), c)
		outcome <- err
		if err == nil {
			c.hold()
		}
		c.remove()
	}()

	var err error
	select {
	case err = <-outcome:
	case <-c.ctx.Done():
	case <-ctx.Done():
		err = ctx.Err()
	}
	if lost := c.Err(); lost != nil {
		err = lost
	}
	if err == nil {
		return c, nil
	}
	c.end(err)
	if errors.Is(err, ErrBusy) { // or its key would turn away the next to try
		select {
		case <-c.removed:
		case <-ctx.Done():
		}
	}
	return nil, err
}

// create puts the key if it is absent, and returns it as it then is, whoever's it may be.
// If it puts the key, it does also at the same revision; those are the reply's last responses.
func (c *Claim) create(ctx, patient context.Context, value string, also ...clientv3.Op) (*mvccpb.KeyValue, *clientv3.TxnResponse, error) {
	if err := c.slot.gate.enter(ctx); err != nil {
		return nil, nil, err
	}
	defer c.slot.gate.exit()
	key, lease := c.slot.key, c.slot.session.Lease()
	resp, err := retry.SendPatiently(ctx, patient, c.slot.client, func(attempt context.Context) (*clientv3.TxnResponse, error) {
		resp, err := c.slot.client.Txn(attempt).
			If(clientv3.Compare(clientv3.CreateRevision(key), "=", 0)).
			Then(append([]clientv3.Op{clientv3.OpPut(key, value, clientv3.WithLease(lease))}, also...)...).
			Else(clientv3.OpGet(key)).
			Commit()
		if retry.InDoubt(err) {
			c.slot.startSweeping()
		}
		return resp, err
	})
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return nil, nil, fmt.Errorf("%w: lease %x was revoked or has expired", session.ErrLost, lease)
	}
	if err != nil {
		return nil, nil, err
	}
	rev := resp.Header.Revision
	kv := &mvccpb.KeyValue{Value: []byte(value), Lease: int64(lease), CreateRevision: rev, ModRevision: rev}
	if !resp.Succeeded {
		kv = resp.Responses[0].GetResponseRange().Kvs[0]
	}
	if c.slot.owns(kv) { // new, or made by a request whose reply was lost
		c.created, c.modified, c.seen = kv.CreateRevision, kv.ModRevision, rev
	}
	return kv, resp, nil
}

// hold returns when the claim has ended, and ends it if somebody deletes the key.
func (c *Claim) hold() {
	if await.Sleep(c.ctx, watchAfter) != nil {
		return
	}
	for c.ctx.Err() == nil {
		for resp := range watch.Responses(c.ctx, c.slot.client, c.slot.key, clientv3.WithRev(c.seen), clientv3.WithFilterPut()) {
			if len(resp.Events) > 0 {
				c.end(c.slot.errDeleted())
				return
			}
		}
		if c.ctx.Err() != nil {
			return
		}
		if kv, rev, err := get(c.ctx, c.slot.client, c.slot.key, 0); err == nil {
			c.seen = rev
			if kv.GetCreateRevision() != c.created {
				c.end(c.slot.errDeleted())
			}
		}
	}
}

// remove deletes the key. It reports the first outcome to Release, but does not give up on a refusal.
func (c *Claim) remove() {
	if c.created != 0 {
		c.removalErr = c.leave()
	}
	close(c.removed)
	c.slot.remove(c.created)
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
	if c.Err() == nil {
		c.end(ErrReleased)
	}
	if err := c.Err(); !errors.Is(err, ErrReleased) {
		return err
	}
	if errors.Is(context.Cause(ctx), ErrReleased) { // the claim's own, which has only just ended
		ctx = context.WithoutCancel(ctx)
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
	if err := c.Err(); err != nil {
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
		resp, err := retry.Send(ctx, c.slot.client, func(ctx context.Context) (*clientv3.TxnResponse, error) {
			return c.slot.client.Txn(ctx).
				If(c.Fence(), clientv3.Compare(clientv3.ModRevision(key), "=", c.modified)).
				Then(clientv3.OpPut(key, value, clientv3.WithLease(c.slot.session.Lease()))).
				Else(clientv3.OpGet(key)).
				Commit()
		})
		if err != nil {
			return err
		}
		if resp.Succeeded {
			c.modified = resp.Header.Revision
			return nil
		}
		kvs := resp.Responses[0].GetResponseRange().Kvs
		if len(kvs) == 0 || kvs[0].CreateRevision != c.created {
			c.end(c.slot.errDeleted())
			return c.Err()
		}
		c.modified = kvs[0].ModRevision
	}
}
