package locks_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/locks/lockstest"
	"github.com/etcdlab/etcdlab/session"
)

// A world is one lock name, on the fake or on etcd.
type world struct {
	rig
	lock, reader func() locks.Lock
	lose         func()
	waiting      func() int // nil for a lock that has no queue
}

func fakeWorld(t *testing.T) world {
	fake := new(lockstest.Fake)
	return world{
		rig:     rig{TB: t, ctx: labtest.Context(t)},
		lock:    func() locks.Lock { return fake.Lock("jobs") },
		reader:  func() locks.Lock { return fake.Reader("jobs") },
		lose:    func() { fake.Lose("jobs") },
		waiting: func() int { return fake.Waiting("jobs") },
	}
}

func realWorld(kind newLock, queues bool) func(*testing.T) world {
	return func(t *testing.T) world {
		r := newRig(t, kind)
		w := world{rig: r, lock: func() locks.Lock { return r.lock() }, reader: r.reader, lose: func() {
			must.Get(r.outside.Revoke(r.ctx, r.contenders()[0].Lease))
		}}
		if queues {
			w.waiting = func() int {
				return len(slices.DeleteFunc(r.contenders(), func(c locks.Contender) bool { return c.Holds }))
			}
		}
		return w
	}
}

// queueUp starts an acquisition, and returns once it waits.
func (w world) queueUp(ctx context.Context, lock locks.Lock) *libtest.Call[*locks.Held] {
	if w.waiting == nil {
		return libtest.Go(ctx, lock.Acquire)
	}
	before := w.waiting()
	call := libtest.Go(ctx, lock.Acquire)
	labtest.Eventually(w, "the caller waits", func() bool { return w.waiting() > before })
	return call
}

var errWork = errors.New("the work failed")

var conformance = map[string]func(world){
	"one holder at a time, with growing tokens": func(w world) {
		libtest.Is(w, w.contend(w.lock(), w.lock(), w.lock()), nil)
	},
	"a try does not wait": func(w world) {
		held := must.Get(w.lock().TryAcquire(w.ctx))
		_, err := w.lock().TryAcquire(w.ctx)
		libtest.Is(w, err, locks.ErrBusy)
		w.release(held)
		must.Get(w.lock().TryAcquire(w.ctx))
	},
	"the context bounds only the wait": func(w world) {
		ctx, cancel := context.WithCancel(w.ctx)
		held := must.Get(w.lock().Acquire(ctx))
		quitter := w.queueUp(ctx, w.lock())
		cancel()
		_, err := quitter.Wait()
		libtest.Is(w, err, context.Canceled)
		libtest.Is(w, held.Err(), nil)
		w.release(held)
		_, err = w.lock().Acquire(ctx)
		libtest.Is(w, err, context.Canceled)
		w.acquire(w.lock())
	},
	"a second release is harmless": func(w world) {
		first := w.acquire(w.lock())
		w.release(first)
		libtest.Is(w, context.Cause(first.Context()), locks.ErrReleased)
		w.acquire(w.lock())
		w.release(first)
		_, err := w.lock().TryAcquire(w.ctx)
		libtest.Is(w, err, locks.ErrBusy)
	},
	"first come, first served": func(w world) {
		if w.waiting == nil {
			w.Skip("it has no queue")
		}
		held := w.acquire(w.lock())
		for _, call := range []*libtest.Call[*locks.Held]{w.queueUp(w.ctx, w.lock()), w.queueUp(w.ctx, w.lock()), w.queueUp(w.ctx, w.lock())} {
			w.release(held)
			held = must.Get(call.Wait())
		}
	},
	"readers share, but not with a writer": func(w world) {
		first, second := w.acquire(w.reader()), must.Get(w.reader().TryAcquire(w.ctx))
		writer := w.queueUp(w.ctx, w.lock())
		w.release(first)
		writer.StaysBlocked(w)
		w.release(second)
		must.Get(writer.Wait())
		_, err := w.reader().TryAcquire(w.ctx)
		libtest.Is(w, err, locks.ErrBusy)
	},
	"a loss is told, and lets the next in": func(w world) {
		held := w.acquire(w.lock())
		waiter := w.queueUp(w.ctx, w.lock())
		w.lose()
		libtest.Is(w, libtest.AwaitEnd(held.Context(), w), session.ErrLost)
		libtest.Is(w, held.Release(w.ctx), session.ErrLost)
		if next := must.Get(waiter.Wait()); next.Token() <= held.Token() || next.Err() != nil {
			w.Errorf("after token %d came %d, with error %v", held.Token(), next.Token(), next.Err())
		}
	},
	"Do holds during the work, and releases after an error or a panic": func(w world) {
		lock := w.lock()
		libtest.Is(w, locks.Do(w.ctx, lock, func(context.Context, *locks.Held) error {
			_, err := w.lock().TryAcquire(w.ctx)
			libtest.Is(w, err, locks.ErrBusy)
			return errWork
		}), errWork)
		func() {
			defer func() { libtest.Is(w, recover().(error), errWork) }()
			_ = locks.Do(w.ctx, lock, func(context.Context, *locks.Held) error { panic(errWork) })
		}()
		must.Get(w.lock().TryAcquire(w.ctx))
	},
	"Do stops the work at a loss": func(w world) {
		libtest.Is(w, locks.Do(w.ctx, w.lock(), func(ctx context.Context, _ *locks.Held) error {
			w.lose()
			libtest.Is(w, libtest.AwaitEnd(ctx, w), session.ErrLost)
			return nil
		}), session.ErrLost)
	},
	"Do keeps the lock until cancelled work has stopped": func(w world) {
		outer, cancel := context.WithCancel(w.ctx)
		defer cancel()
		libtest.Is(w, locks.Do(outer, w.lock(), func(ctx context.Context, held *locks.Held) error {
			cancel()
			libtest.Is(w, libtest.AwaitEnd(ctx, w), context.Canceled)
			return held.Err()
		}), nil)
		w.acquire(w.lock())
	},
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for subject, newWorld := range map[string]func(*testing.T) world{
		"fake": fakeWorld, "queue": realWorld(queue, true), "cas": realWorld(cas, false),
	} {
		for name, test := range conformance {
			t.Run(subject+"/"+name, func(t *testing.T) {
				t.Parallel()
				test(newWorld(t))
			})
		}
	}
}
