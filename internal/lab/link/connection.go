package link

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab/dial"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
)

// connection is one client's connection through a link.
type connection struct {
	link   *Link
	client *net.TCPConn
	ctx    context.Context
	hangUp context.CancelFunc
	// forgotten is nil, or the flag of the fault that has silenced the connection.
	forgotten atomic.Pointer[atomic.Bool]
	// late is set when a hook or a stall has held up bytes, until the next request has passed.
	late atomic.Bool
}

func (l *Link) serve(ctx context.Context, client *net.TCPConn, address string) {
	c := &connection{link: l, client: client}
	c.ctx, c.hangUp = context.WithCancel(ctx)
	defer c.hangUp()
	defer client.Close()

	l.mu.Lock()
	refusal, tapped := l.refusal, l.hook != nil
	l.connections[c] = struct{}{}
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.connections, c)
	}()
	if refusal != nil {
		refusal.Store(true)
		l.noteRefusal()
		c.reset()
		return
	}
	server, err := dial.Endpoint(c.ctx, address)
	if err != nil {
		return
	}
	defer server.Close()
	context.AfterFunc(c.ctx, func() { _, _ = client.Close(), server.Close() })

	requests, replies := copyBytes, copyBytes
	if tapped {
		decoder := wire.NewConn(c.show, func() { l.opaque.Store(true) })
		requests, replies = decoder.Requests, decoder.Replies
	}
	// Reading goes on while bytes wait in a pipe, or their delays would add up.
	up, down := c.newPipe(), c.newPipe()
	up.toEtcd = true
	var running sync.WaitGroup
	running.Go(func() { requests(up, usage{client, &l.used}); up.close(); c.leave(client) })
	running.Go(func() { copyBytes(gated{server, c}, up); c.finish() })
	running.Go(func() { copyBytes(down, server); down.close(); c.leave(server) })
	running.Go(func() { replies(gated{client, c}, down); c.finish() })
	running.Wait()
}

func copyBytes(to io.Writer, from io.Reader) { _, _ = io.Copy(to, from) }

// lingerTime is how long bytes that were held up travel ahead of those behind them. etcd would drop
// a request if its client's cancellation, or the end of the connection, came right behind it.
const lingerTime = 50 * time.Millisecond

func (c *connection) show(m wire.Message) error {
	c.link.mu.Lock()
	hook := c.link.hook
	c.link.mu.Unlock()
	began, err := clock.Now(), hook(m)
	if err == nil && !m.IsReply() && clock.Now().Sub(began) > lingerTime {
		c.late.Store(true)
	}
	return err
}

// finish passes on the end of a connection, which travels and waits as its bytes do.
func (c *connection) finish() {
	if c.forgotten.Load() == nil {
		c.hangUp()
	}
}

// leave closes the end of a forgotten connection that has hung up. The other end never hears of it.
func (c *connection) leave(end net.Conn) {
	if c.forgotten.Load() != nil {
		_ = end.Close()
	}
}

func (c *connection) reset() {
	c.hangUp()
	_ = c.client.SetLinger(0) // so that closing sends a reset
	_ = c.client.Close()
}

// admit waits out a stall, and reports whether traffic may pass or is to be lost.
func (c *connection) admit() (bool, error) {
	c.link.mu.Lock()
	stall, resumed := c.link.stall, c.link.resumed
	c.link.mu.Unlock()
	if stall != nil {
		stall.Store(true)
		c.late.Store(true)
		_, _ = await.Receive(c.ctx, resumed)
	}
	forgotten := c.forgotten.Load()
	if forgotten != nil {
		forgotten.Store(true)
	}
	return forgotten == nil, c.ctx.Err()
}

// gated writes only what the link admits, since a fault may have begun while a hook held the bytes.
type gated struct {
	to   io.Writer
	conn *connection
}

func (g gated) Write(p []byte) (int, error) {
	if passes, err := g.conn.admit(); !passes || err != nil {
		return len(p), err
	}
	return g.to.Write(p)
}

// usage notes that bytes have come.
type usage struct {
	from io.Reader
	used *atomic.Bool
}

func (u usage) Read(p []byte) (int, error) {
	n, err := u.from.Read(p)
	if n > 0 {
		u.used.Store(true)
	}
	return n, err
}

const (
	// pipeCapacity is the most that one direction keeps under way, which allows 300 MB/s at a delay of 100 ms.
	pipeCapacity = 32 << 20
	parcelCost   = 64 // what a parcel takes besides its bytes
)

// pipe is one direction of a connection, with one writer and one reader. What is written to it can be
// read once the link's delay is over and the link admits it.
type pipe struct {
	conn            *connection
	filled, drained await.Latest[struct{}]
	reading         []byte // the rest of the parcel that was admitted last
	toEtcd          bool
	notBefore       clock.Instant // when the next parcel may follow one that was late

	mu      sync.Mutex
	parcels []parcel
	size    int
}

// parcel is what one write was given.
type parcel struct {
	bytes []byte
	last  bool
	due   clock.Instant
}

func (c *connection) newPipe() *pipe {
	return &pipe{conn: c, filled: await.NewLatest[struct{}](), drained: await.NewLatest[struct{}]()}
}

func (p *pipe) close() { p.push(parcel{last: true}) }

func (p *pipe) Write(bytes []byte) (int, error) {
	p.push(parcel{bytes: append([]byte(nil), bytes...)})
	for p.full() {
		if _, err := await.Receive(p.conn.ctx, p.drained); err != nil {
			return 0, err
		}
	}
	return len(bytes), nil
}

func (p *pipe) Read(into []byte) (int, error) {
	for len(p.reading) == 0 {
		next, ok := p.pop()
		if !ok {
			if _, err := await.Receive(p.conn.ctx, p.filled); err != nil {
				return 0, err
			}
			continue
		}
		if err := clock.SleepUntil(p.conn.ctx, max(next.due, p.notBefore)); err != nil {
			return 0, err
		}
		passes, err := p.conn.admit()
		if err != nil || next.last {
			return 0, io.EOF
		}
		if passes {
			p.reading = next.bytes
		}
		if p.toEtcd && p.conn.late.Swap(false) {
			p.notBefore = clock.Now().Add(lingerTime)
		}
	}
	n := copy(into, p.reading)
	p.reading = p.reading[n:]
	return n, nil
}

func (p *pipe) push(next parcel) {
	l := p.conn.link
	l.mu.Lock()
	if l.delay > 0 {
		next.due = clock.Now().Add(l.delay)
		l.delayed.Store(true)
	}
	l.mu.Unlock()
	p.mu.Lock()
	p.parcels, p.size = append(p.parcels, next), p.size+len(next.bytes)+parcelCost
	p.mu.Unlock()
	p.filled.Set(struct{}{})
}

func (p *pipe) pop() (next parcel, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.parcels) == 0 {
		return next, false
	}
	next, p.parcels[0] = p.parcels[0], parcel{}
	p.parcels, p.size = p.parcels[1:], p.size-len(next.bytes)-parcelCost
	p.drained.Set(struct{}{})
	return next, true
}

func (p *pipe) full() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.size > pipeCapacity
}
