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
	// byteOrderMark is what .NET can put before its first line.
	byteOrderMark = "\ufeff"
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
	// abilities are those that a driver has named. The mutex guards them.
	abilities []Ability

	writing sync.Mutex
	// sent counts the bytes that have been written to the other side.
	sent atomic.Int64

	ready chan driver.Line
	// ended ends when the other side has hung up or broken the protocol.
	ended context.Context
	end   context.CancelFunc

	mu      sync.Mutex
	isReady bool
	lastID  int
	open    map[string]*remoteCall
}

// remoteCall is one acquisition, from its acquire line until its last answer.
type remoteCall struct {
	remote *remote
	id     string
	// expected is the verb of the answer that is due, if one is. The remote's mutex guards it.
	expected driver.Verb
	// sentUpTo is where the latest line about this ID ends, among the bytes that were sent.
	sentUpTo atomic.Int64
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
	r := &remote{to: to, child: child, life: life, cancels: child != nil, ready: make(chan driver.Line, 1), open: map[string]*remoteCall{}}
	r.ended, r.end = context.WithCancel(context.Background())
	return r
}

// listen reads until the other side hangs up or breaks the protocol. It then calls ended, with what
// the other side did wrong if anything, before the calls that are under way learn of it.
func (r *remote) listen(from io.Reader, ended func(mistake error)) {
	mistake, at := r.read(from), clock.Now()
	ended(mistake)
	r.endHolds(at)
	r.end()
}

// endHolds records that the other side was gone at that moment.
func (r *remote) endHolds(at clock.Instant) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, h := range r.open {
		h.stop(errGone, at)
	}
}

// busy reports whether a driver that serves one call at a time is at work on one whose lines it has
// all read. It need not read any more until it has answered.
func (r *remote) busy(read int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.Contains(r.abilities, Concurrent) {
		return false
	}
	for _, h := range r.open {
		if h.expected != "" && h.sentUpTo.Load() <= read {
			return true
		}
	}
	return false
}

func (r *remote) read(from io.Reader) error {
	lines, idle := bufio.NewScanner(from), 0
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		fresh, err := r.hear(strings.TrimPrefix(lines.Text(), byteOrderMark))
		if err != nil {
			return fmt.Errorf("said %.200q, but %w", lines.Text(), err)
		}
		if idle++; fresh {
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

// hear handles one line, and reports whether it said anything new.
func (r *remote) hear(text string) (fresh bool, err error) {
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
		for _, word := range said.Words {
			r.abilities = append(slices.Clip(r.abilities), Ability(word))
		}
		r.ready <- said.Line
		return true, nil
	}
	return r.deliver(said)
}

func (r *remote) deliver(said answer) (fresh bool, err error) {
	h := r.open[said.ID]
	number, _ := strconv.Atoi(said.ID)
	switch {
	case said.Verb == driver.VerbLost && 0 < number && number <= r.lastID: // It may have crossed a release.
		fresh = h != nil && h.held.Err() == nil
		if fresh {
			h.stop(errors.New("the subject said that its lock may be lost"), said.at)
		}
		return fresh, nil
	case h == nil || h.expected == "" || !slices.Contains([]driver.Verb{h.expected, driver.VerbFailed}, said.Verb):
		return false, errors.New("that answers nothing that it was asked")
	}
	if token, _ := said.Token(); said.Verb == driver.VerbAcquired && token <= 0 && slices.Contains(r.abilities, Token) {
		return false, errors.New(`with the ability "token", each "acquired" has to carry a token above 0`)
	}
	if h.expected = ""; said.Verb != driver.VerbAcquired {
		delete(r.open, h.id)
	}
	h.answers <- said
	return true, nil
}

// say drops its error, since the other side's end shows in what we read.
func (h *remoteCall) say(verb driver.Verb, words ...string) {
	r := h.remote
	r.writing.Lock()
	defer r.writing.Unlock()
	n, _ := fmt.Fprintln(r.to, driver.Line{Verb: verb, ID: h.id, Words: words})
	h.sentUpTo.Store(r.sent.Add(int64(n)))
}

func (r *remote) acquire(ctx context.Context, name string) (*Hold, error) {
	r.mu.Lock()
	r.lastID++
	h := &remoteCall{remote: r, id: strconv.Itoa(r.lastID), expected: driver.VerbAcquired, answers: make(chan answer, 1)}
	h.held, h.lose = context.WithCancelCause(context.Background())
	r.open[h.id] = h
	r.mu.Unlock()

	h.say(driver.VerbAcquire, name)
	said, err := h.await(ctx)
	if said.Verb == "" && ctx.Err() != nil && r.cancels {
		h.say(driver.VerbCancel)
		said, err = h.await(r.life)
	}
	if err != nil {
		return nil, err
	}
	token, _ := said.Token()
	return &Hold{Token: token, Shared: said.shared, Since: said.at, holder: h}, nil
}

// await returns the answer that is due, with an error if it is a failure or does not come.
func (h *remoteCall) await(ctx context.Context) (said answer, err error) {
	select {
	case said = <-h.answers:
	case <-ctx.Done():
		return said, context.Cause(ctx)
	case <-h.remote.ended.Done():
		select {
		case said = <-h.answers: // The answer came just before the end.
		default:
			return said, errGone
		}
	}
	if said.Verb == driver.VerbFailed {
		err = fmt.Errorf("the subject answered %.300q", strings.Join(said.Words, " "))
	}
	return said, err
}

// stop ends the hold. A driver says nothing while it holds, so it counts as having held until then.
func (h *remoteCall) stop(cause error, at clock.Instant) {
	if h.remote.child == nil && h.held.Err() == nil {
		h.last.Store(int64(at.Add(-readSlack)))
	}
	h.lose(cause)
}

func (h *remoteCall) Context() context.Context { return h.held }
func (h *remoteCall) Err() error               { return context.Cause(h.held) }

func (h *remoteCall) Release(ctx context.Context) error {
	h.remote.mu.Lock()
	h.expected = driver.VerbReleased
	h.stop(errors.New("released"), clock.Now())
	h.remote.mu.Unlock()
	h.say(driver.VerbRelease)
	_, err := h.await(ctx)
	return err
}

func (h *remoteCall) Probe() {
	if h.remote.child != nil {
		h.probe.Do(func() { h.say(verbProbe) })
	}
}

func (h *remoteCall) LastHeld() (clock.Instant, bool) {
	now := clock.Now()
	ended := await.Closed(h.held.Done()) // This is read first, since the last sign of life comes before the end.
	if !ended && h.remote.child == nil {
		return now.Add(-readSlack), false
	}
	return clock.Instant(h.last.Load()), ended
}
