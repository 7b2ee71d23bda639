package locks

import (
	"context"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/claim"
	"github.com/etcdlab/etcdlab/session"
)

// NewCAS returns a lock on one key, its name, which contenders try to create until they succeed,
// sleeping up to backoff in between. It is not fair, and each try is a Raft write. The holder also has
// the key name/<lease>, which excludes every other kind of lock. The token is the revision of the try that won.
func NewCAS(s *session.Session, name string, backoff time.Duration) Lock {
	return &recipe{name, func(ctx context.Context, mode claim.Mode) (*claim.Claim, error) {
		return claim.CAS(ctx, s, name, backoff, mode)
	}}
}
