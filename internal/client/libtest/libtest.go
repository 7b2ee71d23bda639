// Package libtest holds what the tests of the libraries share.
package libtest

import (
	"context"
	"errors"
	"flag"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/goleak"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/session"
)

// LongTTL outlasts a test, so whatever happens on such a session did not wait for an expiry.
const LongTTL = 10 * time.Minute

// Main runs a package's tests, and fails if they leave a goroutine behind.
func Main(m *testing.M) {
	_ = flag.Set("test.parallel", "12") // they mostly wait
	labtest.Main(m, func() error { return goleak.Find() })
}

// Must returns a value that the test cannot go on without.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Is fails the test unless err matches want, which may be nil.
func Is(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

// Session opens a session on a client of its own, which ends with the sandbox.
func Session(t testing.TB, sandbox *lab.Sandbox, ttl time.Duration, options ...lab.Option) *session.Session {
	t.Helper()
	s, err := session.NewKeeper(labtest.Client(t, sandbox, options...)).Open(labtest.Context(t), ttl)
	Is(t, err, nil)
	return s
}

// AwaitKeys waits until exactly n keys have the prefix.
func AwaitKeys(t testing.TB, client *clientv3.Client, prefix string, n int64) {
	t.Helper()
	ctx := labtest.Context(t)
	labtest.Eventually(t, "the keys are as expected", func() bool {
		return Must(client.Get(ctx, prefix, clientv3.WithPrefix(), clientv3.WithCountOnly())).Count == n
	})
}

// AwaitEnd waits until ctx ends, and returns the cause.
func AwaitEnd(ctx context.Context, t testing.TB) error {
	t.Helper()
	labtest.Eventually(t, "the context ends", func() bool { return ctx.Err() != nil })
	return context.Cause(ctx)
}

// Call is a call that runs in the background.
type Call[T any] struct {
	done  chan struct{}
	value T
	err   error
}

// Go starts a call.
func Go[T any](ctx context.Context, call func(context.Context) (T, error)) *Call[T] {
	c := &Call[T]{done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.value, c.err = call(ctx)
	}()
	return c
}

// Wait returns the call's results.
func (c *Call[T]) Wait() (T, error) {
	<-c.done
	return c.value, c.err
}

// StaysBlocked fails the test if the call returns within a moment.
func (c *Call[T]) StaysBlocked(t testing.TB) {
	t.Helper()
	select {
	case <-c.done:
		t.Fatalf("the call returned, with error %v, when it should be waiting", c.err)
	case <-time.After(200 * time.Millisecond):
	}
}
