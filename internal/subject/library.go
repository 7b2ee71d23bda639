package subject

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

// Library is the form of a subject that is linked in. It opens a session on a connection.
type Library func(context.Context, Connection, Params) (Session, error)

// Session is what a library gives a client.
type Session struct {
	Lease   clientv3.LeaseID
	Acquire func(ctx context.Context, name string) (Handle, error)
}

// replacing returns the Acquire of a program that opens a new session when its last has ended.
func replacing[S any](
	current S, ended func(S) bool, open func(context.Context) (S, error), acquire func(context.Context, S, string) (Handle, error),
) func(context.Context, string) (Handle, error) {
	var mu sync.Mutex
	live := func(ctx context.Context) (S, error) {
		mu.Lock()
		defer mu.Unlock()
		if ended(current) {
			next, err := open(ctx)
			if err != nil {
				return next, err
			}
			current = next
		}
		return current, nil
	}
	return func(ctx context.Context, name string) (Handle, error) {
		s, err := live(ctx)
		if err != nil {
			return nil, err
		}
		return acquire(ctx, s, name)
	}
}

// Handle is an acquisition as a library gives it. A *locks.Held is one.
type Handle interface {
	Token() locks.Token
	// Context ends when the library says that the lock may be lost.
	Context() context.Context
	Err() error
	Release(context.Context) error
}

// Shared marks a reader's Handle.
type Shared struct{ Handle }

// Connection is an etcd client, with the keeper that renews our sessions on it.
type Connection struct {
	Client *clientv3.Client
	Keeper *session.Keeper
}

// Connect returns a connection that ends with the sandbox.
func Connect(sandbox *lab.Sandbox, options ...lab.Option) (Connection, error) {
	client, err := sandbox.Connect(options...)
	if err != nil {
		return Connection{}, err
	}
	return Connection{client, session.NewKeeper(client)}, nil
}

// Leased ties a key to a lease that is kept alive, so that the key goes even if etcdlab is killed.
func (via Connection) Leased(ctx context.Context) (clientv3.OpOption, error) {
	s, err := via.Keeper.Open(ctx, time.Minute)
	if err != nil {
		return nil, err
	}
	return clientv3.WithLease(s.Lease()), nil
}

func (Library) acquireDelay() time.Duration { return 0 }

func (Library) abilities() []Ability {
	return []Ability{Resident, Endpoints, Login, Probed, Names, Switches}
}
func (Library) cost() int { return 0 }

func (library Library) open(ctx context.Context, c *Client, options Options) (err error) {
	if options.Linked || options.Tap != nil {
		if c.Link, err = c.sandbox.Link(options.Via...); err != nil {
			return err
		}
		if options.Via = c.Link.Endpoints(); options.Tap != nil {
			c.Link.Tap(options.Tap)
		}
	}
	if options.Victim {
		return startVictim(ctx, c, options)
	}
	via, err := c.connect(options)
	if err != nil {
		return err
	}
	s, err := library(ctx, via, options.Params)
	if err != nil {
		return err
	}
	if options.Pool != nil {
		options.Pool.clients.Store(s.Lease, c.Traffic)
		c.lease.Store(int64(s.Lease))
	}
	c.acquire = func(ctx context.Context, name string) (*Hold, error) {
		held, err := s.Acquire(ctx, name)
		if err != nil {
			return nil, err
		}
		_, shared := held.(Shared)
		return &Hold{Token: int64(held.Token()), Shared: shared, Since: clock.Now(), holder: &libraryHolder{Handle: held}}, nil
	}
	return nil
}

func (c *Client) connect(options Options) (Connection, error) {
	switch {
	case options.Pool != nil:
		return options.Pool.next()
	case len(options.Via) > 0:
		return Connect(c.sandbox, lab.Tap(c.hook(options)), lab.Via(options.Via...))
	default:
		return Connect(c.sandbox, lab.Tap(c.hook(options)))
	}
}

// libraryHolder asks a library that runs in this process.
type libraryHolder struct {
	Handle
	last atomic.Int64
}

func (b *libraryHolder) Probe() {}

// Err takes either sign of a loss, since a user may look at only one of them.
func (b *libraryHolder) Err() error { return cmp.Or(b.Handle.Err(), context.Cause(b.Context())) }

// LastHeld reads the clock before it asks, so that a slow machine cannot lengthen the hold. It
// takes either sign that the library still holds, since a user may look at only one of them.
func (b *libraryHolder) LastHeld() (clock.Instant, bool) {
	now := clock.Now()
	ended := b.Handle.Err() != nil && b.Context().Err() != nil
	if !ended {
		b.last.Store(int64(now))
	}
	return clock.Instant(b.last.Load()), ended
}
