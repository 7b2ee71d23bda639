package claim

import (
	"container/list"
	"fmt"
	"strconv"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/semaphore"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/connect"
	"github.com/etcdlab/etcdlab/session"
)

// maxJoins is how many of a client's callers may join or give up one name at once. That is enough
// to share one of etcd's commits. Thousands together would time each other out.
const maxJoins = 32

var errKeyInUse = fmt.Errorf("%w on this session", ErrBusy)

// A clientState is what the claims on one client share.
type clientState struct {
	client  *clientv3.Client
	link    *connect.Link
	batcher batcher

	mu       sync.Mutex // guards the maps here, and all that they lead to
	queues   map[string]*localQueue
	keys     map[string]*localKey
	sweepers map[*session.Session]*sweeper
}

var clientStates = connect.PerClient[clientState]{New: func(client *clientv3.Client) *clientState {
	return &clientState{
		client: client, link: connect.For(client), batcher: batcher{client: client, maxSize: maxBatchSize},
		queues: map[string]*localQueue{}, keys: map[string]*localKey{}, sweepers: map[*session.Session]*sweeper{},
	}
}}

// A localQueue is one client's part of one name's queue.
type localQueue struct {
	name    string
	keys    int
	joining *semaphore.Weighted
	// batching is held while one of the queue's writes is with the batcher. Two in one batch would
	// share a revision, and neither would see the other.
	batching sync.Mutex
	// claims has those that accept hand-offs and have a key, oldest first.
	claims list.List
}

// A localKey is one session's use of one key. etcd cannot tell a session's callers apart, so they take turns here.
type localKey struct {
	*clientState
	session *session.Session
	sweeper *sweeper
	key     string
	queue   *localQueue
	claims  list.List // the first has the turn
	inbox   *inbox
}

// enter lines a claim up for its key. One that only tries may wait for clean-up, but for no caller.
func (c *Claim) enter(owner *session.Session, key string, mode Mode) error {
	s := clientStates.Get(owner.Client())
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queues[c.name]
	if q == nil {
		q = &localQueue{name: c.name, joining: semaphore.NewWeighted(maxJoins)}
		s.queues[c.name] = q
	}
	if c.shared { // a session's readers must not wait for each other, so each takes a key that is not in use
		n := q.keys
		for s.keys[key+strconv.Itoa(n)] != nil {
			n++
		}
		key += strconv.Itoa(n)
	}
	k := s.keys[key]
	if k == nil {
		k = &localKey{clientState: s, session: owner, sweeper: s.sweeperOf(owner), key: key, queue: q}
		s.keys[key] = k
		q.keys++
	}
	for e := k.claims.Front(); mode == Try && e != nil; e = e.Next() {
		if e.Value.(*Claim).ctx.Err() == nil {
			return errKeyInUse
		}
	}
	c.localKey, c.atKey = k, k.claims.PushBack(c)
	if k.claims.Len() > 1 {
		c.turn = make(chan struct{})
	}
	return nil
}

// exit lets the next claim have the key. If the claim was its client's oldest in the queue, the
// client's next now waits on etcd, and is told how long a hand-off may take to come by way of those listed.
func (c *Claim) exit(handedTo successors) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.inQueue; e != nil {
		if e.Prev() == nil && e.Next() != nil {
			next := e.Next().Value.(*Claim)
			next.oldest.Set(handoffWait(handedTo.turnsUntil(next.created)))
		}
		c.queue.claims.Remove(e)
	}
	if c.atKey.Prev() == nil && c.atKey.Next() != nil {
		close(c.atKey.Next().Value.(*Claim).turn)
	}
	c.claims.Remove(c.atKey)
	c.dropIfUnused()
}

func (k *localKey) dropIfUnused() {
	if k.claims.Len() > 0 || k.inbox != nil {
		return
	}
	delete(k.keys, k.key)
	if k.queue.keys--; k.queue.keys == 0 {
		delete(k.queues, k.queue.name)
	}
}

// queuedHere is how many of the client's claims are in the queue, and accept hand-offs.
func (k *localKey) queuedHere() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.queue.claims.Len()
}

// enqueue records that the claim has its key, and reports whether another of its client's is ahead of it.
func (c *Claim) enqueue() (follows bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.oldest, c.handed = await.NewLatest[time.Duration](), await.NewLatest[handoff]()
	for e := c.queue.claims.Back(); e != nil; e = e.Prev() {
		if e.Value.(*Claim).created < c.created {
			c.inQueue = c.queue.claims.InsertAfter(c, e)
			return true
		}
	}
	c.inQueue = c.queue.claims.PushFront(c)
	return false
}

// nextIfLocal returns the client's next claim in the queue, if that is the one in the given place.
func (c *Claim) nextIfLocal(p place) *Claim {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inQueue != nil && c.inQueue.Next() != nil {
		if next := c.inQueue.Next().Value.(*Claim); (place{next.session.Lease(), next.created}) == p {
			return next
		}
	}
	return nil
}

// wasOldest reports whether the claim accepts hand-offs, and none of its client's is ahead of it.
func (c *Claim) wasOldest() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.inQueue != nil && c.inQueue.Prev() == nil
}
