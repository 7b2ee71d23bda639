package locks

import (
	"context"
	"time"

	"github.com/etcdlab/etcdlab/internal/claim"
	"github.com/etcdlab/etcdlab/session"
)

// CAS is a lock on one key, its name, which contenders try to create until they succeed. It is not
// fair, each try is a Raft write, and it does not exclude a [Queue] of the same name.
type CAS struct {
	session *session.Session
	name    string
	backoff time.Duration
}

// NewCAS returns the one-key lock of that name. The sleep between tries is uniform up to backoff.
func NewCAS(s *session.Session, name string, backoff time.Duration) *CAS {
	return &CAS{s, name, backoff}
}

// Acquire implements [Lock]. The token is the revision of the try that won.
func (l *CAS) Acquire(ctx context.Context) (*Held, error) {
	c, err := claim.CAS(ctx, l.session, l.name, l.backoff)
	return acquired(l.name, c, err)
}
