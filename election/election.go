// Package election elects one leader among sessions, in the order in which they stood.
//
// It uses the keys of etcd's concurrency.Election, so the two can share an election.
package election

import (
	"context"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/claim"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

// ErrResigned is what [Leadership.Err] returns after [Leadership.Resign].
var ErrResigned = claim.ErrReleased

// An Election is one session's way into the election of a name. It is safe for concurrent use.
type Election struct {
	session *session.Session
	name    string
}

// New returns the election of that name.
func New(s *session.Session, name string) *Election { return &Election{s, name} }

// Campaign stands with a value for observers to see, and waits until the candidate leads, ctx ends
// or the session does. ctx bounds the wait only. After an error the candidacy is withdrawn.
func (e *Election) Campaign(ctx context.Context, value string) (*Leadership, error) {
	c, err := claim.Queue(ctx, e.session, e.name, value, claim.Wait)
	if err != nil {
		return nil, fmt.Errorf("campaign in %q: %w", e.name, err)
	}
	return &Leadership{e.name, c}, nil
}

// Leadership is one term as leader. It is safe for concurrent use.
type Leadership struct {
	name  string
	claim *claim.Claim
}

// Token returns the fencing token, which is higher than that of every earlier leader.
func (l *Leadership) Token() locks.Token { return locks.Token(l.claim.Token()) }

// Context ends once the leader resigns or may be deposed; its cause is [Leadership.Err]. Lead under it.
func (l *Leadership) Context() context.Context { return l.claim.Context() }

// Err returns nil during the term, and then an error that matches session.ErrLost,
// session.ErrClosed or [ErrResigned]. It reads the clock, so it is right just after a pause.
func (l *Leadership) Err() error { return l.claim.Err() }

// Fence returns a comparison that fences writes to etcd itself, as [locks.Held.Fence] does.
func (l *Leadership) Fence() clientv3.Cmp { return l.claim.Fence() }

// Proclaim changes the value that observers see. If ctx ends first, the
// value may yet take effect, but never after that of a later call that succeeded.
func (l *Leadership) Proclaim(ctx context.Context, value string) error {
	if err := l.claim.Set(ctx, value); err != nil {
		return fmt.Errorf("proclaim in %q: %w", l.name, err)
	}
	return nil
}

// Resign ends the term, and returns an error that matches session.ErrLost if it had been lost.
// If ctx has already ended, it still waits a second for etcd. If it gives up, it returns
// an error, and resigning goes on in the background. Calling it again is harmless.
func (l *Leadership) Resign(ctx context.Context) error {
	if err := l.claim.Release(ctx); err != nil {
		return fmt.Errorf("resign from %q: %w", l.name, err)
	}
	return nil
}
