package locks

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/etcdlab/etcdlab/internal/client/await"
)

// An Owner makes a lock re-entrant: while it holds the lock, acquiring through it succeeds at once,
// with the same token and no request. Each acquisition is released by itself, in any order, and the
// last one frees the lock. Whoever has the Owner is the owner, whatever its goroutine, so make one
// for each task and pass it down. Two Owners exclude each other as any two callers do.
type Owner struct {
	lock Lock

	mu        sync.Mutex
	acquiring chan struct{} // closed when the call that is acquiring the lock returns
	held      *Held
	depth     int
}

// NewOwner returns an owner of the lock, which does not hold it yet.
func NewOwner(lock Lock) *Owner { return &Owner{lock: lock} }

// Acquire implements [Lock]. Once the lock is lost, it fails until every level has been released.
func (o *Owner) Acquire(ctx context.Context) (*Held, error) {
	for {
		held, other, err := o.enter(ctx, o.lock.Acquire)
		if other == nil {
			return held, err
		}
		if _, err := await.Receive(ctx, other); err != nil {
			return nil, ctx.Err()
		}
	}
}

// TryAcquire implements [Lock].
func (o *Owner) TryAcquire(ctx context.Context) (*Held, error) {
	held, other, err := o.enter(ctx, o.lock.TryAcquire)
	if other != nil {
		return nil, fmt.Errorf("%w for this owner", ErrBusy)
	}
	return held, err
}

// enter adds a level, unless another call is acquiring the lock; then it returns what to wait for.
func (o *Owner) enter(ctx context.Context, acquire func(context.Context) (*Held, error)) (_ *Held, other <-chan struct{}, _ error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.acquiring != nil {
		return nil, o.acquiring, nil
	}
	if o.depth == 0 {
		o.acquiring = make(chan struct{})
		o.mu.Unlock()
		held, err := acquire(ctx)
		o.mu.Lock()
		close(o.acquiring)
		if o.acquiring, o.held = nil, held; err != nil {
			return nil, nil, err
		}
	} else if err := o.held.Err(); err != nil {
		return nil, nil, fmt.Errorf("acquire %q again: %w", o.held.name, err)
	}
	o.depth++
	l := &level{Ownership: o.held.claim, leave: sync.OnceValue(o.leave)}
	l.ctx, l.end = context.WithCancelCause(o.held.Context())
	return &Held{o.held.name, l}, nil, nil
}

func (o *Owner) leave() (last bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.depth--
	return o.depth == 0
}

// A level is one of an owner's acquisitions.
type level struct {
	Ownership
	ctx   context.Context
	end   context.CancelCauseFunc
	leave func() (last bool)
}

func (l *level) Context() context.Context { return l.ctx }

func (l *level) Err() error {
	if err := l.Ownership.Err(); err != nil {
		l.end(err)
	}
	return context.Cause(l.ctx)
}

func (l *level) Release(ctx context.Context) error {
	if l.Err() == nil {
		l.end(ErrReleased)
	}
	if l.leave() {
		return l.Ownership.Release(ctx)
	}
	if err := l.Err(); !errors.Is(err, ErrReleased) {
		return err
	}
	return nil
}
