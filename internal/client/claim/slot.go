package claim

import (
	"container/list"
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/session"
)

// gateWidth is how many of a client's callers may join or give up one name at once. That is enough
// to share one of etcd's commits. Thousands together would time each other out.
const gateWidth = 32

var errSlotTaken = fmt.Errorf("%w on this session", ErrBusy)

// A clientState is what the claims on one client share. It lasts as long as their sessions.
type clientState struct {
	client   *clientv3.Client
	batcher  *batcher
	sessions int // guarded by statesMu

	mu    sync.Mutex // guards the lines, and the slots of every session
	lines map[string]*line
}

// A sessionState is what the claims on one session share.
type sessionState struct {
	*clientState
	session *session.Session
	slots   map[string]*slot
	sweeper sweeper
}

var (
	statesMu      sync.Mutex
	clientStates  = map[*clientv3.Client]*clientState{}
	sessionStates = map[*session.Session]*sessionState{}
)

func stateOf(s *session.Session) *sessionState {
	statesMu.Lock()
	defer statesMu.Unlock()
	if state := sessionStates[s]; state != nil {
		return state
	}
	shared := clientStates[s.Client()]
	if shared == nil {
		shared = &clientState{client: s.Client(), batcher: newBatcher(s.Client()), lines: map[string]*line{}}
		clientStates[s.Client()] = shared
	}
	shared.sessions++
	state := &sessionState{clientState: shared, session: s, slots: map[string]*slot{}}
	state.sweeper.state = state
	sessionStates[s] = state
	context.AfterFunc(s.Context(), func() {
		state.sweeper.stop()
		statesMu.Lock()
		defer statesMu.Unlock()
		delete(sessionStates, s)
		if shared.sessions--; shared.sessions == 0 {
			delete(clientStates, shared.client)
		}
	})
	return state
}

// A line is one client's use of one name.
type line struct {
	name  string
	slots int
	gate  chan struct{}
	// batching is held while one of the line's writes is with the batcher. Two in one batch would
	// share a revision, and neither would see the other.
	batching sync.Mutex
	// queued has the client's claims that take batons and have a key, oldest first.
	queued list.List
}

// A slot is one session's use of one key. etcd cannot tell a session's callers apart, so they take turns here.
type slot struct {
	*sessionState
	key    string
	line   *line
	claims list.List // the first has the turn
	inbox  *inbox
}

// enter lines a claim up for its key. One that only tries may wait for clean-up, but for no caller.
func (s *sessionState) enter(c *Claim, key string, mode Mode) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.lines[c.name]
	if l == nil {
		l = &line{name: c.name, gate: make(chan struct{}, gateWidth)}
		s.lines[c.name] = l
	}
	if c.shared { // a session's readers must not wait for each other, so each takes a key that is not in use
		n := l.slots
		for s.slots[key+strconv.Itoa(n)] != nil {
			n++
		}
		key += strconv.Itoa(n)
	}
	sl := s.slots[key]
	if sl == nil {
		sl = &slot{sessionState: s, key: key, line: l}
		s.slots[key] = sl
		l.slots++
	}
	for e := sl.claims.Front(); mode == Try && e != nil; e = e.Next() {
		if e.Value.(*Claim).ctx.Err() == nil {
			return errSlotTaken
		}
	}
	c.slot, c.inSlot = sl, sl.claims.PushBack(c)
	if sl.claims.Len() > 1 {
		c.turn = make(chan struct{})
	}
	return nil
}

// exit lets the slot's next claim have the key. If the claim was the client's oldest in the
// queue, the one after it takes over the look-out, with the patience that the baton allows.
func (sl *slot) exit(c *Claim, passed baton) {
	sl.mu.Lock()
	defer sl.mu.Unlock()
	if e := c.inLine; e != nil {
		if e.Prev() == nil && e.Next() != nil {
			next := e.Next().Value.(*Claim)
			select {
			case next.lookOut <- patienceFor(passed.turnsUntil(next.created)):
			default:
			}
		}
		sl.line.queued.Remove(e)
	}
	if c.inSlot.Prev() == nil && c.inSlot.Next() != nil {
		close(c.inSlot.Next().Value.(*Claim).turn)
	}
	sl.claims.Remove(c.inSlot)
	sl.dropIfUnused()
}

func (sl *slot) dropIfUnused() {
	if sl.claims.Len() > 0 || sl.inbox != nil {
		return
	}
	delete(sl.slots, sl.key)
	if sl.line.slots--; sl.line.slots == 0 {
		delete(sl.lines, sl.line.name)
	}
}

// queuedHere is how many of the client's claims are in the queue, and take batons.
func (sl *slot) queuedHere() int {
	sl.mu.Lock()
	defer sl.mu.Unlock()
	return sl.line.queued.Len()
}

// isFarBack reports whether the slot's key has several of the client's other claims ahead of it.
func (sl *slot) isFarBack() bool {
	sl.mu.Lock()
	defer sl.mu.Unlock()
	if sl.claims.Len() == 0 {
		return false
	}
	e := sl.claims.Front().Value.(*Claim).inLine
	for i := 0; i < firstPage && e != nil; i++ {
		e = e.Prev()
	}
	return e != nil
}

// enqueue records that a claim has its key, and reports whether another of the client's is ahead of it.
func (sl *slot) enqueue(c *Claim) (follows bool) {
	sl.mu.Lock()
	defer sl.mu.Unlock()
	c.lookOut = make(chan time.Duration, 1)
	for e := sl.line.queued.Back(); e != nil; e = e.Prev() {
		if e.Value.(*Claim).created < c.created {
			c.inLine = sl.line.queued.InsertAfter(c, e)
			return true
		}
	}
	c.inLine = sl.line.queued.PushFront(c)
	return false
}
