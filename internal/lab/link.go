package lab

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/etcdlab/etcdlab/internal/await"
)

// Link carries a client's bytes to etcd and back, and can hold them up. A stall drops nothing and
// breaks no connection, as when a cable is out for a while.
type Link struct {
	endpoints []string
	running   sync.WaitGroup

	mu      sync.Mutex
	flowing chan struct{} // closed unless the link is stalled
	stalled bool
	held    bool
	delay   time.Duration
	hangUps []func() // one for each connection so far
}

// Link returns a link to the given endpoints, or to the whole cluster if there are none.
func (s *Sandbox) Link(to ...string) (*Link, error) {
	if len(to) == 0 {
		to = s.lab.endpoints
	}
	link, err := newLink(s.ctx, to...)
	if err != nil {
		return nil, err
	}
	s.onClose(link.running.Wait)
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, endpoint := range link.endpoints {
		s.links[endpoint] = to[i]
	}
	return link, nil
}

// newLink returns a link that lasts until ctx ends.
func newLink(ctx context.Context, to ...string) (*Link, error) {
	link := &Link{flowing: make(chan struct{})}
	close(link.flowing)
	for _, endpoint := range to {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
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
				link.running.Go(func() { link.serve(ctx, client, endpoint) })
			}
		})
	}
	return link, nil
}

// Endpoints returns the addresses for the link's clients, in the order of those that it leads to.
func (l *Link) Endpoints() []string { return l.endpoints }

// Stall holds up all traffic, in both directions, until Resume.
func (l *Link) Stall() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.stalled {
		l.stalled, l.held, l.flowing = true, false, make(chan struct{})
	}
}

// Sever is Stall, except that the connections so far are broken, and lose what was under way.
func (l *Link) Sever() {
	l.Stall()
	for _, hangUp := range take(&l.mu, &l.hangUps) {
		hangUp()
	}
}

// Resume delivers what was held up.
func (l *Link) Resume() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stalled {
		l.stalled = false
		close(l.flowing)
	}
}

// Held reports whether the latest stall or delay has held up any traffic, which proves that it landed.
func (l *Link) Held() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.held
}

// Delay makes bytes take d longer in each direction from now on, so a round trip takes 2d longer.
func (l *Link) Delay(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.delay, l.held = d, false
}

func (l *Link) serve(ctx context.Context, client net.Conn, address string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	closeBoth := func() { _, _ = client.Close(), server.Close() }
	context.AfterFunc(ctx, closeBoth)
	l.mu.Lock()
	l.hangUps = append(l.hangUps, closeBoth)
	l.mu.Unlock()
	var directions sync.WaitGroup
	for from, to := range map[net.Conn]net.Conn{client: server, server: client} {
		// Reading goes on while parcels wait, or their delays would add up.
		underWay := make(chan parcel, 256)
		directions.Go(func() { l.collect(ctx, from, underWay) })
		directions.Go(func() { l.deliver(ctx, underWay, to); hangUp() })
	}
	directions.Wait()
}

// parcel is what one read returned. The news of a closed connection travels, and waits, like any other.
type parcel struct {
	bytes []byte
	last  bool
	due   time.Time
}

func (l *Link) collect(ctx context.Context, from net.Conn, underWay chan<- parcel) {
	buffer := make([]byte, 32<<10)
	for last := false; !last; {
		n, err := from.Read(buffer)
		last = err != nil
		l.mu.Lock()
		due := time.Now().Add(l.delay)
		l.held = l.held || l.delay > 0
		l.mu.Unlock()
		select {
		case underWay <- parcel{append([]byte(nil), buffer[:n]...), last, due}:
		case <-ctx.Done():
			return
		}
	}
}

func (l *Link) deliver(ctx context.Context, underWay <-chan parcel, to net.Conn) {
	for {
		p, err := await.Receive(ctx, underWay)
		if err != nil || await.Sleep(ctx, time.Until(p.due)) != nil {
			return
		}
		l.mu.Lock()
		flowing := l.flowing
		l.held = l.held || l.stalled
		l.mu.Unlock()
		if _, err := await.Receive(ctx, flowing); err != nil {
			return
		}
		if _, err := to.Write(p.bytes); err != nil || p.last {
			return
		}
	}
}
