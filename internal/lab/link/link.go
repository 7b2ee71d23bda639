// Package link relays TCP connections on this machine, so that their bytes can be delayed, held up, lost and read.
package link

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
)

// Link carries a client's bytes to etcd and back. It can delay them, hold them up, lose them, and
// show them to a hook as messages.
type Link struct {
	endpoints    []string
	running      sync.WaitGroup
	used, opaque atomic.Bool
	end          context.CancelFunc

	mu          sync.Mutex
	connections map[*connection]struct{} // those that are open
	hook        wire.Hook
	refused     []clock.Instant
	delay       time.Duration
	resumed     chan struct{} // closed when the stall ends
	// Each fault has a flag that is set when it lands. The first three are nil unless that fault is on.
	stall, refusal, delayed, latest *atomic.Bool
}

// New returns a link that lasts until ctx ends.
func New(ctx context.Context, to ...string) (*Link, error) {
	return NewAt(ctx, "127.0.0.1:0", to...)
}

// NewAt is New with the address to listen at. One that names a port can lead to one endpoint only.
func NewAt(ctx context.Context, address string, to ...string) (*Link, error) {
	link := &Link{connections: map[*connection]struct{}{}, latest: new(atomic.Bool)}
	ctx, link.end = context.WithCancel(ctx)
	for _, endpoint := range to {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		link.endpoints = append(link.endpoints, listener.Addr().String())
		link.running.Go(func() {
			for {
				client, err := listener.Accept()
				if err != nil {
					return
				}
				link.running.Go(func() { link.serve(ctx, client.(*net.TCPConn), endpoint) })
			}
		})
	}
	return link, nil
}

// Close ends the link and its connections, and waits for that.
func (l *Link) Close() {
	l.end()
	l.running.Wait()
}

// Endpoints returns the addresses for the link's clients, in the order of those that it leads to.
func (l *Link) Endpoints() []string { return l.endpoints }

// Used reports whether any client has sent a byte.
func (l *Link) Used() bool { return l.used.Load() }

// Refused returns when connections were turned away since it was last called.
func (l *Link) Refused() (moments []clock.Instant) {
	l.mu.Lock()
	defer l.mu.Unlock()
	moments, l.refused = l.refused, nil
	return moments
}

func (l *Link) noteRefusal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refused = append(l.refused, clock.Now())
}

// Tap adds a hook for the messages of any client, gRPC's or the HTTP gateway's. Only connections that
// open after the first Tap can be decoded, so call that before the client starts.
//
// The hook sits at the client's end of the link. It sees a request before a stall or a delay does, and
// a reply after. While it holds a message, those behind it on that connection wait too, and its error
// breaks the connection.
func (l *Link) Tap(hook wire.Hook) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.hook != nil {
		hook = wire.Join(l.hook, hook)
	} else if len(l.connections) > 0 {
		l.opaque.Store(true)
	}
	l.hook = hook
}

// Opaque reports whether bytes have passed that the hooks could not be shown, such as those of TLS.
func (l *Link) Opaque() bool { return l.opaque.Load() }

// Held reports whether the latest fault has touched any traffic or connection, which proves that it landed.
func (l *Link) Held() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.latest.Load()
}

// newFault returns the flag that Held reads from now on. The caller holds l.mu.
func (l *Link) newFault() *atomic.Bool {
	l.latest = new(atomic.Bool)
	return l.latest
}

// Delay makes bytes take d longer in each direction from now on, so a round trip takes 2d longer.
func (l *Link) Delay(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.delay, l.delayed = d, l.newFault()
}

// Stall holds up all traffic, in both directions, until Resume. It drops nothing and breaks no
// connection, as when a cable is out for a while.
func (l *Link) Stall() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.startStall()
}

func (l *Link) startStall() {
	if l.stall == nil {
		l.stall, l.resumed = l.newFault(), make(chan struct{})
	}
}

// Sever is Stall, except that the open connections are broken, and lose what was under way.
func (l *Link) Sever() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.startStall()
	l.breakAll(l.stall)
}

// Reset breaks the open connections, which lose what was under way. New ones work.
func (l *Link) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.breakAll(l.newFault())
}

// Refuse breaks the open connections and turns new ones away until Resume, as a dead server does.
// The port stays ours, so a client is told of a reset just after it has connected.
func (l *Link) Refuse() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refusal = l.newFault()
	l.breakAll(l.refusal)
}

func (l *Link) breakAll(landed *atomic.Bool) {
	for c := range l.connections {
		landed.Store(true)
		c.reset()
	}
}

// Forget makes the open connections silent for good, and tells neither end, as when a firewall has
// dropped its state. New ones work.
func (l *Link) Forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	landed := l.newFault()
	for c := range l.connections {
		c.forgotten.Store(landed)
	}
}

// Resume ends a stall and a refusal, and delivers what was held up.
func (l *Link) Resume() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stall != nil {
		close(l.resumed)
	}
	l.stall, l.refusal = nil, nil
}
