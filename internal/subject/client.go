package subject

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab/link"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
)

// Params are the settings of a client's session. They can be sent to another process.
type Params struct {
	TTL time.Duration
	// Backoff is the longest pause between two tries of the cas lock.
	Backoff time.Duration
	// Reads is the share of acquisitions that a read-write lock makes as a reader, drawn from Seed.
	Reads float64
	Seed  uint64
	// Address is what a registry lists.
	Address string
}

// DefaultBackoff is for experiments that have no flag for Params.Backoff.
const DefaultBackoff = 20 * time.Millisecond

// Options say how to open a client.
type Options struct {
	Params
	// Via names the endpoints to use. Without any, the client uses the whole cluster.
	Via []string
	// Linked asks for a Link. A subject that is not linked in always has one.
	Linked bool
	// Victim asks for a Process. A subject that is not linked in always has one.
	Victim bool
	// Hook sees the client's messages. For a linked-in victim it can neither hold them up nor lose them.
	Hook wire.Hook
	// Pool has the connections that linked-in clients share. Its hook then stands in for Hook.
	Pool *Pool
	// Tap sees the messages at the client's link, where it can hold up or lose those of any form. It implies Linked.
	Tap wire.Hook
	// Recorder, if set, records what the client does under the name Who.
	Recorder *Recorder
	Who      string
}

// Client is one session of a subject. It ends with its sandbox.
type Client struct {
	// Process and Link are nil unless the options asked for them, or the subject's form needs them.
	fault.Process
	Link *link.Link
	// KillHolder kills only the process that has the lock, and spares what it started. It is set for a command.
	// FreezeHolder is the same for a freeze, and is set for a subject with the ability Family.
	KillHolder, FreezeHolder func() (clock.Instant, error)
	*Traffic

	subject Subject
	sandbox *lab.Sandbox
	acquire func(ctx context.Context, name string) (*Hold, error)
	log     *logTail
	// service is set for a copy of a service.
	service *serviceCopy

	mu sync.Mutex
	// abort is set for as long as Open is under way, and makes it fail.
	abort context.CancelCauseFunc
}

// Open starts a client, and returns once it is ready to acquire. ctx bounds only that wait.
func (s Subject) Open(ctx context.Context, sandbox *lab.Sandbox, options Options) (*Client, error) {
	c := &Client{Traffic: newTraffic(sandbox.Prefix), subject: s, sandbox: sandbox}
	ctx, c.abort = context.WithCancelCause(ctx)
	err := s.Form.open(ctx, c, options)
	c.mu.Lock()
	c.abort, err = nil, cmp.Or(context.Cause(ctx), err)
	c.mu.Unlock()
	if err != nil {
		c.Close()
		return nil, err
	}
	if acquire := c.acquire; options.Recorder != nil {
		c.acquire = func(ctx context.Context, name string) (*Hold, error) {
			return options.Recorder.acquire(ctx, options.Who, name, acquire)
		}
	}
	return c, nil
}

// Close kills the client's process and ends its link, where it has them, so that a long trial can
// replace any number of clients. Its leases and keys stay, as after a crash.
func (c *Client) Close() {
	if c.Process != nil {
		_, _ = c.Kill() // It may be dead already.
	}
	if c.Link != nil {
		c.Link.Close()
	}
}

// MainProcess is the client's Process, but spares what that has started.
func (c *Client) MainProcess() fault.Process { return mainProcess{c} }

type mainProcess struct{ *Client }

func (p mainProcess) Kill() (clock.Instant, error)   { return p.KillHolder() }
func (p mainProcess) Freeze() (clock.Instant, error) { return p.FreezeHolder() }

// NeverReady returns an error for a copy of a service that has been started, and has yet to say that it is ready.
func (c *Client) NeverReady() error {
	if c.service == nil || c.service.wasReady.Load() {
		return nil
	}
	return c.unready()
}

// unready is NeverReady for the latest start.
func (c *Client) unready() error {
	if c.service == nil {
		return nil
	}
	if last := c.service.unready.Load(); last != nil {
		return c.blame(fmt.Errorf("did not get ready beside its rivals (if it is slow to start, raise --start-timeout); --ready last got %v", *last))
	}
	return nil
}

// LeaseDirVariable is where a command finds the folder for its lease files, if a reaper runs.
const LeaseDirVariable = "ETCDLAB_LEASE_DIR"

