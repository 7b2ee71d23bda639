package subject

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
)

const (
	// denials is how many times in a row a leader has to say no, so that one failed command does not end its term.
	denials = 3
	// longestSilence is how long a leader that is not frozen may leave --leading unanswered.
	longestSilence = 5 * time.Second
)

// rivals is what the copies in one election know of each other.
type rivals struct {
	// starting counts those that have never been ready.
	starting atomic.Int64

	mu sync.Mutex
	// lastBegan is the latest start of a term that has ended.
	lastBegan clock.Instant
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

func (t *term) follow(name string, first reply) {
	cause := t.awaitEnd(name, first)
	t.others.mu.Lock()
	defer t.others.mu.Unlock()
	t.others.lastBegan = max(t.others.lastBegan, first.received)
	t.lose(cause)
}

func (t *term) awaitEnd(name string, r reply) error {
	for denied, answered := 0, r.received; denied < denials; {
		select {
		case <-t.family.Gone():
			return errGone
		case <-time.After(r.pause()):
		}
		r = t.ask(t.leading, name)
		switch {
		case r.verdict == yes && !t.extend(r):
			return errors.New("another copy led between two of its answers")
		case r.verdict == yes:
			denied, answered = 0, r.received
		case r.verdict == no && !t.frozen.Load(): // A command that gives up on a frozen copy fails too.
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
