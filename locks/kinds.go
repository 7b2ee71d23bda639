package locks

import (
	"context"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/claim"
	"github.com/etcdlab/etcdlab/session"
)

// An Option configures a lock made by [New].
type Option func(*options)

type options struct{ value string }

// WithValue stores a description of the caller in its key, for [Contenders] and etcdctl to show.
// A long queue of such callers moves more slowly, since each has to read the queue to learn that its turn has come.
func WithValue(value string) Option { return func(o *options) { o.value = value } }

// New returns a first come, first served lock. Its keys are name/<lease>, so on the same name it
// excludes concurrency.Mutex and "etcdctl lock", as well as every other lock of this package.
// The token is the revision at which the caller joined the queue.
func New(s *session.Session, name string, opts ...Option) Lock {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	return &recipe{name, func(ctx context.Context, mode claim.Mode) (*claim.Claim, error) {
		if o.value == "" {
			return claim.Lock(ctx, s, name, mode)
		}
		return claim.Queue(ctx, s, name, o.value, mode)
	}}
}

// NewQueue is [New] without options.
func NewQueue(s *session.Session, name string) Lock { return New(s, name) }

// NewHandoff is another name for [NewQueue].
func NewHandoff(s *session.Session, name string) Lock { return New(s, name) }

// NewCAS returns a lock on one key, its name, which contenders try to create until they succeed,
// sleeping up to backoff in between. It is not fair, and each try is a Raft write. The holder also has
// the key name/<lease>, which excludes every other kind of lock. The token is the revision of the try that won.
func NewCAS(s *session.Session, name string, backoff time.Duration) Lock {
	return &recipe{name, func(ctx context.Context, mode claim.Mode) (*claim.Claim, error) {
		return claim.CAS(ctx, s, name, backoff, mode)
	}}
}

// RW is a fair read-write lock. Readers and writers stand in one queue: a reader waits for the
// writers that came before it, and a writer for everybody that did, so neither kind starves.
// Every other kind of lock on the same name counts as a writer.
//
// A holder that asks for either side again may wait for itself. Use an [Owner] to nest.
type RW struct {
	session *session.Session
	name    string
}

// NewRW returns the read-write lock of that name.
func NewRW(s *session.Session, name string) *RW { return &RW{s, name} }

// Writer returns the side that has one holder at a time, and no reader beside it. It is the lock of [New].
func (rw *RW) Writer() Lock { return New(rw.session, rw.name) }

// Reader returns the side that any number may hold together, on one session or many.
// Check its tokens with [Guard.DoShared].
func (rw *RW) Reader() Lock {
	return &recipe{rw.name, func(ctx context.Context, mode claim.Mode) (*claim.Claim, error) {
		return claim.Read(ctx, rw.session, rw.name, mode)
	}}
}
