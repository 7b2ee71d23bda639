// Package recipe puts our libraries and etcd's own recipes, called stock, behind one interface, so
// that a test or a measurement can give both the same work. It uses only what their users can.
package recipe

import (
	"context"
	"iter"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// A Library is ours or stock.
type Library struct {
	Name string
	// On returns the library on one client. Its background work ends with that client.
	On func(*clientv3.Client) Process
}

// A Process is one program's use of a library.
type Process interface {
	Open(ctx context.Context, ttl time.Duration) (Session, error)
	// Register lists an address under a service, on a lease of its own.
	Register(ctx context.Context, service, addr string, ttl time.Duration) (Hold, error)
	// Follow yields the number of a service's instances, whenever they change.
	Follow(ctx context.Context, service string) iter.Seq2[int, error]
	// Close does what the library wants done before its client is closed.
	Close()
}

// A Session is a lease that is kept alive.
type Session interface {
	Lock(ctx context.Context, name string) (Hold, error)
	Campaign(ctx context.Context, name string) (Hold, error)
	// Observe yields the token of an election's leader, whenever there is another.
	Observe(ctx context.Context, name string) iter.Seq2[int64, error]
	// Err returns nil until the library says that the session is lost.
	Err() error
}

// A Hold is a lock, a leadership or a registration.
type Hold struct {
	// Err returns nil until the library says that it is lost.
	Err     func() error
	Release func(context.Context) error
}

// An Entry is Session.Lock or Session.Campaign.
type Entry func(Session, context.Context, string) (Hold, error)

// Turn enters, stays for the given time, and leaves.
func (enter Entry) Turn(ctx context.Context, s Session, name string, stay time.Duration) error {
	hold, err := enter(s, ctx, name)
	if err != nil {
		return err
	}
	time.Sleep(stay)
	return hold.Release(ctx)
}

// The two ways to hold a name.
var (
	Lock     Entry = Session.Lock
	Campaign Entry = Session.Campaign
)

// candidate is the value that everybody campaigns with.
const candidate = "node-1"
