package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/await"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// CueName says what a cue announces or asks for. Each role has its own.
type CueName string

// Cue is a message between an actor and the trial that directs it.
type Cue struct {
	Name CueName
	// At is when it was said. Order events by this, never by when their cues were read.
	At    clock.Instant
	Token int64
	Value int64
}

// message is what travels: a cue, or news that the lab sends on an actor's behalf.
type message struct {
	Cue     *Cue
	Lease   clientv3.LeaseID
	Renewed clock.Instant
	Working clock.Instant
}

var errHungUp = errors.New("the other side hung up")

// Line is one end of the conversation between an actor and its trial.
type Line struct {
	mu   sync.Mutex
	conn net.Conn
	cues chan Cue
	// whyClosed explains the end of cues.
	whyClosed func() error
}

func newLine(conn net.Conn, whyClosed func() error) *Line {
	// The buffer keeps a cue that nobody expects yet from holding up the news behind it.
	return &Line{conn: conn, cues: make(chan Cue, 64), whyClosed: whyClosed}
}

// listen reads until the other side hangs up. Once ctx has ended it drops cues, but still passes on news.
func (l *Line) listen(ctx context.Context, from *json.Decoder, news func(message)) {
	defer close(l.cues)
	for {
		var m message
		if from.Decode(&m) != nil {
			return
		}
		if m.Cue == nil {
			news(m)
			continue
		}
		select {
		case l.cues <- *m.Cue:
		case <-ctx.Done():
		}
	}
}

// listenToLab is a child's listen, in the background. The context ends when the lab hangs up.
func (l *Line) listenToLab(from *json.Decoder) context.Context {
	ctx, hangUp := context.WithCancel(context.Background())
	go func() {
		defer hangUp()
		l.listen(ctx, from, func(message) {})
	}()
	return ctx
}

func (l *Line) send(m message) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return json.NewEncoder(l.conn).Encode(m)
}

// Say stamps a cue and sends it.
func (l *Line) Say(cue Cue) error {
	cue.At = clock.Now()
	if l.send(message{Cue: &cue}) != nil {
		return l.whyClosed()
	}
	return nil
}

// Next waits for the next cue.
func (l *Line) Next(ctx context.Context) (Cue, error) {
	cue, err := await.Receive(ctx, l.cues)
	if err == nil && cue.At == 0 {
		err = l.whyClosed()
	}
	return cue, err
}

// Expect waits for the next cue, which must have the given name.
func (l *Line) Expect(ctx context.Context, name CueName) (Cue, error) {
	cue, err := l.Next(ctx)
	if err == nil && cue.Name != name {
		err = fmt.Errorf("heard %q while waiting for %q", cue.Name, name)
	}
	return cue, err
}

// Ask says a cue and waits for the other side to say one of the same name.
func (l *Line) Ask(ctx context.Context, cue Cue) (Cue, error) {
	if err := l.Say(cue); err != nil {
		return Cue{}, err
	}
	return l.Expect(ctx, cue.Name)
}
