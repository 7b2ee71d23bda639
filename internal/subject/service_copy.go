package subject

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
)

const (
	// denials is how many times in a row a leader has to say no, so that one failed command does not end its term.
	denials = 3
	// longestSilence is how long a leader that is not frozen may leave --leading unanswered.
	longestSilence = 5 * time.Second
)

// serviceCopy is one client of a service. It keeps its ID, folder and ports when it is started again.
type serviceCopy struct {
	*serviceForm
	*Client
	options Options
	// own has the copy's own placeholders and their values, in pairs.
	own []string
	// unready is the last reply of --ready, until that says yes.
	unready atomic.Pointer[reply]
	// wasReady says that it has been ready once, and so is expected to get over faults.
	wasReady, frozen atomic.Bool

	mu      sync.Mutex
	running *family
	// killed keeps it from being started again.
	killed bool
}

// rivals is what the copies in one election know of each other.
type rivals struct {
	// starting counts those that have never been ready.
	starting atomic.Int64

	mu sync.Mutex
	// lastBegan is the latest start of a term that has ended.
	lastBegan clock.Instant
}

func (s *serviceForm) open(_ context.Context, c *Client, options Options) error {
	dir, err := c.sandbox.NewFolder()
	if err != nil {
		return err
	}
	k := &serviceCopy{serviceForm: s, Client: c, options: options, own: []string{"{dir}", dir, "{id}", fmt.Sprint("copy", s.copies.Add(1))}}
	for _, placeholder := range []string{"{port}", "{port2}"} {
		address, err := lab.FreeAddress()
		if err != nil {
			return err
		}
		_, port, _ := net.SplitHostPort(address)
		k.own = append(k.own, placeholder, port)
	}
	k.wasReady.Store(s.ready == nil)
	c.Process, c.KillHolder, c.FreezeHolder, c.acquire, c.service = k, k.killMain, k.freezeMain, k.acquire, k
	if err := c.openLink(options); err != nil {
		return err
	}
	if s.confined {
		c.Link.Tap(k.confine)
	}
	c.sandbox.OnClose(func() { _, _ = k.Kill() }) // Closers run in reverse, so it dies before its keys are removed.
	return nil
}

// confine stops a write outside the sandbox before it reaches etcd, since it may be to the service's real election.
func (k *serviceCopy) confine(m wire.Message) error {
	outside := func(text string) bool { return !strings.Contains(text, k.sandbox.Prefix) }
	deletes := m.IsWrite() && strings.HasSuffix(m.Kind(), "delete")
	if (!deletes || !outside(m.String())) && !slices.ContainsFunc(m.MayPut(), func(put wire.Put) bool { return outside(put.Key) }) {
		return nil
	}
	err := fmt.Errorf("%s was kept from writing outside {name} (%.200q); keep all its keys there, or leave out --endpoints", k.subject.Name, m)
	k.failTrial(err)
	return err
}

func (k *serviceCopy) fill(t template, name string) []string {
	return t.fill(k.Link.Endpoints()[:1], k.options.TTL, name, k.own...)
}

// strike acts on the copy's processes, and keeps them from being replaced meanwhile.
func (k *serviceCopy) strike(kills bool, act func(*family) (clock.Instant, error)) (clock.Instant, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.killed = k.killed || kills; k.running == nil {
		return 0, missed(errors.New("the service had not been started"))
	}
	return act(k.running)
}

// Kill also ends what has left the process group, as a database under an agent does.
func (k *serviceCopy) Kill() (clock.Instant, error) {
	return k.strike(true, func(f *family) (clock.Instant, error) {
		defer f.close()
		return f.kill(f.SignalGroup)
	})
}

func (k *serviceCopy) killMain() (clock.Instant, error) {
	return k.strike(true, func(f *family) (clock.Instant, error) { return f.kill(f.Signal) })
}

func (k *serviceCopy) Freeze() (clock.Instant, error) { return k.freeze((*family).freeze) }

func (k *serviceCopy) freezeMain() (clock.Instant, error) {
	return k.freeze(func(f *family) (clock.Instant, error) { return clock.Now(), missed(f.FreezeCommand()) })
}

func (k *serviceCopy) freeze(act func(*family) (clock.Instant, error)) (clock.Instant, error) {
	at, err := k.strike(false, act)
	k.frozen.Store(err == nil)
	return at, err
}

func (k *serviceCopy) Thaw() (clock.Instant, error) {
	defer k.frozen.Store(false)
	return k.strike(false, (*family).thaw)
}

func (k *serviceCopy) wasKilled() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.killed
}

// start returns the copy's processes. If the main one has exited, it kills the rest and starts anew, as a supervisor would.
func (k *serviceCopy) start(name string) (_ *family, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case k.killed:
		return nil, errGone
	case k.running != nil && !await.Closed(k.running.Exited()):
		return k.running, nil
	case k.running != nil:
		k.running.close()
	}
	if k.ready != nil {
		k.unready.Store(&reply{how: "nothing yet"})
	}
	k.sandbox.AllowForStartup(4 * k.startup)
	if k.running, err = k.startFamily(k.fill(k.command, name), nil, nil, nil); err != nil {
		err = fmt.Errorf("%s %w", k.subject.Name, err)
		k.failTrial(err)
	}
	return k.running, err
}

