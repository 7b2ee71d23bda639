package locks_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

func TestQueueIsFirstComeFirstServed(t *testing.T) {
	each(t, func(r rig) {
		held := r.acquire(r.lock())
		var waiters []*libtest.Call[*locks.Held]
		joins := make([]atomic.Int64, 6)
		for i := range joins {
			waiters = append(waiters, libtest.Go(r.ctx, r.lock(lab.Tap(func(m wire.Message) error {
				for put := range m.Puts() {
					joins[i].CompareAndSwap(0, put.Revision)
				}
				return nil
			})).Acquire))
			r.awaitKeys(i + 2)
		}
		for i, waiter := range waiters {
			r.release(held)
			if held = must.Get(waiter.Wait()); int64(held.Token()) != joins[i].Load() {
				r.Errorf("token %d, but joined at revision %d", held.Token(), joins[i].Load())
			}
		}
	}, "queue")
}

// It is not parallel, for the other tests' compactions would cost requests.
func TestQueueRequests(t *testing.T) {
	r := newRig(t, queue)
	var meter, idleMeter wire.Meter
	lock := r.lock(lab.Tap(meter.Hook))
	r.release(r.acquire(lock))
	if got := meter.Take(); got[wire.Txn] != 2 || got[wire.Get] != 0 || got[wire.Watch] > 1 { // a slow test makes a long hold
		t.Errorf("uncontended: %v", got)
	}

	if testing.Short() {
		return
	}

	// Time costs nothing, although it is long enough for a quiet watch to be suspected.
	held := r.acquire(r.lock(lab.Tap(idleMeter.Hook)))
	waiter := libtest.Go(r.ctx, lock.Acquire)
	time.Sleep(3500 * time.Millisecond)
	r.release(held)
	r.release(must.Get(waiter.Wait()))
	if got := meter.Take(); got.Total() > 6 {
		t.Errorf("contended: %v", got)
	}
	if got := idleMeter.Take(); got.Total() != 3 {
		t.Errorf("long hold: %v", got)
	}

	alone := r.acquire(r.lock(lab.Tap(idleMeter.Hook))) // the newest revision is now its own
	time.Sleep(3500 * time.Millisecond)
	r.release(alone)
	if got := idleMeter.Take(); got.Total() != 3 {
		t.Errorf("long hold on an idle cluster: %v", got)
	}
}

func TestDeadWaiterNeverHolds(t *testing.T) {
	eachQueue(t, func(r rig) {
		held, s := r.acquire(r.lock()), r.session()
		waiter := libtest.Go(r.ctx, r.kind(s, r.name).Acquire)
		r.awaitKeys(2)
		must.Get(r.outside.Revoke(r.ctx, s.Lease()))
		r.release(held)
		_, err := waiter.Wait()
		libtest.Is(r, err, session.ErrLost)
	})
}

func TestStuckWaiterIsTold(t *testing.T) {
	eachQueue(t, func(r rig) {
		r.acquire(r.lock())
		s := libtest.Session(r, r.sandbox, 6*time.Second)
		waiter := libtest.Go(r.ctx, r.kind(s, r.name).Acquire)
		r.awaitKeys(2)
		must.Get(r.outside.Revoke(r.ctx, s.Lease()))
		_, err := waiter.Wait()
		libtest.Is(r, err, session.ErrLost)
	})
}

func TestLateWatch(t *testing.T) {
	eachQueue(t, func(r rig) {
		holder := r.lock()
		held := r.acquire(holder)
		var fault libtest.Fault
		var again *libtest.Call[*locks.Held]
		fault.Next(libtest.Puts, func(send libtest.Send) error {
			defer func() { // the holder leaves, and is back under the same key before the watch begins
				_ = held.Release(r.ctx)
				again = libtest.Go(r.ctx, holder.Acquire)
				r.awaitKeys(2)
			}()
			return send()
		})
		r.release(r.acquire(r.kind(r.session(fault.Option()), r.name)))
		must.Get(again.Wait())
	})
}

func TestWaiterDoesNotTrustAMemberThatLags(t *testing.T) {
	t.Parallel()
	r := newRig(t, queue)
	held := r.acquire(r.lock())
	var staleReads atomic.Int64
	lagging := grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, request, reply any,
		conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		if read, ok := request.(*pb.RangeRequest); ok && read.Serializable {
			staleReads.Add(1)
			reply.(*pb.RangeResponse).Header = &pb.ResponseHeader{Revision: int64(held.Token())} // before the waiter joined
			return nil
		}
		return invoke(ctx, method, request, reply, conn, options...)
	})
	waiter := libtest.Go(r.ctx, r.lock(lab.Dial(lagging)).Acquire)
	r.awaitKeys(2)
	waiter.StaysBlocked(t)
	waiter.StaysBlocked(t) // after so long, it reads the queue before it enters
	r.release(held)
	if must.Get(waiter.Wait()); staleReads.Load() == 0 {
		t.Error("the fault missed")
	}
}

// The session survives such a fault, so a waiter that slept on would block the queue for good.
func TestWaiterLeavesASilentMember(t *testing.T) {
	eachQueue(t, func(r rig) {
		held := r.acquire(r.lock())
		link := must.Get(r.sandbox.Link())
		s := r.session(lab.Via(link.Endpoints()...))
		waiter := libtest.Go(r.ctx, r.kind(s, r.name).Acquire)
		r.awaitKeys(2)
		waiter.StaysBlocked(r)
		s.Client().SetEndpoints(append(s.Client().Endpoints(), must.Get(r.sandbox.Link()).Endpoints()...)...)
		link.Stall()
		r.release(held)
		r.release(must.Get(waiter.Wait()))
	})
}

func TestQueueInANamespace(t *testing.T) {
	each(t, func(r rig) {
		client := labtest.Client(r, r.sandbox)
		r.sandbox.Confine(client)
		s := must.Get(session.NewKeeper(client).Open(r.ctx, libtest.LongTTL))
		libtest.Is(r, r.contend(r.kind(s, "jobs"), r.lock()), nil)
	}, "queue")
}

func TestHolderWhoseKeyChangesItsLeaseStillExcludes(t *testing.T) {
	t.Parallel()
	r := newRig(t, queue)
	s := r.session()
	r.acquire(queue(s, r.name))
	must.Get(r.outside.Put(r.ctx, fmt.Sprintf("%s/%x", r.name, s.Lease()), "note"))
	_, err := r.lock().TryAcquire(r.ctx)
	libtest.Is(t, err, locks.ErrBusy)
}

func TestImpatientWaitersLeaveASilentMember(t *testing.T) {
	t.Parallel()
	r := newRig(t, queue)
	r.acquire(r.lock())
	var streams atomic.Int64
	waiter := r.lock(lab.Dial(grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc,
		conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption,
	) (grpc.ClientStream, error) {
		stream, err := open(ctx, desc, conn, method, options...)
		if desc.StreamName == "Watch" && streams.Add(1) == 1 {
			return silentStream{stream}, err
		}
		return stream, err
	})))
	labtest.Eventually(t, "a second stream is tried", func() bool {
		ctx, cancel := context.WithTimeout(r.ctx, 800*time.Millisecond)
		defer cancel()
		_, _ = waiter.Acquire(ctx)
		return streams.Load() > 1
	})
}

type silentStream struct{ grpc.ClientStream }

func (silentStream) SendMsg(any) error { return nil }
