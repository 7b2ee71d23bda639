// Package connect gets the libraries past connections that have failed without saying so.
//
// gRPC keeps using a connection that a balancer has forgotten or whose member is frozen, and after a
// refusal it waits for up to two minutes before it dials again. So every request of the libraries
// goes by the client's current [Route]. That is the client itself, until [Link.Repair] finds that a
// new connection works where the client's own do not. The caller's client is never changed.
package connect

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/namespace"
	"google.golang.org/grpc"

	"github.com/etcdlab/etcdlab/internal/client/await"
)

// drainTime is how long a connection that has been replaced stays open for the requests that are under way.
const drainTime = 10 * time.Second

// A PerClient keeps one value for each client, until that client is closed.
type PerClient[T any] struct {
	New    func(*clientv3.Client) *T
	values sync.Map
}

// Get returns the client's value.
func (p *PerClient[T]) Get(client *clientv3.Client) *T {
	value, found := p.values.Load(client)
	if !found {
		if value, found = p.values.LoadOrStore(client, p.New(client)); !found {
			context.AfterFunc(client.Ctx(), func() { p.values.Delete(client) })
		}
	}
	return value.(*T)
}

// A Link is what the libraries know about one client's way to etcd.
type Link struct {
	client *clientv3.Client
	route  atomic.Pointer[Route]

	loggingIn   atomic.Bool
	limited     atomic.Bool            // whether the user may read only some keys
	readable    atomic.Pointer[string] // one of those
	modern      sync.Map               // the IDs of members that are newer than 3.4
	emptyTxns   atomic.Int64
	disruptions atomic.Int64

	mu        sync.Mutex
	repaired  chan struct{} // closed when the repair that is under way ends; nil if there is none
	last      Reading
	refreshed chan struct{} // closed when last is replaced

	// These belong to the repair that is under way.
	headStart time.Duration
	failures  int // how many repairs in a row found nothing
	next      int // the endpoint to dial. It starts at random, so that a failed member's clients spread over the others.
}

var links = PerClient[Link]{New: func(client *clientv3.Client) *Link {
	l := &Link{client: client, refreshed: make(chan struct{}), next: rand.N(1 << 16)}
	l.route.Store(l.ownRoute())
	return l
}}

// For returns the client's link.
func For(client *clientv3.Client) *Link { return links.Get(client) }

// Disruptions grows whenever etcd seems to have been away, or its revision has gone back. A restore from a snapshot does both.
func (l *Link) Disruptions() int64 { return l.disruptions.Load() }

// A Route is the caller's client, or a connection to one of its endpoints with its settings, token and namespace.
type Route struct {
	clientv3.KV
	clientv3.Lease

	link     *Link
	conn     *grpc.ClientConn // nil for a client inside etcd's own process
	endpoint string           // empty for the caller's client
	prefix   string
	ctx      context.Context
	retire   context.CancelFunc
}

// Route returns the route that requests should take now.
func (l *Link) Route() *Route {
	r := l.route.Load()
	if r.endpoint != "" && !slices.Contains(l.client.Endpoints(), r.endpoint) {
		l.replace(r, l.ownRoute())
	}
	return l.route.Load()
}

// Context ends when the route has been replaced, or the client is closed.
func (r *Route) Context() context.Context { return r.ctx }

// ownRoute goes through the client's fields at each call, since a caller may wrap them at any time.
func (l *Link) ownRoute() *Route {
	r := &Route{KV: l.client, Lease: l.client, link: l, conn: l.client.ActiveConnection()}
	r.ctx, r.retire = context.WithCancel(l.client.Ctx())
	return r
}

// dial does not wait for the connection.
func (l *Link) dial(endpoint, prefix string) (*Route, error) {
	// Dial reads the first endpoint without the lock. These calls order that with earlier and later changes.
	l.client.Endpoints()
	conn, err := l.client.Dial(endpoint)
	l.client.Endpoints()
	if err != nil {
		return nil, err
	}
	r := &Route{link: l, conn: conn, endpoint: endpoint, prefix: prefix}
	r.ctx, r.retire = context.WithCancel(l.client.Ctx())
	r.KV = clientv3.NewKVFromKVClient(pb.NewKVClient(conn), l.client)
	r.Lease = clientv3.NewLeaseFromLeaseClient(pb.NewLeaseClient(conn), l.client, drainTime)
	if prefix != "" {
		r.KV = namespace.NewKV(r.KV, prefix)
	}
	return r, nil
}

func (l *Link) replace(old, next *Route) {
	if !l.route.CompareAndSwap(old, next) {
		next.close()
		return
	}
	old.retire()
	context.AfterFunc(next.ctx, func() {
		_ = await.Sleep(l.client.Ctx(), drainTime)
		next.close()
	})
}

func (r *Route) close() {
	r.retire()
	if r.endpoint != "" {
		_, _ = r.Close(), r.conn.Close()
	}
}
