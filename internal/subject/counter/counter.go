// Package counter is a resource for a lock to protect. A holder reads it, adds one and writes it
// back, so two holders at once lose an update unless the counter checks their fencing tokens.
package counter

import (
	"slices"
	"sync"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/locks"
)

// Fencing says on which accesses a counter checks tokens.
type Fencing string

// The kinds of fencing.
const (
	Unfenced     Fencing = "off"
	FencedWrites Fencing = "writes"
	FullyFenced  Fencing = "full"
)

// Counter records every access. It lives in etcdlab, which makes the accesses on a holder's behalf.
type Counter struct {
	fencing Fencing
	guard   locks.Guard

	mu    sync.Mutex
	value int64
	log   history.Accesses
}

// New returns a counter at 0.
func New(fencing Fencing) *Counter { return &Counter{fencing: fencing} }

// Read returns an access that has the counter's value, unless it was refused.
func (c *Counter) Read(who string, token int64) history.Access {
	return c.serve(history.Access{Who: who, Token: token}, c.fencing == FullyFenced)
}

// Write sets the counter, unless the access that it returns was refused.
func (c *Counter) Write(who string, token, value int64) history.Access {
	return c.serve(history.Access{Who: who, Token: token, Write: true, Value: value}, c.fencing != Unfenced)
}

// Accesses returns the record so far.
func (c *Counter) Accesses() history.Accesses {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.log)
}

func (c *Counter) serve(access history.Access, fenced bool) history.Access {
	c.mu.Lock()
	defer c.mu.Unlock()
	apply := func() error {
		if access.Write {
			c.value = access.Value
		}
		access.Value = c.value
		return nil
	}
	if fenced {
		access.Refused = c.guard.Do(locks.Token(access.Token), apply) != nil
	} else {
		_ = apply()
	}
	access.At = clock.Now()
	c.log = append(c.log, access)
	return access
}
