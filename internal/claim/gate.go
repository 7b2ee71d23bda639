package claim

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// gateWidth is enough requests to share one of etcd's commits, and few enough to be answered in time.
const gateWidth = 32

// A gate limits how many of a client's callers join or give up at once. Thousands
// together would time each other out, and keep releases and renewals waiting.
type gate struct {
	client *clientv3.Client
	inside chan struct{}
	slots  int // guarded by slotsMu
}

var gates = map[*clientv3.Client]*gate{} // guarded by slotsMu

func openGate(client *clientv3.Client) *gate {
	g := gates[client]
	if g == nil {
		g = &gate{client: client, inside: make(chan struct{}, gateWidth)}
		gates[client] = g
	}
	g.slots++
	return g
}

func (g *gate) close() {
	if g.slots--; g.slots == 0 {
		delete(gates, g.client)
	}
}

func (g *gate) enter(ctx context.Context) error {
	select {
	case g.inside <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (g *gate) exit() { <-g.inside }
