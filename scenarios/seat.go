package scenarios

import (
	"context"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

// contender waits for its turn.
type contender func(context.Context) (turn, error)

// turn is a lock that is held, or a leadership.
type turn interface {
	Token() locks.Token
	// Context ends when the subject says that the turn may have been lost.
	Context() context.Context
	Err() error
	Release(context.Context) error
}

// sharedTurn is a reader's.
type sharedTurn struct{ turn }

// seat says what to contend for, and how. It can be sent to an actor.
type seat struct {
	Subject subjectName
	Name    string
	TTL     time.Duration
	Backoff time.Duration
	// Reads is the share of turns that a read-write lock takes as a reader, drawn from Seed.
	Reads float64
	Seed  uint64

	// reader names the one party that always reads, if there is one.
	reader string
	cast   cast
}

// of returns the seat as the named party takes it.
func (at seat) of(party string) seat {
	if at.reader != "" && strings.HasPrefix(party, at.reader) {
		at.Reads = 1
	}
	return at
}

// defaultBackoff is the cas lock's, where a scenario has no flag for it.
const defaultBackoff = 20 * time.Millisecond

func newSeat(t *runner.Trial, name subjectName, ttl time.Duration) seat {
	return seat{Subject: name, Name: t.Prefix + "lock", TTL: ttl, Backoff: defaultBackoff, cast: library{}}
}

func (at seat) join(ctx context.Context, via connection) (contender, error) {
	return at.Subject.find().join(ctx, via, at)
}

// named returns a seat like this one, at another lock.
func (at seat) named(name string) seat {
	at.Name += "-" + name
	return at
}

// take opens a session and acquires with it.
func (at seat) take(ctx context.Context, via connection) (turn, error) {
	acquire, err := at.join(ctx, via)
	if err != nil {
		return nil, err
	}
	return acquire(ctx)
}

// connection is a client, with the keeper that renews our sessions on it.
type connection struct {
	client *clientv3.Client
	keeper *session.Keeper
}

// newConnection's keeper ends with the client.
func newConnection(client *clientv3.Client) connection {
	return connection{client, session.NewKeeper(client)}
}

func connect(t *runner.Trial, options ...lab.Option) (connection, error) {
	client, err := t.Connect(options...)
	if err != nil {
		return connection{}, err
	}
	return newConnection(client), nil
}

// leased ties a key to a lease that is kept alive, so that it goes even if we are killed.
func (via connection) leased(ctx context.Context) (clientv3.OpOption, error) {
	s, err := via.keeper.Open(ctx, time.Minute)
	if err != nil {
		return nil, err
	}
	return clientv3.WithLease(s.Lease()), nil
}
