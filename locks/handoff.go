package locks

import (
	"github.com/etcdlab/etcdlab/internal/claim"
	"github.com/etcdlab/etcdlab/session"
)

// NewHandoff returns a first come, first served lock that each holder hands to the next in the
// transaction that releases it. The token is the revision at which the caller joined the queue.
//
// Its keys are its own, so it does not exclude concurrency.Mutex, "etcdctl lock" or [NewQueue] on
// the same name. It is the same lock as the [RW.Writer] of that name.
func NewHandoff(s *session.Session, name string) Lock { return NewRW(s, name).Writer() }

// RW is a fair read-write lock. Readers and writers stand in one queue: a reader waits for the
// writers that came before it, and a writer for everybody that did, so neither kind starves.
//
// A holder that asks for either side again may wait for itself. Use an [Owner] to nest.
type RW struct{ queue claim.Handoff }

// NewRW returns the read-write lock of that name.
func NewRW(s *session.Session, name string) *RW { return &RW{claim.Handoff{Session: s, Name: name}} }

// Writer returns the side that has one holder at a time, and no reader beside it.
func (rw *RW) Writer() Lock { return &recipe{rw.queue.Name, rw.queue.Write} }

// Reader returns the side that any number may hold together, on one session or many.
// Check its tokens with [Guard.DoShared].
func (rw *RW) Reader() Lock { return &recipe{rw.queue.Name, rw.queue.Read} }
