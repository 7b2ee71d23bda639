package locks

import (
	"errors"
	"fmt"
	"sync"
)

// A Token orders the holders of one lock: a later holder has a higher one. It is an etcd revision.
type Token int64

// ErrStaleToken means that a later holder has already used the resource.
var ErrStaleToken = errors.New("stale fencing token")

// A Guard stands in front of a resource, and refuses holders that have been superseded. Reads must
// go through it too, or an old holder can still write between the new one's read and its write.
//
// The zero value is ready to use. It remembers in memory only: a resource that outlives its
// process has to store the highest token with its data.
type Guard struct {
	mu      sync.Mutex
	highest Token
	writer  Token // the highest that was not a reader's
}

// Do runs access unless a higher token has been seen. The check and the access are one step:
// no other call runs in between, so access must not call the guard.
func (g *Guard) Do(token Token, access func() error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := token.notBelow(g.highest); err != nil {
		return err
	}
	g.highest, g.writer = token, token
	return access()
}

// DoShared is Do for a holder of [RW.Reader], whose access only reads. Readers do not supersede
// each other, so only a later writer shuts it out; and it shuts out every earlier writer.
func (g *Guard) DoShared(token Token, access func() error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := token.notBelow(g.writer); err != nil {
		return err
	}
	g.highest = max(g.highest, token)
	return access()
}

func (t Token) notBelow(seen Token) error {
	switch {
	case t <= 0:
		return fmt.Errorf("%w: no lock issues %d", ErrStaleToken, t)
	case t < seen:
		return fmt.Errorf("%w: %d is below %d", ErrStaleToken, t, seen)
	}
	return nil
}
