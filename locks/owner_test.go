package locks_test

import (
	"context"
	"testing"

	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

func TestOwnerNestsAndExcludesOtherOwners(t *testing.T) {
	eachLock(t, func(r rig) {
		lock := r.lock()
		owner, other := locks.NewOwner(lock), locks.NewOwner(lock)
		outer, inner := r.acquire(owner), must.Get(owner.TryAcquire(r.ctx))
		if outer.Token() != inner.Token() {
			r.Errorf("tokens %d and %d", outer.Token(), inner.Token())
		}
		waiting := []*libtest.Call[*locks.Held]{libtest.Go(r.ctx, other.Acquire), libtest.Go(r.ctx, other.Acquire)}

		r.release(outer)
		r.release(outer) // counts once
		libtest.Is(r, context.Cause(outer.Context()), locks.ErrReleased)
		libtest.Is(r, inner.Err(), nil)
		waiting[0].StaysBlocked(r)
		_, err := other.TryAcquire(r.ctx)
		libtest.Is(r, err, locks.ErrBusy)
		_, err = other.Acquire(r.briefly())
		libtest.Is(r, err, context.DeadlineExceeded)

		r.release(inner)
		first, second := must.Get(waiting[0].Wait()), must.Get(waiting[1].Wait())
		r.release(first)
		r.release(second)
		r.awaitKeys(0)
	})
}

func TestOwnerIsToldOfALossAtEveryLevel(t *testing.T) {
	t.Parallel()
	r := newRig(t, queue)
	s := r.session()
	owner := locks.NewOwner(queue(s, r.name))
	outer, inner := r.acquire(owner), r.acquire(owner)
	must.Get(r.outside.Revoke(r.ctx, s.Lease()))
	libtest.Is(t, libtest.AwaitEnd(inner.Context(), t), session.ErrLost)
	_, err := owner.Acquire(r.ctx)
	libtest.Is(t, err, session.ErrLost)
	libtest.Is(t, inner.Release(r.ctx), session.ErrLost)
	libtest.Is(t, outer.Release(r.ctx), session.ErrLost)
}
