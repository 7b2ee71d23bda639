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
}

// Do runs access unless a higher token has been seen. The check and the access are one step:
// no other call runs in between, so access must not call Do.
func (g *Guard) Do(token Token, access func() error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if token <= 0 {
		return fmt.Errorf("%w: no lock issues %d", ErrStaleToken, token)
	}
	if token < g.highest {
		return fmt.Errorf("%w: %d is below %d", ErrStaleToken, token, g.highest)
	}
	g.highest = token
	return access()
}
