package locks_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.etcd.io/etcd/client/v3/namespace"

	"github.com/etcdlab/etcdlab/election"
	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

// plainSession opens a session on a client such as users make.
func plainSession(t testing.TB, endpoints []string, options ...lab.Option) *session.Session {
	return must.Get(session.NewKeeper(libtest.PlainClient(t, endpoints, options...)).Open(labtest.Context(t), libtest.LongTTL))
}

func TestKeysThatARestoreBringsBackAreSweptAway(t *testing.T) {
	t.Parallel()
	ctx, cluster := labtest.Context(t), labtest.Start(t, 1)
	var fault libtest.Fault
	s := plainSession(t, cluster.Endpoints(), fault.Option())
	client := s.Client()
	var releases []func(context.Context) error
	for name, kind := range kindsByName {
		releases = append(releases, must.Get(kind(s, "ours/"+name).Acquire(ctx)).Release)
	}
	releases = append(releases, must.Get(election.New(s, "ours/election").Campaign(ctx, "me")).Resign)
	again := must.Get(queue(s, "again").Acquire(ctx))
	stock := must.Get(concurrency.NewSession(client, concurrency.WithLease(s.Lease())))
	defer stock.Orphan()
	mutex := concurrency.NewMutex(stock, "theirs/mutex")
	libtest.Is(t, mutex.Lock(ctx), nil)
	must.Get(client.Put(ctx, fmt.Sprintf("theirs/data/%x", s.Lease()), "", clientv3.WithLease(s.Lease())))
	kept := must.Get(queue(s, "kept").Acquire(ctx))

	backup := must.Get(cluster.Snapshot(ctx))
	for _, release := range append(releases, again.Release, mutex.Unlock) {
		libtest.Is(t, release(ctx), nil)
	}
	must.Get(cluster.Restore(ctx, backup))

	fault.Next(libtest.Puts, func(libtest.Send) error { return libtest.ErrBroken }) // so the old key could pass for this join's
	if token := must.Get(queue(s, "again").Acquire(ctx)).Token(); token <= again.Token() {
		t.Errorf("token %d came after %d", token, again.Token())
	}
	must.Get(queue(plainSession(t, cluster.Endpoints()), "ours/queue").Acquire(ctx))
	libtest.AwaitKeys(t, client, "ours/", 1)
	libtest.AwaitKeys(t, client, "theirs/", 2) // stock's is back for good, and is not ours to delete
	libtest.Is(t, kept.Release(ctx), nil)
}

func TestLateJoinIsSweptAwayInANamespace(t *testing.T) {
	t.Parallel()
	r := newRig(t, queue)
	var fault libtest.Fault
	client := labtest.Client(t, r.sandbox, fault.Option())
	client.KV = namespace.NewKV(client.KV, r.sandbox.Prefix)
	late := fault.Delay(libtest.Puts)
	r.release(r.acquire(queue(must.Get(session.NewKeeper(client).Open(r.ctx, libtest.LongTTL)), "jobs")))
	libtest.Is(t, (<-late)(), nil)
	r.awaitKeys(0)
}

func TestJoinThatIsCancelledInFlightLeavesNoKey(t *testing.T) {
	eachSide(t, func(r rig) {
		var fault libtest.Fault
		ctx, giveUp := context.WithCancel(r.ctx)
		fault.Next(libtest.Puts, func(send libtest.Send) error {
			libtest.Is(r, send(), nil)
			giveUp()
			time.Sleep(10 * time.Millisecond)
			return context.Canceled
		})
		_, err := r.kind(r.session(fault.Option()), r.name).Acquire(ctx)
		libtest.Is(r, err, context.Canceled)
		r.awaitKeys(0)
	})
}

// It is not parallel, for it counts the process's goroutines.
func TestFullEtcdCostsNothingThatLasts(t *testing.T) {
	ctx, cluster := labtest.Context(t), labtest.Start(t, 1)
	var meter wire.Meter
	s := plainSession(t, cluster.Endpoints(), lab.Tap(meter.Hook))
	held := must.Get(queue(s, "held").Acquire(ctx))
	must.Get(pb.NewMaintenanceClient(s.Client().ActiveConnection()).Alarm(ctx,
		&pb.AlarmRequest{Action: pb.AlarmRequest_ACTIVATE, Alarm: pb.AlarmType_NOSPACE, MemberID: cluster.Members()[0].ID()}))
	libtest.Is(t, held.Release(ctx), nil)

	tries := 2000
	if testing.Short() {
		tries = 100
	}
	before := runtime.NumGoroutine()
	meter.Take()
	for _, err := range together(tries, func(i int) error {
		_, err := []newLock{queue, valued, reader, cas}[i%4](s, fmt.Sprint("order/", i)).TryAcquire(ctx)
		return err
	}) {
		libtest.Is(t, err, rpctypes.ErrNoSpace)
	}
	labtest.Eventually(t, "the goroutines have ended", func() bool { return runtime.NumGoroutine() < before+20 })
	if watches := meter.Take()[wire.Watch]; watches > 0 {
		t.Errorf("%d watches", watches)
	}
}

