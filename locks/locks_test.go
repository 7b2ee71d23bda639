package locks_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

type newLock func(*session.Session, string) locks.Lock

func queue(s *session.Session, name string) locks.Lock  { return locks.New(s, name) }
func reader(s *session.Session, name string) locks.Lock { return locks.NewRW(s, name).Reader() }
func valued(s *session.Session, name string) locks.Lock {
	return locks.New(s, name, locks.WithValue("a value"))
}

func cas(s *session.Session, name string) locks.Lock {
	return locks.NewCAS(s, name, 20*time.Millisecond)
}

var kindsByName = map[string]newLock{"cas": cas, "queue": queue, "valued": valued, "reader": reader}

// A rig is one lock name on the shared etcd.
type rig struct {
	testing.TB
	ctx     context.Context
	sandbox *lab.Sandbox
	outside *clientv3.Client
	name    string
	kind    newLock // the one under test
	rival   newLock // one that excludes it
}

func newRig(t testing.TB, kind newLock) rig {
	sandbox := labtest.Sandbox(t)
	return rig{t, labtest.Context(t), sandbox, labtest.Client(t, sandbox), sandbox.Prefix + "jobs", kind, kind}
}

func eachLock(t *testing.T, test func(rig)) { each(t, test, "cas", "queue", "valued") }

// eachSide adds the readers of the read-write lock.
func eachSide(t *testing.T, test func(rig)) { each(t, test, "cas", "queue", "reader") }

func eachQueue(t *testing.T, test func(rig)) { each(t, test, "queue", "reader") }

func each(t *testing.T, test func(rig), kinds ...string) {
	t.Parallel()
	for _, name := range kinds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, kindsByName[name])
			if name == "reader" {
				r.rival = queue
			}
			test(r)
		})
	}
}

func (r rig) session(options ...lab.Option) *session.Session {
	return libtest.Session(r, r.sandbox, libtest.LongTTL, options...)
}

// lock returns a rival on a session of its own.
func (r rig) lock(options ...lab.Option) locks.Lock { return r.rival(r.session(options...), r.name) }

func (r rig) acquire(lock locks.Lock) *locks.Held {
	r.Helper()
	held, err := lock.Acquire(r.ctx)
	libtest.Is(r, err, nil)
	return held
}

func (r rig) release(held *locks.Held) {
	r.Helper()
	libtest.Is(r, held.Release(r.ctx), nil)
}

func (r rig) contenders() []locks.Contender {
	return must.Get(locks.Contenders(r.ctx, r.outside, r.name))
}

// awaitKeys waits until n contenders have a key. For none, it wants no key of any kind.
func (r rig) awaitKeys(n int) {
	r.Helper()
	if n == 0 {
		libtest.AwaitKeys(r, r.outside, r.name, 0)
	}
	labtest.Eventually(r, "the contenders are as expected", func() bool { return len(r.contenders()) == n })
}

func (r rig) owns(held *locks.Held) bool {
	return must.Get(r.outside.Txn(r.ctx).If(held.Fence()).Then(clientv3.OpGet(r.name)).Commit()).Succeeded
}

func (r rig) briefly() context.Context {
	ctx, cancel := context.WithTimeout(r.ctx, 100*time.Millisecond)
	r.Cleanup(cancel)
	return ctx
}

