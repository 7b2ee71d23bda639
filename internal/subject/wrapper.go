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
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
)

var wrapperPlaceholders = []string{"{endpoints}", "{ttl}", "{name}"}

const (
	// stragglerLimit is how long after a wrapper's exit something that it left behind may still start the job.
	stragglerLimit = 2 * time.Second
	// lingerLimit is how long a wrapper is given to release and exit once its job has ended.
	lingerLimit = 10 * time.Second
	// rehearsalLimit is how long a wrapper may take to run its job with nobody in the way, unless --start-timeout says otherwise.
	rehearsalLimit = 15 * time.Second
)

// wrapperForm is a command that takes a lock, runs the job given as its remaining arguments, and
// releases. The job is etcdlab again, and a client holds for as long as that runs.
type wrapperForm struct {
	template template
	tokenEnv string
	// startup is how long it took to run its job in the rehearsal.
	startup time.Duration
	// givesTokens says that the job found a token in the rehearsal.
	givesTokens bool
}

// cost is high because a wrapper may be an interpreter that is started again for every try.
func (wrapperForm) cost() int { return 6 }

func (w wrapperForm) acquireDelay() time.Duration { return w.startup }

// A wrapper tells of a loss by stopping its job.
func (wrapperForm) abilities() []Ability { return []Ability{Job, Lost, Probed, Names, Switches} }

func (w wrapperForm) open(_ context.Context, c *Client, options Options) error {
	client := &wrapperClient{wrapperForm: w, Client: c, ttl: options.TTL}
	c.Process, c.KillHolder, c.acquire = client, client.killWrapper, client.acquire
	c.sandbox.OnClose(client.close)
	return c.openLink(options)
}

type wrapperClient struct {
	wrapperForm
	*Client
	ttl time.Duration
	// running is the wrapper whose job began last.
	running atomic.Pointer[family]

	// starting is locked for reading while a wrapper is on its way to its job.
	starting sync.RWMutex
	mu       sync.Mutex
	started  []*family
}

func (w *wrapperClient) Freeze() (clock.Instant, error) { return w.running.Load().freeze() }
func (w *wrapperClient) Thaw() (clock.Instant, error)   { return w.running.Load().thaw() }

func (w *wrapperClient) Kill() (clock.Instant, error) {
	f := w.running.Load()
	if f == nil {
		return 0, missed(errors.New("no job has begun"))
	}
	return f.kill(f.SignalGroup)
}

func (w *wrapperClient) killWrapper() (clock.Instant, error) {
	f := w.running.Load()
	return f.kill(f.Signal)
}

func (w *wrapperClient) close() {
	w.starting.Lock()
	defer w.starting.Unlock()
	for _, f := range w.started {
		f.close()
	}
}

// noJob is what a wrapper did instead of running its job.
type noJob string

func (e noJob) Error() string { return string(e) + " without running the job" }

// acquire takes an exit without the job to mean that the lock was busy.
func (w *wrapperClient) acquire(ctx context.Context, name string) (*Hold, error) {
	w.sandbox.AllowForStartup(4 * w.startup)
	for {
		hold, err := w.try(ctx, name)
		if _, busy := errors.AsType[noJob](err); !busy {
			return hold, err
		}
		w.answers.Add(1)
		if err := await.Sleep(ctx, max(w.startup, 100*time.Millisecond)); err != nil {
			return nil, err
		}
	}
}

func (w *wrapperClient) try(ctx context.Context, name string) (*Hold, error) {
	w.starting.RLock()
	defer w.starting.RUnlock()
	if err := context.Cause(w.sandbox.Context()); err != nil {
		return nil, err
	}
	listener, err := w.sandbox.ListenUnix()
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	job, err := lab.ChildArgs(jobPart, listener.Addr().String())
	if err != nil {
		return nil, err
	}
	// An inherited token would pass for the wrapper's.
	f, err := w.startFamily(slices.Concat(w.template.fill(w.Link.Endpoints()[:1], w.ttl, name), job), []string{w.tokenEnv}, nil, nil)
	if err != nil {
		return nil, fmt.Errorf("%s %w", w.subject.Name, err)
	}
	conn, err := w.awaitJob(ctx, listener, f)
	if err != nil {
		defer f.close()
		if await.Closed(f.Exited()) {
			return nil, noJob(f.ending())
		}
		return nil, noJob("was still waiting")
	}
	w.mu.Lock()
	w.started = append(w.started, f)
	w.mu.Unlock()
	w.running.Store(f)
	return w.greetJob(conn, f)
}

// awaitJob fails once the job can no longer come, or is no longer wanted.
func (w *wrapperClient) awaitJob(ctx context.Context, listener net.Listener, f *family) (net.Conn, error) {
	ctx, cancel := await.Either(ctx, w.sandbox.Context())
	defer cancel()
	go func() {
		if _, err := await.Receive(ctx, f.Exited()); err == nil {
			straggling, stop := context.WithTimeout(ctx, stragglerLimit)
			defer stop()
			_, _ = await.Receive(straggling, f.Gone())
		}
		_ = listener.Close()
	}()
	return listener.Accept()
}

// Wrapper is a wrapper as the command line gives it.
type Wrapper struct {
	subject Subject
	form    wrapperForm
	timeout time.Duration
}

// ParseWrapper checks a wrapper's command, and the name of the variable that holds its token, if any.
func ParseWrapper(name, text, tokenEnv string, timeout StartTimeout) (Wrapper, error) {
	command, err := parseTemplate("--wrap", text, wrapperPlaceholders)
	if err == nil && strings.ContainsAny(tokenEnv, "$= ") {
		err = errors.New("--token-env wants the bare name of a variable, such as ETCD_LOCK_REV")
	}
	s := Subject{Name: name, Flags: timeout.after("--wrap", text), Caveat: command.caveat(wrapperPlaceholders)}
	if tokenEnv != "" {
		s.Abilities, s.Flags = []Ability{Token}, append(s.Flags, "--token-env", tokenEnv)
	}
	return Wrapper{s, wrapperForm{template: command, tokenEnv: tokenEnv}, timeout.or(rehearsalLimit)}, err
}

// Introduce fails, with the wrapper's own words, unless it runs its job when it is alone. Otherwise
// one that cannot work at all would be taken for one that finds the lock busy.
func (w Wrapper) Introduce(ctx context.Context, l *lab.Lab) (Subject, error) {
	w.subject.Form = w.form
	err := rehearse(ctx, l, w.subject, Options{Params: Params{TTL: rehearsalTTL}}, func(ctx context.Context, c *Client) error {
		ctx, cancel := context.WithTimeout(ctx, w.timeout)
		defer cancel()
		var last noJob
		for tries := 0; tries < 3 && ctx.Err() == nil; tries++ {
			started := clock.Now()
			hold, err := c.Process.(*wrapperClient).try(ctx, c.sandbox.Prefix+"lock")
			instead, busy := errors.AsType[noJob](err)
			if err == nil {
				w.form.startup, w.form.givesTokens = hold.Since.Sub(started), hold.Token > 0
				return hold.Release(ctx)
			} else if !busy {
				return err
			}
			if ctx.Err() == nil || tries == 0 { // A try that was cut short says less than the one before.
				last = instead
			}
		}
		return c.blame(fmt.Errorf("%w, though the lock was free (it has to run its remaining arguments; if it is slow to start, raise --start-timeout)", last))
	})
	w.subject.Form = w.form
	return w.subject, err
}
