package locks

import (
	"context"

	"github.com/etcdlab/etcdlab/internal/claim"
	"github.com/etcdlab/etcdlab/session"
)

// NewQueue returns a first come, first served lock in which each waiter watches the one before it.
// Its keys are name/<lease>, so it excludes concurrency.Mutex and "etcdctl lock" on the same name.
// The token is the revision at which the caller joined the queue.
func NewQueue(s *session.Session, name string) Lock {
	return &recipe{name, func(ctx context.Context, manner claim.Manner) (*claim.Claim, error) {
		return claim.Queue(ctx, s, name, "", manner)
	}}
}
