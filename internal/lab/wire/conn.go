package wire

import (
	"bufio"
	"errors"
	"io"
	"sync"
	"sync/atomic"
)

// maxMessage bounds what is kept in order to decode one message. etcd accepts requests of 1.5 MiB.
const maxMessage = 16 << 20

var errUndecodable = errors.New("the bytes are not etcd's API in the clear")

// Conn decodes one connection between any client and etcd while it passes the bytes on. It knows gRPC
// over cleartext HTTP/2, and etcd's JSON gateway over HTTP/1.1. Requests and Replies run side by side.
//
// The hook sees a message before the bytes that complete it are passed on. While it blocks, that whole
// direction waits.
type Conn struct {
	hook   Hook
	gap    func()
	opaque atomic.Bool

	mu        sync.Mutex
	streams   map[uint32]*stream // gRPC's open calls
	exchanges []*exchange        // the gateway's unanswered calls, oldest first
}

// NewConn returns a decoder for a connection that has carried nothing yet. It calls gap if it meets
// bytes that it cannot decode. From then on the connection's bytes pass unseen.
func NewConn(hook Hook, gap func()) *Conn {
	return &Conn{hook: hook, gap: gap, streams: map[uint32]*stream{}}
}

// Requests copies the client's bytes to etcd, until either fails or the hook loses a message.
func (c *Conn) Requests(etcd io.Writer, client io.Reader) { c.copy(etcd, client, c.decodeRequests) }

// Replies is Requests for the other direction.
func (c *Conn) Replies(client io.Writer, etcd io.Reader) { c.copy(client, etcd, c.decodeReplies) }

func (c *Conn) copy(to io.Writer, from io.Reader, decode func(*relay) error) {
	r := &relay{conn: c, to: to, from: from}
	_ = decode(r) // it ends only with an error, and the relay knows whether that was the connection's
	if r.ended {
		return
	}
	c.opaque.Store(true)
	c.gap()
	if _, err := to.Write(r.buffer[r.passed:]); err == nil {
		_, _ = io.Copy(to, from)
	}
}

func (c *Conn) decodeRequests(r *relay) error {
	first, err := r.peek(1)
	if err != nil || first[0] < 'A' || first[0] > 'Z' { // no HTTP method starts like that
		return errUndecodable
	}
	// HTTP/2 opens with what looks like an HTTP/1 request.
	if err := c.gatewayRequests(r, bufio.NewReader(byteByByte{r})); !errors.Is(err, errHTTP2) {
		return err
	}
	return c.grpcRequests(r)
}

func (c *Conn) decodeReplies(r *relay) error {
	switch first, err := r.peek(1); {
	case err != nil:
		return err
	case first[0] == 'H':
		return c.gatewayReplies(r, bufio.NewReader(byteByByte{r}))
	case first[0] == 0: // the length of the SETTINGS frame with which HTTP/2 opens
		return c.grpcReplies(r)
	}
	return errUndecodable
}

// relay is the reader from which a decoder takes one direction's bytes. It passes on what the decoder
// has taken only when the decoder needs more than has arrived, by which time the hook has seen every
// message in it.
type relay struct {
	conn *Conn
	to   io.Writer
	from io.Reader

	buffer        []byte
	passed, taken int  // offsets in buffer
	seen          bool // a message that the hook has seen is not passed on yet
	refills       int  // how often buffer has been read into, which moves its offsets
	sinceMessage  int  // bytes taken since the last call of progress
	ended         bool // the connection failed, or the hook lost a message
	readErr       error
}

func (r *relay) Read(p []byte) (int, error) {
	if r.sinceMessage > maxMessage || r.conn.opaque.Load() {
		return 0, errUndecodable
	}
	if _, err := r.peek(1); err != nil {
		return 0, err
	}
	n := copy(p, r.buffer[r.taken:])
	r.taken += n
	r.sinceMessage += n
	return n, nil
}

// progress tells the relay that the decoder keeps nothing of what it has taken so far.
func (r *relay) progress() { r.sinceMessage = 0 }

// peek waits for the next n bytes, and passes none of them on.
func (r *relay) peek(n int) ([]byte, error) {
	for len(r.buffer)-r.taken < n {
		if err := r.pass(r.taken); err != nil {
			return nil, err
		}
		if r.readErr != nil {
			_ = r.pass(len(r.buffer)) // the start of a frame that will never be whole
			r.ended = true
			return nil, r.readErr
		}
		rest := r.buffer[r.taken:]
		if size := max(n, 32<<10); cap(r.buffer) < size {
			r.buffer = make([]byte, size)
		}
		r.buffer, r.passed, r.taken = append(r.buffer[:0], rest...), 0, 0
		r.refills++
		var read int
		read, r.readErr = r.from.Read(r.buffer[len(rest):cap(r.buffer)])
		r.buffer = r.buffer[:len(rest)+read]
	}
	return r.buffer[r.taken : r.taken+n], nil
}

func (r *relay) pass(upTo int) (err error) {
	if upTo > r.passed {
		_, err = r.to.Write(r.buffer[r.passed:upTo])
		r.passed, r.seen, r.ended = upTo, false, err != nil
	}
	return err
}

// show gives the hook a message that the last n bytes taken have completed. Earlier messages are
// passed on first, so that they do not share its fate.
func (r *relay) show(m Message, n int) error {
	if r.seen {
		if err := r.pass(r.taken - n); err != nil {
			return err
		}
	}
	err := r.conn.hook(m)
	r.seen, r.ended = true, err != nil
	return err
}

// replace passes on other bytes in place of the last n that were taken, which have not been passed on.
func (r *relay) replace(n int, with []byte) error {
	err := r.pass(r.taken - n)
	if err == nil {
		_, err = r.to.Write(with)
	}
	r.passed, r.seen, r.ended = r.taken, false, err != nil
	return err
}

// byteByByte keeps a buffered parser from reading ahead, which would let the relay pass on a message
// that the hook has not seen.
type byteByByte struct{ io.Reader }

func (b byteByByte) Read(p []byte) (int, error) { return b.Reader.Read(p[:min(len(p), 1)]) }
