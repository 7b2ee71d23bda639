package scenarios

import (
	"slices"
	"sync"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/locks"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// fencing is which accesses a resource checks tokens on.
type fencing string

const (
	noFencing    fencing = "off"
	writeFencing fencing = "writes"
	fullFencing  fencing = "full"
)

// counter is the resource that a lock protects. It lives in the parent, and records every access.
type counter struct {
	fencing fencing
	guard   locks.Guard

	mu    sync.Mutex
	value int64
	log   history.Accesses
}

func (c *counter) read(who string, token locks.Token) history.Access {
	return c.serve(history.Access{Who: who, Token: int64(token)}, c.fencing == fullFencing)
}

func (c *counter) write(who string, token locks.Token, value int64) history.Access {
	return c.serve(history.Access{Who: who, Token: int64(token), Write: true, Value: value}, c.fencing != noFencing)
}

func (c *counter) accesses() history.Accesses {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.log)
}

func (c *counter) serve(access history.Access, fenced bool) history.Access {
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
