package trap

import (
	"context"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/internal/subject"
)

// client is one of a script's contenders, with a session of its own.
type client struct {
	*subject.Client
	t *trial
	// who is what the timeline calls it, and name is what it contends for.
	who, name string
}

// Scripts use these to say how a client differs from the usual.
var (
	linked = subject.Options{Linked: true}
	victim = subject.Options{Victim: true}
	// patient is for a client whose own lease must not be the one that expires.
	patient = subject.Options{Params: subject.Params{TTL: longTTL}}
)

func (t *trial) client(who string) *client { return t.clientWith(who, subject.Options{}) }

func (t *trial) clientWith(who string, options subject.Options) *client {
	return t.clientOf(t.subject, who, options)
}

func (t *trial) clientOf(s subject.Subject, who string, options subject.Options) *client {
	options.TTL, options.Backoff, options.Address = max(options.TTL, t.ttl), subject.DefaultBackoff, who
	if who == t.variant.reader {
		options.Reads = 1
	}
	options.Recorder, options.Who = t.recorder, who
	opening, opened := context.WithCancel(t.ctx) // It ends once the session is open, as a request's context would.
	defer opened()
	c, err := s.Open(opening, t.Sandbox, options)
	t.must(err)
	t.clients = append(t.clients, &client{c, t, who, t.name})
	return t.clients[len(t.clients)-1]
}

// on has the client contend for another name.
func (c *client) on(name string) *client { return &client{c.Client, c.t, c.who, name} }

// as gives the client another name in the timeline.
func (c *client) as(who string) *client { return &client{c.Client, c.t, who, c.name} }

// slack is added to a time limit for a subject that starts a process for each attempt. It covers the rest
// of a failed attempt, a pause as long, the attempt that succeeds, and as much again for a busy machine.
func (c *client) slack() time.Duration { return (8 * c.Startup()).Round(100 * time.Millisecond) }

// revoke ends the client's lease behind its back.
func (c *client) revoke() {
	if c.needsView(); c.Lease() == 0 {
		c.t.leaveOut("a waiter has no lease that could be revoked")
	}
	inject(c.t, fault.Revoke, c.who, fault.Lease{Client: c.t.etcd(), ID: c.Lease()})
}

// needsView leaves the trap out if the client's messages cannot be read.
func (c *client) needsView() {
	if c.Opaque() {
		c.t.leaveOut("its messages cannot be read, as under TLS; check it without --endpoints")
	}
}

// nextRenewal waits for a renewal that the client sent after a moment.
func (c *client) nextRenewal(after clock.Instant, limit time.Duration) (renewal subject.Renewal, came bool) {
	came = c.t.eventually(limit, func() bool {
		select {
		case renewal = <-c.Renewals:
		default:
		}
		return renewal.Sent > after
	})
	return renewal, came
}

// watchSpy notes which member last answered on a client's watch stream.
type watchSpy struct{ member atomic.Uint64 }

func (s *watchSpy) see(m wire.Message) error {
	if reply, ok := m.Body.(*pb.WatchResponse); ok && !reply.Canceled {
		s.member.Store(reply.Header.GetMemberId())
	}
	return nil
}

// await leaves the trap out unless the client sets a watch.
func (s *watchSpy) await(t *trial) (member uint64) {
	if !t.eventually(promptly, func() bool { return s.member.Load() != 0 }) {
		t.leaveOut(noWatch)
	}
	return s.member.Load()
}

const noWatch = "a waiter sets no watch, so there is none to strike"