// together makes n calls at once, and returns their errors.
func together(n int, call func(int) error) []error {
	errs := make([]error, n)
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { errs[i] = call(i) })
	}
	calls.Wait()
	return errs
}

func TestTryIsNotOvertakenWhileItWaitsForCleanUp(t *testing.T) {
	eachLock(t, func(r rig) {
		var fault libtest.Fault
		lock, land := r.lock(fault.Option()), make(chan struct{})
		held := r.acquire(lock)
		fault.Next(libtest.Deletes, func(send libtest.Send) error { <-land; return send() })
		go held.Release(r.ctx) //nolint:errcheck // the try shows that it worked
		labtest.Eventually(r, "the release is on its way", fault.Struck)
		try := libtest.Go(r.ctx, lock.TryAcquire)
		try.StaysBlocked(r)
		acquire := libtest.Go(r.ctx, lock.Acquire)
		acquire.StaysBlocked(r)
		close(land)
		r.release(must.Get(try.Wait()))
		must.Get(acquire.Wait())
	})
}

// Whichever of the two comes first, the try returns while the other still holds or waits.
func TestTryNeverWaitsOutAHoldOnItsSession(t *testing.T) {
	t.Parallel()
	r := newRig(t, queue)
	lock := r.lock()
	for range 10 {
		try, acquire := libtest.Go(r.ctx, lock.TryAcquire), libtest.Go(r.ctx, lock.Acquire)
		if held, err := try.Wait(); !errors.Is(err, locks.ErrBusy) {
			r.release(must.Get(held, err))
		}
		r.release(must.Get(acquire.Wait()))
	}
}

func TestWaitsAndHoldsReachTheHook(t *testing.T) {
	eachLock(t, func(r rig) {
		events := make(chan string, 10)
		keeper := session.NewKeeperWith(r.outside, session.WithHook(func(e session.Event) {
			if e.Name == r.name && e.Duration > 0 {
				events <- fmt.Sprint(e.Kind, " ", e.Err != nil, " ", e.Cause)
			}
		}))
		lock := r.kind(must.Get(keeper.Open(r.ctx, libtest.LongTTL)), r.name)
		held := r.acquire(lock)
		_, _ = lock.TryAcquire(r.ctx)
		r.release(held)
		r.release(held)
		r.acquire(lock)
		must.Get(r.outside.Delete(r.ctx, r.name, clientv3.WithPrefix()))
		got := []string{<-events, <-events, <-events, <-events, <-events}
		if want := []string{"waited false ", "waited true ", "held false ", "waited false ", "held true key_deleted"}; !slices.Equal(got, want) {
			r.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestUnansweredJoinLeavesStocksKeyOnTheSameLeaseAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, queue)
	var fault libtest.Fault
	s := r.session(fault.Option())
	stock := must.Get(concurrency.NewSession(s.Client(), concurrency.WithLease(s.Lease())))
	defer stock.Orphan()
	libtest.Is(t, concurrency.NewMutex(stock, r.name).Lock(r.ctx), nil)

	fault.Next(libtest.Puts, func(libtest.Send) error { return libtest.ErrBroken })
	if _, err := locks.New(s, r.name, locks.WithValue("me")).Acquire(r.ctx); err == nil {
		t.Error("entered while stock's mutex held")
	}
	r.awaitKeys(1)
}

func TestRestoredKeyIsSweptAwayInANamespace(t *testing.T) {
	libtest.Long(t)
	ctx, cluster := labtest.Context(t), labtest.Start(t, 1)
	client := libtest.PlainClient(t, cluster.Endpoints())
	client.KV = namespace.NewKV(client.KV, "team/")
	held := must.Get(queue(must.Get(session.NewKeeper(client).Open(ctx, libtest.LongTTL)), "jobs").Acquire(ctx))
	backup := must.Get(cluster.Snapshot(ctx))
	libtest.Is(t, held.Release(ctx), nil)
	must.Get(cluster.Restore(ctx, backup))
	libtest.AwaitKeys(t, libtest.PlainClient(t, cluster.Endpoints()), "team/", 0)
}
