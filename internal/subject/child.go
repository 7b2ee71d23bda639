package subject

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/etcdlab/etcdlab/driver"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
)

// Our own children speak the driver protocol, but begin each line with the instant at which they
// said it, so that what happened when does not depend on when we get to read it. They also know
// these verbs.
const (
	verbProbe   driver.Verb = "probe"   // probe ID: say "holding" again and again, until the hold is lost
	verbHolding driver.Verb = "holding" // holding ID: at that instant the child still reported that it held
	verbShared  driver.Verb = "shared"  // shared ID TOKEN: "acquired", as a reader
	verbSaw     driver.Verb = "saw"     // saw BODY REQUEST: a message on the child's connection to etcd
)

// probeInterval is how exactly the end of a child's hold is known.
const probeInterval = 5 * time.Millisecond

const (
	victimPart = "victim"
	jobPart    = "job"
)

// RunChild is lab.RunChild for a program that has subjects. A victim is one of the catalogue's subjects.
func RunChild(catalogue Catalogue) error {
	switch part, argument := lab.ChildPart(); part {
	case victimPart:
		return runVictim(catalogue.Named(argument))
	case jobPart:
		return runJob(argument)
	default:
		return lab.RunChild()
	}
}

// child is the child's side of the conversation.
type child struct {
	mu  sync.Mutex
	out io.Writer
}

func (c *child) say(at clock.Instant, verb driver.Verb, id string, words ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, err := fmt.Fprintln(c.out, int64(at), driver.Line{Verb: verb, ID: id, Words: words}); err != nil {
		os.Exit(0) // etcdlab is gone.
	}
}

// serve obeys lines until they end.
func (c *child) serve(lines *bufio.Scanner, session Session) error {
	type call struct {
		cancel context.CancelFunc
		orders chan driver.Verb
	}
	calls := map[string]call{}
	for lines.Scan() {
		words := append(strings.Fields(lines.Text()), "", "")
		switch verb, id := driver.Verb(words[0]), words[1]; verb {
		case driver.VerbAcquire:
			ctx, cancel := context.WithCancel(context.Background())
			orders := make(chan driver.Verb, 2) // a probe and a release
			calls[id] = call{cancel: cancel, orders: orders}
			go func() {
				held, err := session.Acquire(ctx, words[2])
				if cancel(); err != nil {
					c.say(clock.Now(), driver.VerbFailed, id, err.Error())
					return
				}
				c.hold(id, held, orders)
			}()
		case driver.VerbCancel:
			calls[id].cancel()
		case driver.VerbRelease:
			calls[id].orders <- verb
			delete(calls, id)
		default:
			if call, open := calls[id]; open {
				call.orders <- verb
			}
		}
	}
	return nil
}

func (c *child) hold(id string, held Handle, orders <-chan driver.Verb) {
	verb := driver.VerbAcquired
	if _, shared := held.(Shared); shared {
		verb = verbShared
	}
	c.say(clock.Now(), verb, id, fmt.Sprint(int64(held.Token())))
	var tick <-chan time.Time
	for lost := held.Context().Done(); ; {
		select {
		case <-lost:
		case <-tick:
		case order := <-orders:
			if order == driver.VerbRelease {
				c.release(id, held)
				return
			}
		}
		// The clock is read before the library is asked, so that a slow machine cannot lengthen the hold.
		if now := clock.Now(); held.Err() == nil {
			c.say(now, verbHolding, id)
			lost, tick = nil, time.After(probeInterval)
		} else {
			c.say(now, driver.VerbLost, id)
			lost, tick = nil, nil
		}
	}
}

func (c *child) release(id string, held Handle) {
	if err := held.Release(context.Background()); err != nil {
		c.say(clock.Now(), driver.VerbFailed, id, err.Error())
	} else {
		c.say(clock.Now(), driver.VerbReleased, id)
	}
}

// forward is the hook of a victim's client. etcdlab cannot read that off a link, which may carry TLS.
func (c *child) forward(m wire.Message) error {
	c.say(m.Sent, verbSaw, encode(m.Body), encode(m.Request))
	return nil
}

// hearChild takes a child's stamp and its own verbs off a line. It returns what is left for the
// driver protocol, if anything.
func (r *remote) hearChild(text string, said *answer) (rest string, err error) {
	stamp, rest, _ := strings.Cut(text, " ")
	at, err := strconv.ParseInt(stamp, 10, 64)
	words := append(strings.Fields(rest), "", "", "")
	switch said.at = clock.Instant(at); driver.Verb(words[0]) {
	case verbSaw:
		return "", errors.Join(err, r.child(wire.Message{Body: decode(words[1]), Request: decode(words[2]), Sent: said.at}))
	case verbHolding:
		r.mu.Lock()
		defer r.mu.Unlock()
		if h := r.open[words[1]]; h != nil {
			h.last.Store(at)
		}
		return "", err
	case verbShared:
		said.shared = true
		return strings.Replace(rest, string(verbShared), string(driver.VerbAcquired), 1), err
	default:
		return rest, err
	}
}

// encode writes a message as one word. A nil one gives none.
func encode(message proto.Message) string {
	packed, err := anypb.New(message)
	if err != nil {
		return ""
	}
	bytes, _ := proto.Marshal(packed)
	return base64.StdEncoding.EncodeToString(bytes)
}

func decode(word string) proto.Message {
	var packed anypb.Any
	bytes, _ := base64.StdEncoding.DecodeString(word)
	_ = proto.Unmarshal(bytes, &packed)
	message, _ := packed.UnmarshalNew()
	return message
}
