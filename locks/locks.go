// Package locks provides distributed locks on etcd, with fencing tokens.
//
// No lock can stop a holder that is paused past its TTL from acting when it wakes. Where that
// matters, have the resource check the token, with a [Guard] or with [Held.Fence].
package locks

import (
	"context"
	"errors"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/claim"
)

var (
	// ErrReleased is what [Held.Err] returns after [Held.Release].
	ErrReleased = claim.ErrReleased
	// ErrBusy matches the error of a TryAcquire that would have had to wait.
	ErrBusy = claim.ErrBusy
	// ErrNoName matches the error of a lock whose name is empty.
	ErrNoName = claim.ErrNoName
)

// A Lock admits one holder at a time, also among goroutines that share it or its session.
// The exceptions are [RW.Reader] and [Owner]; no other lock is re-entrant.
type Lock interface {
	// Acquire waits until the lock is held, ctx ends or the session does. ctx bounds the wait only.
	// After an error there is nothing to release.
	Acquire(ctx context.Context) (*Held, error)
	// TryAcquire is Acquire, but waits only for etcd: rather than wait for
	// a holder or pass a waiter, it returns an error that matches [ErrBusy].
	TryAcquire(ctx context.Context) (*Held, error)
}

// recipe is a [Lock] that is won by claiming a key.
type recipe struct {
	name  string
	claim func(context.Context, claim.Mode) (*claim.Claim, error)
}

func (r *recipe) Acquire(ctx context.Context) (*Held, error)    { return r.acquire(ctx, claim.Wait) }
func (r *recipe) TryAcquire(ctx context.Context) (*Held, error) { return r.acquire(ctx, claim.Try) }

func (r *recipe) acquire(ctx context.Context, mode claim.Mode) (*Held, error) {
	c, err := r.claim(ctx, mode)
	if err != nil {
		return nil, fmt.Errorf("acquire %q: %w", r.name, err)
	}
	return &Held{r.name, c}, nil
}

// Held is one acquisition of a lock. It is safe for concurrent use.
type Held struct {
	name  string
	claim Ownership
}

// NewHeld is for other implementations of [Lock], such as the fake in package lockstest.
func NewHeld(name string, o Ownership) *Held { return &Held{name, o} }

// Ownership is what stands behind a [Held], whose methods of the same names say what these must do.
type Ownership interface {
	Token() int64
	Context() context.Context
	Err() error
	Fence() clientv3.Cmp
	Release(context.Context) error
}

// Token returns the fencing token, which is higher than that of every earlier holder
// that this one excludes. Readers that share a lock have tokens in no particular order.
func (h *Held) Token() Token { return Token(h.claim.Token()) }

// Context ends once the lock is released or may be lost; its cause is [Held.Err]. Do the guarded work under it.
func (h *Held) Context() context.Context { return h.claim.Context() }

// Err returns nil while the lock is held, and then an error that matches session.ErrLost,
// session.ErrClosed or [ErrReleased]. It reads the clock, so it is right just after a pause.
func (h *Held) Err() error { return h.claim.Err() }

// Fence returns a comparison that fences writes to etcd itself: a transaction that has it among its
// conditions fails once the lock's key is gone, and so before anybody else holds. The transaction
// needs a write or an ordinary get, or etcd answers it from one member's copy, which may be stale.
func (h *Held) Fence() clientv3.Cmp { return h.claim.Fence() }

// Release gives the lock up, and returns an error that matches session.ErrLost if it is known to have been lost.
// If ctx has already ended, it still waits a second for etcd. If it gives up, it returns
// an error, and the release goes on in the background. Calling it again is harmless.
func (h *Held) Release(ctx context.Context) error {
	if err := h.claim.Release(ctx); err != nil {
		return fmt.Errorf("release %q: %w", h.name, err)
	}
	return nil
}

// Do acquires the lock, runs work, and releases the lock, even if work panics. The context that
// work gets ends when ctx does or the lock may be lost; the lock is kept until work has returned.
//
// Do returns the error of the acquisition, or else those of the work and the release together. So
// if the lock was lost, the error matches session.ErrLost, even though work returned nil. If ctx
// has ended, the release still gets a second to reach etcd.
func Do(ctx context.Context, lock Lock, work func(ctx context.Context, held *Held) error) (err error) {
	held, err := lock.Acquire(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, held.Release(ctx)) }()
	working, cancel := await.Either(ctx, held.Context())
	defer cancel()
	return work(working, held)
}
