package locks_test

import (
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/etcdlab/etcdlab/internal/libtest"
	"github.com/etcdlab/etcdlab/session"
)

func TestNewcomerWaitsThoughTheTailHasExpired(t *testing.T) {
	t.Parallel()
	r := newRig(t, handoff)
	held, last := r.acquire(r.lock()), r.session()
	r.join(r.ctx, handoff(last, r.name), 2)
	libtest.Is(t, last.Close(r.ctx), nil)
	reading, writing := r.join(r.ctx, r.reader(), 2), r.join(r.ctx, r.lock(), 3)
	reading.StaysBlocked(t)
	writing.StaysBlocked(t)
	r.release(held)
	r.release(libtest.Must(reading.Wait()))
	r.release(libtest.Must(writing.Wait()))
	r.awaitKeys(0)
}

func TestWaiterOutlivesEverybodyAhead(t *testing.T) {
	eachQueue(t, func(r rig) {
		var doomed []*session.Session
		for i := range 5 {
			doomed = append(doomed, r.session())
			r.join(r.ctx, r.kind(doomed[i], r.name), i+1)
		}
		survivor := r.join(r.ctx, r.lock(), 6)
		for _, i := range []int{4, 1, 0, 2, 3} {
			survivor.StaysBlocked(r)
			libtest.Is(r, doomed[i].Close(r.ctx), nil)
		}
		r.release(libtest.Must(survivor.Wait()))
		r.awaitKeys(0)
	})
}

func TestReleaseGoesThroughThoughItsBatonIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, handoff)
	var fault libtest.Fault
	held := r.acquire(r.lock())
	second, third := r.join(r.ctx, r.lock(fault.Option()), 2), r.join(r.ctx, r.lock(), 3)
	r.release(held)
	held = libtest.Must(second.Wait())
	fault.Next(libtest.Deletes, func(libtest.Send) error { return rpctypes.ErrGRPCPermissionDenied })
	r.release(held)
	if libtest.Must(third.Wait()); !fault.Struck() {
		t.Error("the fault missed")
	}
}