// leaseDir is empty unless the subject is reaped.
func (c *Client) leaseDir() (string, error) {
	if !c.subject.Reaped {
		return "", nil
	}
	return c.sandbox.LeaseDir()
}

// failTrial ends the trial, unless the client is still being opened. Then only Open fails, because
// a program may well give up if it starts while etcd is away.
func (c *Client) failTrial(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.abort != nil {
		c.abort(cause)
	} else {
		c.sandbox.Fail(cause)
	}
}

// hook is what the client's form attaches to its connection.
func (c *Client) hook(options Options) wire.Hook {
	hook := c.see
	if options.Recorder != nil {
		hook = wire.Join(options.Recorder.hook(options.Who), hook)
	}
	if options.Hook != nil {
		hook = wire.Join(options.Hook, hook)
	}
	return hook
}

// Startup is that of the client's subject.
func (c *Client) Startup() time.Duration { return c.subject.Startup() }

// Log returns the last lines that the client's process has logged.
func (c *Client) Log() []string { return c.log.lines() }

// Acquire waits until the client holds the name, which has to begin with the sandbox's prefix.
func (c *Client) Acquire(ctx context.Context, name string) (*Hold, error) {
	c.begin(name)
	return c.finishAcquire(ctx, name)
}

func (c *Client) finishAcquire(ctx context.Context, name string) (*Hold, error) {
	hold, err := c.acquire(ctx, name)
	joined := c.end(name)
	if err != nil {
		return nil, err
	}
	hold.Joined = joined
	return hold, nil
}

// Call is a call to Acquire that runs in the background.
type Call struct {
	// Done is closed once the call has returned. Only then may Hold, Err and At be read.
	Done chan struct{}
	Hold *Hold
	Err  error
	// At is when the client entered, or got its error.
	At clock.Instant

	client   *Client
	name     string
	answered int64
}

// Begin calls Acquire in the background. As in a user's program, the call's context ends as soon as
// it has returned.
func (c *Client) Begin(ctx context.Context, name string) *Call {
	call := &Call{Done: make(chan struct{}), client: c, name: name, answered: c.answers.Load()}
	c.begin(name)
	go func() {
		defer close(call.Done)
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		if call.Hold, call.Err = c.finishAcquire(ctx, name); call.Err == nil {
			call.At = call.Hold.Since
		} else {
			call.At = clock.Now()
		}
	}()
	return call
}

// Joined returns the revision at which the call joined the queue, or 0 if it has not been seen to.
func (call *Call) Joined() int64 {
	if joined, open := call.client.joined(call.name); open && !await.Closed(call.Done) {
		return joined
	}
	if <-call.Done; call.Err != nil {
		return 0
	}
	return call.Hold.Joined
}

// askLimit is ample for an interpreter to start on a busy machine.
const askLimit = 20 * time.Second

var errNeverAsked = errors.New("was never seen to ask etcd for the lock; it has to use the endpoints that it is given")

// AwaitAsked waits until the call has returned, or etcd has been seen to answer it. For a subject that
// queues, that answer has to be its place in the queue. A service has to be ready too.
func (call *Call) AwaitAsked(ctx context.Context) error {
	c, limit := call.client, askLimit+2*call.client.Startup()
	if c.service != nil {
		limit += c.service.startLimit
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("%s %w", c.subject.Name, errNeverAsked))
	defer cancel()
	for !call.HasAsked() {
		if err := await.Sleep(ctx, 5*time.Millisecond); errors.Is(err, errNeverAsked) {
			return cmp.Or(c.unready(), err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// HasAsked reports whether AwaitAsked would return at once.
func (call *Call) HasAsked() bool {
	switch c := call.client; {
	case await.Closed(call.Done):
		return true
	case c.service != nil && c.service.unready.Load() != nil:
		return false
	case c.Opaque():
		return c.Link.Used()
	case c.subject.Can(FIFO) && !c.waitsInEtcd.Load():
		return call.Joined() != 0
	default:
		return c.answers.Load() > call.answered
	}
}

// Opaque reports whether the client's messages cannot be read, as when it speaks TLS over its link.
func (c *Client) Opaque() bool { return c.Link != nil && c.Link.Opaque() }

// ShowsOrder reports whether the wire shows when the client joins a queue. It does not if the client
// is opaque, or leaves the waiting to etcd's Lock or Campaign call. That is known once it has asked.
func (c *Client) ShowsOrder() bool { return !c.Opaque() && !c.waitsInEtcd.Load() }
