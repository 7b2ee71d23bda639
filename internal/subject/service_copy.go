package subject

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
)

// serviceCopy is one client of a service. It keeps its ID, folder and ports when it is started again.
type serviceCopy struct {
	*serviceForm
	*Client
	options Options
	dir     string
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

func (s *serviceForm) open(_ context.Context, c *Client, options Options) error {
	dir, err := c.sandbox.NewFolder()
	if err != nil {
		return err
	}
	k := &serviceCopy{serviceForm: s, Client: c, options: options, dir: dir, own: []string{"{dir}", dir, "{id}", fmt.Sprint("copy", s.copies.Add(1))}}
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
	outside := func(keys wire.Keys) bool {
		folder, _, named := strings.Cut(keys.From, k.sandbox.Prefix)
		return !named || keys.End != "" && !strings.HasPrefix(keys.End, folder+k.sandbox.Prefix)
	}
	if !slices.ContainsFunc(m.Deletes(), outside) && !slices.ContainsFunc(m.MayPut(), func(put wire.Put) bool { return outside(wire.Keys{From: put.Key}) }) {
		return nil
	}
	err := fmt.Errorf("%s was kept from writing outside {name} (%.200q); keep all its keys there, or leave out --endpoints", k.subject.Name, m)
	k.failTrial(err)
	return err
}

func (k *serviceCopy) fill(t template, name string) []string {
	return t.fill(k.Link.Endpoints()[:1], k.options.TTL, name, k.own...)
}

func (k *serviceCopy) ask(p probe, name string) reply {
	return probe(k.fill(template(p), name)).ask(k.sandbox)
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
		if err := k.dropStaleYes(name); err != nil {
			return nil, err
		}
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

// dropStaleYes empties the folder of a copy that is not running and yet leads by its probe, as one does that leaves a file.
func (k *serviceCopy) dropStaleYes(name string) error {
	if k.ask(k.leading, name).verdict != yes {
		return nil
	}
	return errors.Join(os.RemoveAll(k.dir), os.Mkdir(k.dir, 0o700))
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
	others := k.rivalsIn(k.sandbox, name)
	started := func() {}
	if !k.wasReady.Load() {
		others.starting.Add(1)
		started = sync.OnceFunc(func() { others.starting.Add(-1) })
		defer started()
	}
	for denied := clock.Now(); ; {
		if last = k.ask(k.leading, name); k.isReady(name, last) {
			started()
		}
		if last.verdict == no {
			denied = last.sent
		}
		if last.verdict == yes {
			t := &term{serviceCopy: k, family: f, others: others, last: last}
			t.held, t.lose = context.WithCancelCause(context.Background())
			go t.follow(name, last)
			return &Hold{Token: last.token(), Since: last.received, Resolution: last.received.Sub(denied), holder: t}, last
		}
		if await.Closed(f.Exited()) || await.Sleep(ctx, last.pause()) != nil {
			return nil, last
		}
	}
}

// isReady asks --ready until it says yes, or the copy leads.
func (k *serviceCopy) isReady(name string, leading reply) bool {
	if k.unready.Load() != nil && leading.verdict != yes {
		if r := k.ask(k.ready, name); r.verdict != yes {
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
