package scenarios

import (
	"cmp"
	"context"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/election"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

// subjects are the locks, elections and registries that can be put to the test.
var subjects = []subject{
	{name: "cas", family: lockFamily, join: ourLock(func(s *session.Session, at seat) locks.Lock { return locks.NewCAS(s, at.Name, at.Backoff) })},
	{name: "queue", family: lockFamily, queued: true, join: ourLock(func(s *session.Session, at seat) locks.Lock { return locks.NewQueue(s, at.Name) })},
	{name: "handoff", family: lockFamily, queued: true, join: ourLock(func(s *session.Session, at seat) locks.Lock { return locks.NewHandoff(s, at.Name) })},
	{name: "rw", family: lockFamily, queued: true, shares: true, join: ourRW},
	{name: "mutex", family: lockFamily, queued: true, join: stockMutex,
		flaws: []trapName{"cut-off", "stuck-waiter", "shared-session", "nested-name", "deadline", "lost-reply", "silent-member"}},
	{name: "wrap", family: wrapFamily},
	{name: "wrap2", family: wrapFamily},
	{name: control, family: controlFamily, join: brokenLock, flaws: []trapName{"contend"}},
	{name: "etcdlab", alias: "election", family: electionFamily, queued: true, join: ourElection, observe: ourObserver},
	{name: "stock", family: electionFamily, queued: true, join: stockElection, observe: stockObserver,
		flaws: []trapName{"cut-off", "stuck-waiter", "zombie", "vacancy"}},
	{name: "discovery", family: registryFamily, registry: ourRegistry},
	{name: "endpoints", family: registryFamily, registry: stockRegistry, flaws: []trapName{"long-outage", "compacted", "stale-member"}},
}

const control subjectName = "broken"

// subject is a lock, an election or a registry. To the experiments the first two are alike: to
// campaign is to acquire, and to resign is to release.
type subject struct {
	name subjectName
	// alias is its name where subjects of all families stand together, if that differs.
	alias  subjectName
	family family
	// queued subjects promise to serve in the order of arrival.
	queued bool
	// shares says that it has readers too.
	shares bool
	// join opens a session, and returns a contender that uses it.
	join func(context.Context, connection, seat) (contender, error)
	// observe yields whether somebody leads, whenever an election's observer is told.
	observe func(context.Context, connection, seat) iter.Seq[bool]
	// registry is set instead of join for service discovery.
	registry registry
	// flaws are the traps that it is known to fall into.
	flaws []trapName
	// wrapper is the command of a wrap subject, and other that of the second one, if there is one.
	wrapper, other *wrapper
}

func (s subject) title() subjectName { return cmp.Or(s.alias, s.name) }

type subjectName string

type family int

const (
	lockFamily family = iota
	electionFamily
	registryFamily
	controlFamily
	wrapFamily
)

// verb is what a subject's winner does.
func (f family) verb() string {
	if f == electionFamily {
		return "leads"
	}
	return "holds"
}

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

func (t *Trial) seat(name subjectName, ttl time.Duration) seat {
	return seat{Subject: name, Name: t.Prefix + "lock", TTL: ttl, Backoff: defaultBackoff, cast: library{}}
}

func (at seat) join(ctx context.Context, via connection) (contender, error) {
	return at.Subject.find().join(ctx, via, at)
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

func (t *Trial) connect(options ...lab.Option) (connection, error) {
	client, err := t.Connect(options...)
	if err != nil {
		return connection{}, err
	}
	return newConnection(client), nil
}

// find cannot fail for a name that a flag has accepted.
func (name subjectName) find() subject {
	return subjects[slices.IndexFunc(subjects, func(s subject) bool { return s.name == name })]
}

func (f family) names() []subjectName {
	var names []subjectName
	for _, s := range subjects {
		if s.family == f {
			names = append(names, s.name)
		}
	}
	return names
}

func ourLock(newLock func(*session.Session, seat) locks.Lock) func(context.Context, connection, seat) (contender, error) {
	return func(ctx context.Context, via connection, at seat) (contender, error) {
		s, err := via.keeper.Open(ctx, at.TTL)
		if err != nil {
			return nil, err
		}
		lock := newLock(s, at)
		return func(ctx context.Context) (turn, error) { return lock.Acquire(ctx) }, nil
	}
}

func ourRW(ctx context.Context, via connection, at seat) (contender, error) {
	s, err := via.keeper.Open(ctx, at.TTL)
	if err != nil {
		return nil, err
	}
	rw := locks.NewRW(s, at.Name)
	var turns atomic.Uint64 // goroutines may share a contender, so each turn has a generator of its own
	return func(ctx context.Context) (turn, error) {
		if rand.New(rand.NewPCG(at.Seed, turns.Add(1))).Float64() >= at.Reads {
			return rw.Writer().Acquire(ctx)
		}
		held, err := rw.Reader().Acquire(ctx)
		return sharedTurn{held}, err
	}, nil
}

func ourElection(ctx context.Context, via connection, at seat) (contender, error) {
	s, err := via.keeper.Open(ctx, at.TTL)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (turn, error) {
		lead, err := election.New(s, at.Name).Campaign(ctx, "candidate")
		return leadership{lead}, err
	}, nil
}

func ourObserver(ctx context.Context, via connection, at seat) iter.Seq[bool] {
	return func(yield func(bool) bool) {
		for leader, err := range election.Observe(ctx, via.client, at.Name) {
			if err != nil || !yield(!leader.Vacant()) {
				return
			}
		}
	}
}

type leadership struct{ *election.Leadership }

func (l leadership) Release(ctx context.Context) error { return l.Resign(ctx) }
