package locks_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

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
		r.release(must.Get(survivor.Wait()))
		r.awaitKeys(0)
	})
}

// Only the oldest of a client's waiters watches for deaths, so each has to pass that duty on.
func TestWaiterOutlivesEverybodyAheadOnItsOwnClient(t *testing.T) {
	t.Parallel()
	r := newRig(t, queue)
	holder, keeper := r.session(), session.NewKeeper(labtest.Client(t, r.sandbox))
	r.acquire(queue(holder, r.name))
	var doomed []*session.Session
	for i := range 8 {
		doomed = append(doomed, must.Get(keeper.Open(r.ctx, libtest.LongTTL)))
		r.join(r.ctx, queue(doomed[i], r.name), i+2)
	}
	survivor := r.join(r.ctx, queue(must.Get(keeper.Open(r.ctx, libtest.LongTTL)), r.name), 10)
	for _, s := range doomed { // behind their backs
		must.Get(r.outside.Revoke(r.ctx, s.Lease()))
	}
	survivor.StaysBlocked(t)
	libtest.Is(t, holder.Close(r.ctx), nil)
	r.release(must.Get(survivor.Wait()))
}

func TestReleaseGoesThroughThoughItsHandoffIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, queue)
	var fault libtest.Fault
	held := r.acquire(r.lock())
	second, third := r.join(r.ctx, r.lock(fault.Option()), 2), r.join(r.ctx, r.lock(), 3)
	r.release(held)
	held = must.Get(second.Wait())
	fault.Next(libtest.Deletes, func(libtest.Send) error { return rpctypes.ErrGRPCNoSpace })
	r.release(held)
	if must.Get(third.Wait()); !fault.Struck() {
		t.Error("the fault missed")
	}
}

// Hand-offs are dropped when etcd is slow, so it takes the first run that is quick enough.
func TestHandoffsGoOnPastAWaiterThatGaveUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, queue)
	lock := []locks.Lock{r.lock(), r.lock(), r.lock(), r.lock(), r.lock()}
	labtest.Eventually(t, "the last one gets a hand-off", func() bool {
		ctx, giveUp := context.WithCancel(r.ctx)
		held := r.acquire(lock[0])
		second, third := r.join(r.ctx, lock[1], 2), r.join(r.ctx, lock[2], 3)
		r.join(ctx, lock[3], 4)
		fifth := r.join(r.ctx, lock[4], 5)
		r.release(held)
		r.release(must.Get(second.Wait())) // its hand-off lists the one that is about to give up
		held = must.Get(third.Wait())
		giveUp()
		r.awaitKeys(2)
		r.release(held)
		defer r.release(must.Get(fifth.Wait()))
		time.Sleep(200 * time.Millisecond) // it may have read the queue itself just before
		return must.Get(r.outside.Get(r.ctx, r.contenders()[0].Key)).Kvs[0].Version == 2
	})
}

// A read of a long queue has no leases, so data can pass for a contender until it is read in full.
func TestDataThatLooksLikeAContenderBlocksNobody(t *testing.T) {
	t.Parallel()
	r := newRig(t, queue)
	held := r.acquire(r.lock())
	for i := range 40 {
		must.Get(r.outside.Put(r.ctx, fmt.Sprintf("%s/%016x", r.name, i), "data"))
	}
	waiters := []*libtest.Call[*locks.Held]{r.join(r.ctx, r.lock(), 2), r.join(r.ctx, r.lock(), 3)}
	for _, waiter := range waiters {
		waiter.StaysBlocked(t)
		r.release(held)
		held = must.Get(waiter.Wait())
	}
}

// etcd counts a whole range to read any of it, so a crowd whose joins all did would cost the square of its size.
func TestCrowdOnOneClientJoinsWithoutReadingTheQueue(t *testing.T) {
	libtest.Long(t)
	const crowd = 300
	r := newRig(t, queue)
	var meter wire.Meter
	var reading atomic.Int64
	keeper := session.NewKeeper(labtest.Client(t, r.sandbox, lab.Tap(wire.Join(meter.Hook, func(m wire.Message) error {
		if txn, ok := m.Body.(*pb.TxnRequest); ok && slices.ContainsFunc(txn.Success, libtest.Puts) && txn.Success[0].GetRequestRange() != nil {
			reading.Add(1)
		}
		return nil
	}))))
	held := r.acquire(r.lock())
	var waiters []locks.Lock
	for range crowd {
		waiters = append(waiters, queue(must.Get(keeper.Open(r.ctx, libtest.LongTTL)), r.name))
	}
	var turns errgroup.Group
	for _, lock := range waiters {
		turns.Go(func() error { return takeOnce(r.ctx, lock) })
	}
	r.awaitKeys(crowd + 1)
	if joins, gets := reading.Load(), meter.Take()[wire.Get]; joins == 0 || joins > crowd/3 || gets > crowd/3 {
		t.Errorf("%d waiters made %d joins that read the queue, and %d other reads", crowd, joins, gets)
	}
	r.release(held)
	libtest.Is(t, turns.Wait(), nil)
}
