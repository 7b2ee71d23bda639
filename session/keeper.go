package session

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/retry"
)

// tick is how often the keeper looks at its sessions. Timers of their own would sleep through a system suspend.
const tick = 50 * time.Millisecond

// A Keeper opens sessions and renews them. One per client is enough. It is safe for concurrent use.
type Keeper struct {
	client  *clientv3.Client
	logger  *slog.Logger
	hook    func(Event)
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	sessions map[*Session]struct{}
	streams  []*stream // one, or several racing while the first is silent; oldest first
	progress instant   // when a stream last answered or was opened
}

// NewKeeper returns a keeper that runs until it or the client is closed.
func NewKeeper(client *clientv3.Client, options ...Option) *Keeper {
	k := &Keeper{client: client, sessions: map[*Session]struct{}{}}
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

	s, asked := &Session{keeper: k}, now()
	grant, err := retry.Send(ctx, k.client, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) {
		s.renewed.Store(int64(now()))
		return k.client.Grant(ctx, int64(ttl/time.Second))
	})
	if err != nil {
		return nil, fmt.Errorf("open session: %w", err)
	}
	s.lease, s.ttl = grant.ID, time.Duration(grant.TTL)*time.Second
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
		} else if t >= s.due() {
			due = true
			silent = silent || t >= max(s.due(), k.progress)+s.patience()
		}
	}
	if !due {
		return
	}
	if silent || len(k.streams) == 0 {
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
		if t >= s.due() && s.errAt(t) == nil {
			due = append(due, s)
		}
	}
	return due
}
