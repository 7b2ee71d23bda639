package locks

import (
	"context"

	"github.com/etcdlab/etcdlab/internal/claim"
	"github.com/etcdlab/etcdlab/session"
)

// Queue is a first come, first served lock in which each waiter watches only the one before it.
// Its keys are name/<lease>, so it excludes concurrency.Mutex and "etcdctl lock" on the same name.
type Queue struct {
	session *session.Session
	name    string
}

// NewQueue returns the queue lock of that name.
func NewQueue(s *session.Session, name string) *Queue { return &Queue{s, name} }

// Acquire implements [Lock]. The token is the revision at which the caller joined the queue.
func (q *Queue) Acquire(ctx context.Context) (*Held, error) {
	c, err := claim.Queue(ctx, q.session, q.name, "")
	return acquired(q.name, c, err)
}
