package locks

import (
	"context"

	"github.com/etcdlab/etcdlab/internal/client/claim"
	"github.com/etcdlab/etcdlab/session"
)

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
