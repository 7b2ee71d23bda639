package subject

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
)

// Pool has connections that many linked-in clients share in rotation. Each is made when it is
// first needed, so a subject that makes its own costs none.
type Pool struct {
	connections []func() (Connection, error)
	dealt       atomic.Int64
	// clients finds a client's *Traffic by its lease, which is all that tells its puts from the others'.
	clients sync.Map
}

// NewPool returns a pool whose connections show their messages to a hook.
func NewPool(sandbox *lab.Sandbox, size int, hook wire.Hook, options ...lab.Option) *Pool {
	p := new(Pool)
	for range size {
		p.connections = append(p.connections, sync.OnceValues(func() (Connection, error) {
			return Connect(sandbox, append(slices.Clip(options), lab.Tap(wire.Join(hook, p.see)))...)
		}))
	}
	return p
}

func (p *Pool) next() (Connection, error) {
	return p.connections[int(p.dealt.Add(1))%len(p.connections)]()
}

func (p *Pool) see(m wire.Message) error {
	for put := range m.Puts() {
		if traffic, ok := p.clients.Load(put.Lease); ok {
			traffic.(*Traffic).notePut(put, m.Sent)
		}
	}
	return nil
}
