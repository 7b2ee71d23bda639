package lab

import (
	"context"
	"net"
	"strings"
	"sync"
)

// Link carries a client's bytes to etcd and back, and can hold them up. Nothing is dropped and no
// connection breaks, as when a cable is out for a while.
type Link struct {
	endpoints []string

	mu      sync.Mutex
	flowing chan struct{} // closed unless the link is stalled
}

// Link returns a link to the given endpoints, or to the whole cluster if there are none.
func (s *Site) Link(to ...string) (*Link, error) {
	if len(to) == 0 {
		to = s.lab.endpoints
	}
	link := &Link{flowing: make(chan struct{})}
	close(link.flowing)
	var running sync.WaitGroup
	s.onClose(running.Wait)
	for _, endpoint := range to {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		context.AfterFunc(s.ctx, func() { _ = listener.Close() })
		link.endpoints = append(link.endpoints, listener.Addr().String())
		running.Go(func() {
			for {
				client, err := listener.Accept()
				if err != nil {
					return
				}
				running.Go(func() { link.serve(s.ctx, client, strings.TrimPrefix(endpoint, "http://")) })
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
	select {
	case <-l.flowing:
		l.flowing = make(chan struct{})
	default:
	}
}

// Resume delivers what was held up.
func (l *Link) Resume() {
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case <-l.flowing:
	default:
		close(l.flowing)
	}
}

func (l *Link) serve(ctx context.Context, client net.Conn, address string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return
	}
	ctx, hangUp := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _, _ = client.Close(), server.Close() })
	var directions sync.WaitGroup
	directions.Go(func() { l.carry(ctx, client, server); hangUp() })
	directions.Go(func() { l.carry(ctx, server, client); hangUp() })
	directions.Wait()
}

// carry copies one direction. A stall holds up the news of a closed connection too.
func (l *Link) carry(ctx context.Context, from, to net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(buffer)
		l.mu.Lock()
		flowing := l.flowing
		l.mu.Unlock()
		if _, err := Receive(ctx, flowing); err != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}
