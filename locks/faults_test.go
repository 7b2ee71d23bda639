package locks_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/locks"
)

func TestDeadline(t *testing.T) {
	eachLock(t, func(r rig) {
		link := must.Get(r.sandbox.Link())
		holder, waiter, newcomer := r.lock(lab.Via(link.Endpoints()...)), r.lock(lab.Via(link.Endpoints()...)), r.lock(lab.Via(link.Endpoints()...))
		held := r.acquire(holder)
		ctx, giveUp := context.WithCancel(r.ctx)
		waiting := libtest.Go(ctx, waiter.Acquire)
		waiting.StaysBlocked(r)

		link.Stall()
		giveUp()
		_, err := waiting.Wait()
		libtest.Is(r, err, context.Canceled)
		_, err = newcomer.Acquire(r.briefly())
		libtest.Is(r, err, context.DeadlineExceeded)
		libtest.Is(r, held.Release(r.briefly()), context.DeadlineExceeded)

		link.Resume()
		r.release(r.acquire(r.lock()))
		r.awaitKeys(0)
	})
}

func TestLostRequestOrReply(t *testing.T) {
	eachLock(t, func(r rig) {
		var fault libtest.Fault
		lock, rival := r.lock(fault.Option()), r.lock()
		for _, meddle := range []func(libtest.Send) error{
			func(libtest.Send) error { return libtest.ErrBroken },
			func(libtest.Send) error { return rpctypes.ErrGRPCRequestTooManyRequests },
			func(send libtest.Send) error { _ = send(); return libtest.ErrBroken },
		} {
			for _, match := range []func(*pb.RequestOp) bool{libtest.Puts, libtest.Deletes} {
				fault.Next(match, meddle)
				held := r.acquire(lock)
				if !r.owns(held) {
					r.Fatal("the holder does not own its key")
				}
				r.release(held)
				if !fault.Struck() {
					r.Fatal("the fault missed")
				}
				r.release(r.acquire(rival))
			}
		}
	})
}

func TestJoinThatLandsAfterTheReleaseIsSweptAway(t *testing.T) {
	eachLock(t, func(r rig) {
		var fault libtest.Fault
		lock := r.lock(fault.Option())
		late := fault.Delay(libtest.Puts)
		r.release(r.acquire(lock))
		land := <-late
		libtest.Is(r, land(), nil)
		r.release(r.acquire(r.lock()))

		// The sweeper leaves alone a key that is in use.
		held := r.acquire(lock)
		libtest.Is(r, land(), nil)
		libtest.Go(r.ctx, r.lock().Acquire).StaysBlocked(r)
		r.release(held)
	})
}

func TestDeleteThatLandsAfterTheNextAcquisitionIsHarmless(t *testing.T) {
	eachLock(t, func(r rig) {
		var fault libtest.Fault
		lock := r.lock(fault.Option())
		late := fault.Delay(libtest.Deletes)
		r.release(r.acquire(lock))
		held := r.acquire(lock)
		libtest.Is(r, (<-late)(), nil)
		if !r.owns(held) {
			r.Fatal("the late delete took the new holder's key")
		}
		r.release(held)
	})
}

func TestNextAcquisitionWaitsForADeleteInFlight(t *testing.T) {
	eachLock(t, func(r rig) {
		var fault libtest.Fault
		lock, land := r.lock(fault.Option()), make(chan struct{})
		held := r.acquire(lock)
		ctx, giveUp := context.WithCancel(r.ctx)
		fault.Next(libtest.Deletes, func(libtest.Send) error {
			fault.Next(libtest.Deletes, func(send libtest.Send) error { <-land; return send() })
			giveUp()
			return context.Canceled
		})
		libtest.Is(r, held.Release(ctx), context.Canceled)
		next := libtest.Go(r.ctx, lock.Acquire)
		next.StaysBlocked(r)
		close(land)
		r.release(must.Get(next.Wait()))
	})
}

func TestRefusedWritesAreReportedAndLeaveNoKey(t *testing.T) {
	eachLock(t, func(r rig) {
		var fault libtest.Fault
		lock := r.lock(fault.Option())
		fault.Next(libtest.Deletes, func(libtest.Send) error { return rpctypes.ErrGRPCPermissionDenied })
		libtest.Is(r, r.acquire(lock).Release(r.ctx), rpctypes.ErrPermissionDenied)
		r.awaitKeys(0)

		fault.Next(libtest.Puts, func(send libtest.Send) error { _ = send(); return rpctypes.ErrGRPCNoSpace })
		_, err := lock.Acquire(r.ctx)
		libtest.Is(r, err, rpctypes.ErrNoSpace)
		r.awaitKeys(0)
	})
}

// Callers that share sessions contend while writes are lost, or land up to 50 ms late.
func TestContendThroughLateWrites(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes long")
	}
	eachLock(t, func(r rig) {
		var mu sync.Mutex
		random := rand.New(rand.NewPCG(1, 2))
		var contenders []locks.Lock
		var faults [3]libtest.Fault
		for i := range faults {
			var arm func()
			arm = func() {
				mu.Lock()
				defer mu.Unlock()
				delay, skip := time.Duration(random.Int64N(int64(50*time.Millisecond))), random.IntN(3) > 0
				writes := func(op *pb.RequestOp) bool { return libtest.Puts(op) || libtest.Deletes(op) }
				faults[i].Next(writes, func(send libtest.Send) error {
					defer arm()
					if skip {
						return send()
					}
					time.AfterFunc(delay, func() { _ = send() })
					return libtest.ErrBroken
				})
			}
			arm()
			lock := r.lock(faults[i].Option())
			contenders = append(contenders, lock, lock)
		}
		libtest.Is(r, r.contend(contenders...), nil)
		r.awaitKeys(0)
	})
}