// acquire waits for the copy's next term. One that lost its last term without exiting has campaigned ever since.
func (k *serviceCopy) acquire(ctx context.Context, name string) (*Hold, error) {
	ctx, cancel := await.Either(ctx, k.sandbox.Context())
	defer cancel()
	for {
		f, err := k.start(name)
		if err != nil {
			return nil, err
		}
		if hold, _ := k.awaitTerm(ctx, f, name); hold != nil {
			return hold, nil
		}
		if err := await.Sleep(ctx, longestPause); err != nil {
			return nil, err
		}
	}
}

// awaitTerm returns no hold, but the last reply, if ctx ends or the main process exits first.
func (k *serviceCopy) awaitTerm(ctx context.Context, f *family, name string) (_ *Hold, last reply) {
	others, leading := k.rivalsIn(k.sandbox, name), probe(k.fill(template(k.leading), name))
	started := func() {}
	if !k.wasReady.Load() {
		others.starting.Add(1)
		started = sync.OnceFunc(func() { others.starting.Add(-1) })
		defer started()
	}
	for last.sent = clock.Now(); ; {
		before := last.sent
		if last = leading.ask(k.sandbox); k.isReady(name, last) {
			started()
		}
		if last.verdict == yes {
			t := &term{serviceCopy: k, family: f, others: others, last: last}
			t.held, t.lose = context.WithCancelCause(context.Background())
			go t.follow(leading, last)
			return &Hold{Token: last.token(), Since: last.received, Resolution: last.received.Sub(before), holder: t}, last
		}
		if await.Closed(f.Exited()) || await.Sleep(ctx, last.pause()) != nil {
			return nil, last
		}
	}
}

// isReady asks --ready until it says yes, or the copy leads.
func (k *serviceCopy) isReady(name string, leading reply) bool {
	if k.unready.Load() != nil && leading.verdict != yes {
		if r := probe(k.fill(template(k.ready), name)).ask(k.sandbox); r.verdict != yes {
			if k.unready.Store(&r); !k.wasReady.Load() && k.options.Recorder != nil {
				k.options.Recorder.stillStarting(k.options.Who)
			}
			return false
		}
	}
	k.unready.Store(nil)
	k.wasReady.Store(true)
	return true
}

// term is a time during which a copy says that it leads. It begins when the first yes was received and lasts
// until the last one was asked for, so two terms overlap only if one copy said yes before and after the other.
type term struct {
	*serviceCopy
	family    *family
	others    *rivals
	held      context.Context
	lose      context.CancelCauseFunc
	resigning atomic.Bool
	// last is the latest yes. The mutex of the rivals guards it.
	last reply
}

func (t *term) follow(leading probe, first reply) {
	cause := t.awaitEnd(leading, first)
	t.others.mu.Lock()
	defer t.others.mu.Unlock()
	t.others.lastBegan = max(t.others.lastBegan, first.received)
	t.lose(cause)
}

func (t *term) awaitEnd(leading probe, r reply) error {
	for denied, answered := 0, r.received; denied < denials; {
		select {
		case <-t.family.Gone():
			return errGone
		case <-time.After(r.pause()):
		}
		r = leading.ask(t.sandbox)
		switch {
		case r.verdict == yes && !t.extend(r):
			return errors.New("another copy led between two of its answers")
		case r.verdict == yes:
			denied, answered = 0, r.received
		case r.verdict == no:
			denied, answered = denied+1, r.received
		case t.frozen.Load() || t.resigning.Load():
			answered = r.received
		case await.Closed(t.family.Exited()) && !t.wasKilled():
			t.family.close()
		case r.received.Sub(answered) > longestSilence && !await.Closed(t.family.Gone()):
			err := t.whySilent(r)
			t.fail(err)
			return err
		}
	}
	return fmt.Errorf("--leading answered %v", r)
}

// extend counts a yes, unless a rival's whole term fell since the one before. The copy may then have lost and won again unseen.
func (t *term) extend(r reply) bool {
	t.others.mu.Lock()
	defer t.others.mu.Unlock()
	if t.others.lastBegan > t.last.received {
		return false
	}
	t.last = r
	return true
}

func (t *term) whySilent(last reply) error {
	if t.wasKilled() {
		return fmt.Errorf("left processes running when its main one was killed, and --leading cannot tell whether they lead (%v); have it ask the process that does the work", last)
	}
	return fmt.Errorf("led, and then --leading got no answer for %v (%v); if that means no, make --leading a command, such as curl -f", longestSilence, last)
}

func (t *term) Context() context.Context { return t.held }
func (t *term) Err() error               { return context.Cause(t.held) }
func (t *term) Probe()                   {}

func (t *term) LastHeld() (clock.Instant, bool) {
	t.others.mu.Lock()
	defer t.others.mu.Unlock()
	return t.last.sent, t.held.Err() != nil
}

// Release sends SIGTERM, and waits for the copy to exit. As in a rolling restart, it first gives new copies
// the time to get ready, since they may need a leader for that.
func (t *term) Release(ctx context.Context) error {
	starting, stop := context.WithTimeout(ctx, 3*t.startup)
	defer stop()
	for t.others.starting.Load() > 0 && t.Err() == nil {
		if await.Sleep(starting, shortestPause) != nil {
			break
		}
	}
	t.resigning.Store(true)
	_ = t.family.Signal(syscall.SIGTERM) // It may have exited.
	if _, err := await.Receive(ctx, t.family.Exited()); err != nil {
		return err
	}
	t.family.close()
	_, err := await.Receive(ctx, t.held.Done())
	return err
}
