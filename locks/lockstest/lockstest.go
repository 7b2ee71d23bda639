// Package lockstest has in-memory locks, for the tests of programs that take a [locks.Lock].
package lockstest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

// A Fake stands for one etcd: its locks of the same name exclude each other, first come, first served,
// and their tokens grow. The zero value is ready to use, and it is safe for concurrent use.
//
// There is no etcd behind it, so the comparison that [locks.Held.Fence] returns is false on any real one.
type Fake struct {
	mu     sync.Mutex
	token  int64
	queues map[string][]*place
}

// Lock returns a lock such as [locks.New] does. It is also the writer for [Fake.Reader].
func (f *Fake) Lock(name string) locks.Lock { return lock{f, name, false} }

// Reader returns a lock such as [locks.RW.Reader] does.
func (f *Fake) Reader(name string) locks.Lock { return lock{f, name, true} }

// Lose takes the lock from its holders, as the end of their leases would, and lets the next waiter in.
// Their errors then match session.ErrLost. It reports whether anybody held the lock.
func (f *Fake) Lose(name string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	holders := slices.DeleteFunc(slices.Clone(f.queues[name]), func(p *place) bool { return !p.holds })
	for _, p := range holders {
		p.end(fmt.Errorf("%w: the test took %q away", session.ErrLost, name))
	}
	for _, p := range holders {
		p.leave()
	}
	return len(holders) > 0
}

// Waiting returns how many callers are waiting for the lock.
func (f *Fake) Waiting(name string) (n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, p := range f.queues[name] {
		if !p.holds {
			n++
		}
	}
	return n
}

// admit lets in those whom nobody keeps out. The caller holds the mutex.
func (f *Fake) admit(name string) {
	queue := f.queues[name]
	for i, p := range queue {
		if i > 0 && (!p.shared || !queue[0].shared) {
			return
		}
		if !p.holds {
			p.holds = true
			close(p.admitted)
		}
	}
}

type lock struct {
	fake   *Fake
	name   string
	shared bool
}

func (l lock) Acquire(ctx context.Context) (*locks.Held, error)    { return l.acquire(ctx, false) }
func (l lock) TryAcquire(ctx context.Context) (*locks.Held, error) { return l.acquire(ctx, true) }

func (l lock) acquire(ctx context.Context, try bool) (*locks.Held, error) {
	p, err := l.join(ctx, try)
	if err == nil {
		select {
		case <-p.admitted:
			return locks.NewHeld(l.name, p), nil
		case <-ctx.Done():
			_, err = p.Release(ctx), ctx.Err()
		}
	}
	return nil, fmt.Errorf("acquire %q: %w", l.name, err)
}

func (l lock) join(ctx context.Context, try bool) (*place, error) {
	if l.name == "" {
		return nil, locks.ErrNoName
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	f := l.fake
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.queues == nil {
		f.queues = map[string][]*place{}
	}
	f.token++
	p := &place{lock: l, token: f.token, admitted: make(chan struct{})}
	p.ctx, p.end = context.WithCancelCause(context.Background())
	f.queues[l.name] = append(f.queues[l.name], p)
	if f.admit(l.name); try && !p.holds {
		p.leave()
		return nil, locks.ErrBusy
	}
	return p, nil
}

// A place is one caller's in a queue.
type place struct {
	lock
	token    int64
	ctx      context.Context
	end      context.CancelCauseFunc
	admitted chan struct{}
	holds    bool // guarded by the fake's mutex
}

// leave takes the place out of its queue. The caller holds the mutex.
func (p *place) leave() {
	f := p.fake
	if f.queues[p.name] = slices.DeleteFunc(f.queues[p.name], func(q *place) bool { return q == p }); len(f.queues[p.name]) == 0 {
		delete(f.queues, p.name)
	}
	f.admit(p.name)
}

func (p *place) Token() int64             { return p.token }
func (p *place) Context() context.Context { return p.ctx }
func (p *place) Err() error               { return context.Cause(p.ctx) }

func (p *place) Fence() clientv3.Cmp {
	return clientv3.Compare(clientv3.CreateRevision(p.name), "<", 0)
}

func (p *place) Release(context.Context) error {
	p.fake.mu.Lock()
	defer p.fake.mu.Unlock()
	p.end(locks.ErrReleased)
	p.leave()
	if err := p.Err(); !errors.Is(err, locks.ErrReleased) {
		return err
	}
	return nil
}
