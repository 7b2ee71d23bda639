package subject

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/etcdlab/etcdlab/driver"
	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
)

const (
	maxLine = 64 << 10
	// maxIdleLines bounds the lines in a row that say nothing new: blank ones, and a repeated "lost".
	maxIdleLines = 1000
	// readSlack is how much later than another process's a driver's line may be read, though it was
	// written first. A driver has no clock of ours, so its lines are stamped as they are read.
	readSlack = 20 * time.Millisecond
)

var errGone = errors.New("the process has ended")

// remote is a client in another process, to which we speak the driver protocol. Our own children,
// a victim or a wrapper's job, add a few words to it, which child.go describes.
type remote struct {
	to io.Writer
	// child is set for one of our own, and sees the messages that it forwards.
	child wire.Hook
	// life ends when nobody waits for an answer any more.
	life context.Context
	// cancels says that the other side obeys "cancel".
	cancels bool

	ready chan driver.Line
	// ended ends when the other side has hung up or broken the protocol.
	ended context.Context
	end   context.CancelFunc

	mu      sync.Mutex
	isReady bool
	lastID  int
	open    map[string]*remoteHold
}

// remoteHold is one ID, from its acquire line until its last answer.
type remoteHold struct {
	remote *remote
	id     string
	// expected is the verb of the answer that is due, if one is. The remote's mutex guards it.
	expected driver.Verb
	answers  chan answer
	held     context.Context
	lose     context.CancelCauseFunc
	last     atomic.Int64
	probe    sync.Once
}

type answer struct {
	driver.Line
	at     clock.Instant
	shared bool
}

func newRemote(life context.Context, to io.Writer, child wire.Hook) *remote {
	r := &remote{to: to, child: child, life: life, cancels: child != nil, ready: make(chan driver.Line, 1), open: map[string]*remoteHold{}}
	r.ended, r.end = context.WithCancel(context.Background())
	return r
}

// listen reads until the other side hangs up or breaks the protocol. It then calls ended, with what
// the other side did wrong if anything, before the calls that are under way learn of it.
func (r *remote) listen(from io.Reader, ended func(misdeed error)) {
	misdeed, at := r.read(from), clock.Now()
	ended(misdeed)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, h := range r.open {
		h.stop(errGone, at)
	}
	r.end()
}

func (r *remote) read(from io.Reader) error {
	lines, idle := bufio.NewScanner(from), 0
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		news, err := r.hear(lines.Text())
		if err != nil {
			return fmt.Errorf("said %.200q, but %w", lines.Text(), err)
		}
		if idle++; news {
			idle = 0
		} else if idle > maxIdleLines {
			return fmt.Errorf("floods its output with %.200q", lines.Text())
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("wrote a line of more than %d KiB", maxLine>>10)
	}
	return nil
}

func (r *remote) hear(text string) (news bool, err error) {
	said := answer{at: clock.Now()}
	if strings.TrimSpace(text) == "" {
		return false, nil
	}
	if r.child != nil {
		if text, err = r.hearChild(text, &said); text == "" {
			return true, err
		}
	}
	if said.Line, err = driver.Parse(text); err != nil {
		return false, fmt.Errorf("%w (standard output is for the protocol, and standard error for the log)", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isReady == (said.Verb == driver.VerbReady) {
		return false, errors.New(`"ready NAME ABILITY..." has to come first, and only once`)
	}
	if !r.isReady {
		r.isReady = true
		r.ready <- said.Line
		return true, nil
	}
	return r.deliver(said)
}

func (r *remote) deliver(said answer) (news bool, err error) {
	h := r.open[said.ID]
	number, _ := strconv.Atoi(said.ID)
	switch {
	case said.Verb == driver.VerbLost && 0 < number && number <= r.lastID: // It may have crossed a release.
		news = h != nil && h.held.Err() == nil
		if news {
			h.stop(errors.New("the subject said that its lock may be lost"), said.at)
		}
		return news, nil
	case h == nil || h.expected == "" || !slices.Contains([]driver.Verb{h.expected, driver.VerbFailed}, said.Verb):
		return false, errors.New("that answers nothing that it was asked")
	}
	if h.expected = ""; said.Verb != driver.VerbAcquired {
		delete(r.open, h.id)
	}
	h.answers <- said
	return true, nil
}

// say drops its error, since the other side's end shows in what we read.
func (r *remote) say(verb driver.Verb, id string, words ...string) {
	_, _ = fmt.Fprintln(r.to, driver.Line{Verb: verb, ID: id, Words: words})
}

func (r *remote) acquire(ctx context.Context, name string) (*Hold, error) {
	r.mu.Lock()
	r.lastID++
	h := &remoteHold{remote: r, id: strconv.Itoa(r.lastID), expected: driver.VerbAcquired, answers: make(chan answer, 1)}
	h.held, h.lose = context.WithCancelCause(context.Background())
	r.open[h.id] = h
	r.mu.Unlock()

	r.say(driver.VerbAcquire, h.id, name)
	said, err := h.await(ctx)
	if said.Verb == "" && ctx.Err() != nil && r.cancels {
		r.say(driver.VerbCancel, h.id)
		said, err = h.await(r.life)
	}
	if err != nil {
		return nil, err
	}
	token, _ := said.Token()
	return &Hold{Token: token, Shared: said.shared, Since: said.at, belief: h}, nil
}

// await returns the answer that is due, with an error if it is a failure or does not come.
func (h *remoteHold) await(ctx context.Context) (said answer, err error) {
	select {
	case said = <-h.answers:
	case <-ctx.Done():
		return said, context.Cause(ctx)
	case <-h.remote.ended.Done():
		select {
		case said = <-h.answers: // its last words
		default:
			return said, errGone
		}
	}
	if said.Verb == driver.VerbFailed {
		err = fmt.Errorf("the subject answered %.300q", strings.Join(said.Words, " "))
	}
	return said, err
}

// stop ends the belief. For a driver, which says nothing while it holds, it lasted until then.
func (h *remoteHold) stop(cause error, at clock.Instant) {
	if h.remote.child == nil && h.held.Err() == nil {
		h.last.Store(int64(at.Add(-readSlack)))
	}
	h.lose(cause)
}

func (h *remoteHold) Context() context.Context { return h.held }
func (h *remoteHold) Err() error               { return context.Cause(h.held) }

func (h *remoteHold) Release(ctx context.Context) error {
	h.remote.mu.Lock()
	h.expected = driver.VerbReleased
	h.stop(errors.New("released"), clock.Now())
	h.remote.mu.Unlock()
	h.remote.say(driver.VerbRelease, h.id)
	_, err := h.await(ctx)
	return err
}

func (h *remoteHold) Probe() {
	if h.remote.child != nil {
		h.probe.Do(func() { h.remote.say(verbProbe, h.id) })
	}
}

func (h *remoteHold) LastHeld() (clock.Instant, bool) {
	now := clock.Now()
	ended := await.Closed(h.held.Done()) // This is read first, since the last sign of life comes before the end.
	if !ended && h.remote.child == nil {
		return now.Add(-readSlack), false
	}
	return clock.Instant(h.last.Load()), ended
}
