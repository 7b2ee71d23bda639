package session

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/retry"
)

// tick is how often the keeper looks at its sessions. Timers of their own would sleep through a system suspend.
const tick = 50 * time.Millisecond

// maxGrants is how many leases Open asks for, if each is slow to come.
const maxGrants = 3

// A Keeper opens sessions and renews them. One per client is enough. It is safe for concurrent use.
type Keeper struct {
	client  *clientv3.Client
	logger  *slog.Logger
	hook    func(Event)
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	// firstEndpoint is random, so that the clients of a failed member spread over the others.
	firstEndpoint int

	mu        sync.Mutex
	sessions  map[*Session]struct{}
	streams   []*stream     // one, or several racing while the first is silent; oldest first
	opened    int           // how many streams there have been since the keeper was last idle
	progress  instant       // when a stream last answered or was opened
	latency   time.Duration // how long the last renewal took
	failures  int           // how many streams have failed since then
	notBefore instant       // when the next stream may be opened
}

// NewKeeper returns a keeper that runs until it or the client is closed.
func NewKeeper(client *clientv3.Client) *Keeper { return NewKeeperWith(client) }

// NewKeeperWith is [NewKeeper] with options, such as a logger.
func NewKeeperWith(client *clientv3.Client, options ...Option) *Keeper {
	k := &Keeper{client: client, sessions: map[*Session]struct{}{}, firstEndpoint: rand.IntN(1 << 16)}
	for _, option := range options {
		option(k)
	}
	k.ctx, k.cancel = context.WithCancel(client.Ctx())
	k.running.Go(k.run)
	return k
}

// Open starts a session whose TTL is a whole number of seconds. ctx bounds the opening only.
func (k *Keeper) Open(ctx context.Context, ttl time.Duration) (*Session, error) {
	if ttl < time.Second || ttl%time.Second != 0 {
		return nil, fmt.Errorf("open session: TTL %v is not a whole number of seconds, 1s or more", ttl)
	}
	if k.ctx.Err() != nil {
		return nil, fmt.Errorf("open session: %w", errKeeperClosed)
	}
	if k.client.ActiveConnection() == nil {
		return nil, errors.New("open session: the client has no connection to renew over; make it with clientv3.New")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(k.ctx, func() { cancel(errKeeperClosed) })()

	asked := now()
	s, err := k.grant(ctx, ttl)
	if err == nil && s.ttl > ttl {
		// Each member raises a short TTL to its own floor, and the reply gives only that of the member
		// that was asked. A TTL that the request itself names holds whichever member leads.
		raised := s
		go raised.revoke(k.ctx) //nolint:errcheck // it has no keys, and expires by itself
		if s, err = k.grant(ctx, raised.ttl); err == nil {
			s.ttl = raised.ttl
		}
	}
	if err != nil {
		return nil, fmt.Errorf("open session: %w", err)
	}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	s.reportLife(asked)

	k.mu.Lock()
	defer k.mu.Unlock()
	if err := s.Err(); err != nil {
		return nil, fmt.Errorf("open session: %w", err)
	}
	k.sessions[s] = struct{}{}
	return s, nil
}

// grant returns a session whose TTL is what etcd said, and whose deadline relies only on what was asked for.
func (k *Keeper) grant(ctx context.Context, ttl time.Duration) (*Session, error) {
	for try := 1; ; try++ {
		var sent instant
		grant, err := retry.Send(ctx, k.client, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) {
			sent = now()
			return k.client.Grant(ctx, int64(ttl/time.Second))
		})
		if err != nil {
			return nil, err
		}
		s := &Session{keeper: k, lease: grant.ID, ttl: time.Duration(grant.TTL) * time.Second}
		s.extend(sent, ttl)
		// A lease that took most of its life to arrive is left to expire.
		if now()-sent < s.ttl*2/3 || try == maxGrants {
			return s, nil
		}
	}
}

var errKeeperClosed = fmt.Errorf("%w along with its keeper or client", ErrClosed)

// Close stops the keeper, without waiting for etcd. Sessions that are still open are lost, and
// their leases expire; close them to free their locks at once.
func (k *Keeper) Close() {
	k.cancel()
	k.running.Wait()
}

func (k *Keeper) run() {
	for running := true; running; {
		running = await.Sleep(k.ctx, tick) == nil
		k.tend() // the last round ends every session
	}
}

// tend ends the sessions that are out of time, and sees to it that those due get renewed.
func (k *Keeper) tend() {
	k.mu.Lock()
	defer k.mu.Unlock()
	var due, silent bool
	t := now()
	for s := range k.sessions {
		if s.errAt(t) != nil {
			delete(k.sessions, s)
		} else if at := instant(s.due.Load()); t >= at {
			due = true
			silent = silent || t >= max(at, k.progress)+s.patience(k.latency)
		}
	}
	if len(k.sessions) == 0 {
		for _, st := range k.streams {
			st.cancel()
		}
		k.streams, k.opened = nil, 0
	}
	if !due {
		return
	}
	if (silent || len(k.streams) == 0) && t >= k.notBefore {
		k.openStream()
	}
	for _, st := range k.streams {
		st.wake()
	}
}

func (k *Keeper) dueSessions() []*Session {
	k.mu.Lock()
	defer k.mu.Unlock()
	var due []*Session
	t := now()
	for s := range k.sessions {
		if t >= instant(s.due.Load()) && s.errAt(t) == nil {
			due = append(due, s)
		}
	}
	return due
}
