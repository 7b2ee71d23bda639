package lab

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/lab/link"
)

// Sandbox keeps one trial apart from the others. It owns the clients, children, links, leases and keys that
// are made through it, so a trial needs no clean-up of its own.
type Sandbox struct {
	// Prefix ends with a slash, and nobody else writes under it.
	Prefix string

	lab    *Lab
	ctx    context.Context
	cancel context.CancelCauseFunc
	// ignoreFull keeps Lab.Full from failing the sandbox.
	ignoreFull   func() bool
	outlastsFull atomic.Bool
	leaseDir     func() (string, error)

	mu      sync.Mutex
	closing bool
	closers []func()
	foreign foreign
	leases  []clientv3.LeaseID
	links   map[string]string
	startup atomic.Int64
}

// NewSandbox returns a sandbox whose clients stop working when ctx ends. That is the only way to get
// stock recipes to return while etcd is away.
func (l *Lab) NewSandbox(ctx context.Context) *Sandbox {
	s := &Sandbox{Prefix: fmt.Sprintf("%s%d/", l.Prefix(), l.sandboxes.Add(1)), lab: l, links: map[string]string{}}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	s.leaseDir = sync.OnceValues(s.startReaper)
	s.ignoreFull = context.AfterFunc(l.Full(), func() { s.Fail(context.Cause(l.Full())) })
	return s
}

// OutlastFull is for an owner that ends its load by itself at Lab.Full, and then still has to read.
func (s *Sandbox) OutlastFull() { s.outlastsFull.Store(s.ignoreFull()) }

// Refused returns the cause of Lab.Full, unless the sandbox outlasts that. A client may learn that
// its write was refused a moment before the sandbox fails, so ask this before blaming the client.
func (s *Sandbox) Refused() error {
	if s.outlastsFull.Load() {
		return nil
	}
	return context.Cause(s.lab.Full())
}

// Context ends when the sandbox fails or is closed.
func (s *Sandbox) Context() context.Context { return s.ctx }

// Fail stops all that runs in the sandbox, for a reason that its owner finds in the context's cause.
func (s *Sandbox) Fail(cause error) { s.cancel(cause) }

// AllowForStartup adds to the time limit of the sandbox's trial, for a program that is slow to start.
func (s *Sandbox) AllowForStartup(d time.Duration) { s.startup.Add(int64(d)) }

// FailAfter fails the sandbox once the limit has passed, together with all that was allowed for start-ups.
func (s *Sandbox) FailAfter(limit time.Duration) (stop func()) {
	ctx, stop := context.WithCancel(s.ctx)
	go func() {
		for wait := limit; await.Sleep(ctx, wait) == nil; limit += wait {
			if wait = time.Duration(s.startup.Swap(0)); wait == 0 {
				s.Fail(fmt.Errorf("the trial did not finish within %v", limit.Round(time.Millisecond)))
			}
		}
	}()
	return stop
}

// Connect returns a new client, with a connection of its own.
func (s *Sandbox) Connect(options ...Option) (*clientv3.Client, error) {
	client, err := s.access().connect(s.ctx, append(slices.Clip(options), announceLeases(s.adopt))...)
	if err != nil {
		return nil, err
	}
	s.OnClose(func() { _ = client.Close() })
	return client, nil
}

// Link returns a link to the given endpoints, or to the whole cluster if there are none.
func (s *Sandbox) Link(to ...string) (*link.Link, error) {
	if len(to) == 0 {
		to = s.lab.endpoints
	}
	l, err := link.New(s.ctx, to...)
	if err != nil {
		return nil, err
	}
	s.OnClose(l.Close)
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, endpoint := range l.Endpoints() {
		s.links[endpoint] = to[i]
	}
	return l, nil
}

func (s *Sandbox) access() access {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.lab.access()
	a.Links = maps.Clone(s.links)
	return a
}

// OnClose has Close call a function, before it removes keys and leases. Once the sandbox is
// closing, the function is called at once.
func (s *Sandbox) OnClose(closer func()) {
	s.mu.Lock()
	closing := s.closing
	if !closing {
		s.closers = append(s.closers, closer)
	}
	s.mu.Unlock()
	if closing {
		closer()
	}
}

func (s *Sandbox) adopt(lease clientv3.LeaseID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leases = append(s.leases, lease)
}

// Close stops whatever still runs at the sandbox, and then removes its keys and leases.
func (s *Sandbox) Close() error {
	s.ignoreFull()
	s.cancel(nil)
	s.mu.Lock()
	s.closing = true
	s.mu.Unlock()
	for _, closer := range slices.Backward(take(&s.mu, &s.closers)) {
		closer()
	}
	revocations, failed := errgroup.WithContext(context.Background())
	revocations.SetLimit(64)
	for _, lease := range take(&s.mu, &s.leases) {
		if failed.Err() == nil {
			revocations.Go(func() error { return s.lab.revoke(lease) })
		}
	}
	err := revocations.Wait()
	if err == nil {
		err = s.lab.tidy(func(ctx context.Context) error {
			_, err := s.lab.admin.Delete(ctx, s.Prefix, clientv3.WithPrefix())
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("removing the keys and leases of a trial: %w", err)
	}
	return nil
}

func take[T any](mu *sync.Mutex, list *[]T) (taken []T) {
	mu.Lock()
	defer mu.Unlock()
	taken, *list = *list, nil
	return taken
}
