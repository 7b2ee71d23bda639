package locks

import (
	"context"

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