// contend has each lock taken ten times, and wants one holder at a time and growing tokens.
func (r rig) contend(contenders ...locks.Lock) error {
	var inside, last atomic.Int64
	threads, ctx := errgroup.WithContext(r.ctx)
	for _, lock := range contenders {
		threads.Go(func() error {
			for range 10 {
				held, err := lock.Acquire(ctx)
				if err != nil {
					return err
				}
				if token := int64(held.Token()); inside.Add(1) > 1 || last.Swap(token) >= token {
					return errOverlap
				}
				time.Sleep(time.Millisecond)
				inside.Add(-1)
				if err := held.Release(ctx); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return threads.Wait()
}

var errOverlap = errors.New("two holders, or a token that did not grow")

func TestContend(t *testing.T) {
	eachLock(t, func(r rig) {
		libtest.Is(r, r.contend(r.lock(), r.lock(), r.lock(), r.lock()), nil)
		r.awaitKeys(0)
	})
}

func TestContendSeesLocksThatDoNotExclude(t *testing.T) {
	t.Parallel()
	r := newRig(t, queue)
	var unrelated []locks.Lock
	for i, s := 0, r.session(); i < 8; i++ {
		unrelated = append(unrelated, queue(s, fmt.Sprint(r.name, i)))
	}
	libtest.Is(t, r.contend(unrelated...), errOverlap)
}

func TestSharedSession(t *testing.T) {
	eachLock(t, func(r rig) {
		s := r.session()
		shared := r.kind(s, r.name)
		libtest.Is(r, r.contend(shared, shared, r.kind(s, r.name), r.lock()), nil)

		r.acquire(shared)
		_, err := shared.Acquire(r.briefly())
		libtest.Is(r, err, context.DeadlineExceeded)
		r.awaitKeys(1)
	})
}

func TestLongHold(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes long")
	}
	eachSide(t, func(r rig) {
		ctx, cancel := context.WithCancel(r.ctx)
		held := must.Get(r.kind(libtest.Session(r, r.sandbox, 6*time.Second), r.name).Acquire(ctx))
		cancel()
		rival := libtest.Go(r.ctx, r.lock().Acquire)
		time.Sleep(7 * time.Second)
		rival.StaysBlocked(r)
		libtest.Is(r, held.Context().Err(), nil)
		r.release(held)
		must.Get(rival.Wait())
	})
}

func TestRelease(t *testing.T) {
	eachLock(t, func(r rig) {
		lock := r.lock()
		first := r.acquire(lock)
		r.release(first)
		libtest.Is(r, first.Err(), locks.ErrReleased)
		libtest.Is(r, context.Cause(first.Context()), locks.ErrReleased)

		second := r.acquire(lock)
		r.release(first)
		if r.owns(first) || !r.owns(second) {
			r.Errorf("first owns: %v, second owns: %v", r.owns(first), r.owns(second))
		}
	})
}

func TestCutOffHolderIsToldBeforeTheRivalEnters(t *testing.T) {
	eachSide(t, func(r rig) {
		link := must.Get(r.sandbox.Link())
		held := r.acquire(r.kind(libtest.Session(r, r.sandbox, 5*time.Second, lab.Via(link.Endpoints()...)), r.name))
		link.Stall()
		rival := r.acquire(r.lock())
		libtest.Is(r, context.Cause(held.Context()), session.ErrLost)
		libtest.Is(r, held.Release(r.ctx), session.ErrLost)
		if rival.Token() <= held.Token() || r.owns(held) {
			r.Errorf("token %d does not fence off %d", rival.Token(), held.Token())
		}
	})
}

func TestHolderIsToldThatItsKeyWasDeleted(t *testing.T) {
	eachLock(t, func(r rig) {
		lock := r.lock()
		for _, compact := range []bool{false, true} {
			held := r.acquire(lock)
			must.Get(r.outside.Delete(r.ctx, r.name, clientv3.WithPrefix()))
			if compact { // before the holder has begun to watch
				_, _ = r.outside.Compact(r.ctx, must.Get(r.outside.Put(r.ctx, r.sandbox.Prefix, "")).Header.Revision)
			}
			libtest.Is(r, libtest.AwaitEnd(held.Context(), r), session.ErrLost)
		}
		held := r.acquire(lock)
		must.Get(r.outside.Delete(r.ctx, r.name, clientv3.WithPrefix()))
		libtest.Is(r, held.Release(r.ctx), session.ErrLost)
	})
}

func TestEndOfTheSessionEndsHolderAndWaiters(t *testing.T) {
	eachLock(t, func(r rig) {
		s := r.session()
		held := r.acquire(r.kind(s, r.name))
		waiter := libtest.Go(r.ctx, r.kind(s, r.name).Acquire)
		waiter.StaysBlocked(r)
		libtest.Is(r, s.Close(r.ctx), nil)
		libtest.Is(r, context.Cause(held.Context()), session.ErrClosed)
		_, err := waiter.Wait()
		libtest.Is(r, err, session.ErrClosed)
		r.awaitKeys(0)
	})
}

func TestAcquireOnARevokedLease(t *testing.T) {
	eachSide(t, func(r rig) {
		s := r.session()
		must.Get(r.outside.Revoke(r.ctx, s.Lease()))
		_, err := r.kind(s, r.name).Acquire(r.ctx)
		libtest.Is(r, err, session.ErrLost)
	})
}

func TestGiveUp(t *testing.T) {
	eachLock(t, func(r rig) {
		held := r.acquire(r.lock())
		ctx, giveUp := context.WithCancel(r.ctx)
		quitter := libtest.Go(ctx, r.lock().Acquire)
		quitter.StaysBlocked(r)
		behind := libtest.Go(r.ctx, r.lock().Acquire)
		behind.StaysBlocked(r)

		giveUp()
		_, err := quitter.Wait()
		libtest.Is(r, err, context.Canceled)
		behind.StaysBlocked(r)
		r.release(held)
		must.Get(behind.Wait())
	})
}

func TestNestedName(t *testing.T) {
	eachSide(t, func(r rig) {
		s := r.session()
		r.acquire(r.kind(s, r.name+"/1"))
		must.Get(r.outside.Put(r.ctx, r.name+"/0", "plain"))
		held := r.acquire(r.lock())
		for i := range 10 { // more than a page, between the holder and the waiter
			r.acquire(r.kind(s, fmt.Sprint(r.name, "/a", i)))
		}
		waiter := libtest.Go(r.ctx, r.lock().Acquire)
		waiter.StaysBlocked(r)
		r.release(held)
		must.Get(waiter.Wait())
	})
}

func TestBadNames(t *testing.T) {
	t.Parallel()
	r := newRig(t, cas)
	s := r.session()
	must.Get(r.outside.Put(r.ctx, r.name, "data"))
	for lock, want := range map[locks.Lock]string{
		reader(s, ""): "empty", reader(s, "a/~handoff/node"): "reserved",
		locks.New(s, r.name, locks.WithValue("~queue")): "reserved",
		queue(s, ""): "empty", cas(s, ""): "empty", cas(s, r.name): "no lease", locks.NewCAS(s, r.name, -1): "negative",
	} {
		if _, err := lock.Acquire(r.ctx); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %q", err, want)
		}
	}
	libtest.AwaitKeys(t, r.outside, r.name, 1)
}

func TestTryAcquire(t *testing.T) {
	eachLock(t, func(r rig) {
		lock, rival := r.lock(), r.lock()
		for range 5 { // neither a refusal nor a release leaves anything in the next one's way
			held, err := lock.TryAcquire(r.ctx)
			libtest.Is(r, err, nil)
			for _, other := range []locks.Lock{lock, rival} {
				_, err = other.TryAcquire(r.ctx)
				libtest.Is(r, err, locks.ErrBusy)
			}
			r.release(held)
		}
		r.awaitKeys(0)
	})
}

func TestReleaseAndCloseOutlastTheContextsThatTheyEnd(t *testing.T) {
	eachLock(t, func(r rig) {
		held := r.acquire(r.lock())
		libtest.Is(r, held.Release(held.Context()), nil)

		s := r.session()
		r.acquire(r.kind(s, r.name))
		libtest.Is(r, s.Close(s.Context()), nil)

		s = r.session()
		r.acquire(r.kind(s, r.name))
		ended, end := context.WithCancel(r.ctx)
		end()
		_ = s.Close(ended)
		r.awaitKeys(0)
	})
}
