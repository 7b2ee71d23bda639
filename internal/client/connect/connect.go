// Package connect gets an etcd client past connections that have failed without saying so.
//
// gRPC keeps using a connection that a balancer has forgotten or whose member is frozen, and after a
// refusal it waits for up to two minutes before it dials again. [Repair] mends the client's own
// connections, so that requests still pass through whatever wraps the client, such as a namespace.
// [Dial] makes a separate connection to one member, for lease renewals.
package connect

import (
	"context"
	"reflect"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// A PerClient keeps one value for each client, until that client is closed. The zero PerClient is ready.
type PerClient[T any] struct{ values sync.Map }

// Get returns the client's value, which starts as the zero value.
func (p *PerClient[T]) Get(client *clientv3.Client) *T {
	value, found := p.values.Load(client)
	if !found {
		if value, found = p.values.LoadOrStore(client, new(T)); !found {
			context.AfterFunc(client.Ctx(), func() { p.values.Delete(client) })
		}
	}
	return value.(*T)
}

// twin returns a copy of the client that shares its settings and its token. A connection that the
// copy dials logs in as the copy's fields say, which is the only way to change that.
func twin(client *clientv3.Client) *clientv3.Client {
	copied := new(clientv3.Client)
	// The copy cannot take the client's lock, but these calls order it with earlier and later changes of the endpoints.
	client.Endpoints()
	defer client.Endpoints()
	reflect.ValueOf(copied).Elem().Set(reflect.ValueOf(client).Elem())
	return copied
}
