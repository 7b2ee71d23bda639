package session

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/connect"
	"github.com/etcdlab/etcdlab/internal/client/retry"
	"github.com/etcdlab/etcdlab/internal/client/watch"
)

// tick is how often the keeper checks its sessions. Timers of their own would sleep through a system suspend.
const tick = 50 * time.Millisecond

// maxRepeats is how many requests may be under way beyond one for each session.
const maxRepeats = 128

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
	link    *connect.Link
	// indirect is set once it is known that leases cannot be renewed by unary calls.
	indirect atomic.Bool
	// swept is set once the leases of dead processes in leaseDir have been revoked.
	swept    atomic.Bool
	leaseDir string

	mu        sync.Mutex
	sessions  map[*Session]struct{}
	route     *connect.Route
	inFlight  int
	latency   time.Duration // how long the last reply took
	asked     instant       // when etcd was last asked to confirm its term
	confirmed reply         // the newest answer to that
	sole      reply         // the newest from a member that is the only voter
}

// NewKeeper returns a keeper that runs until it or the client is closed.
func NewKeeper(client *clientv3.Client) *Keeper { return NewKeeperWith(client) }

// NewKeeperWith is [NewKeeper] with options, such as a logger.
func NewKeeperWith(client *clientv3.Client, options ...Option) *Keeper {
	k := &Keeper{client: client, sessions: map[*Session]struct{}{}, link: connect.For(client)}
	k.indirect.Store(client.ActiveConnection() == nil)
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
	if k.client.Lease == nil {
		return nil, errors.New("open session: the client is not connected to etcd; make it with clientv3.New")
	}
	ctx, cancel := await.Either(ctx, k.ctx)
	defer cancel()

	folder, err := k.openLeaseDir(ctx)
	if err != nil {
		return nil, fmt.Errorf("open session: %w", err)
	}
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
	if err != nil && k.ctx.Err() != nil {
		err = errKeeperClosed
	}
	if err != nil {
		return nil, fmt.Errorf("open session: %w", err)
	}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	if err := s.writeLeaseFile(folder); err != nil {
		return nil, fmt.Errorf("open session: %w", err)
	}
	s.reportLife(asked)

	k.mu.Lock()
	defer k.mu.Unlock()
	if err := s.Err(); err != nil {
		return nil, fmt.Errorf("open session: %w", err)
	}
	k.sessions[s] = struct{}{}
	return s, nil
}

// grant is where every lease begins. It returns a session whose TTL is what etcd said, and whose
// deadline relies only on what was asked for.
func (k *Keeper) grant(ctx context.Context, ttl time.Duration) (*Session, error) {
	for try := 1; ; try++ {
		var sent instant
		grant, err := retry.Send(ctx, k.client, func(ctx context.Context, via *connect.Route) (*clientv3.LeaseGrantResponse, error) {
			sent = now()
			return via.Grant(ctx, int64(ttl/time.Second))
		})
		if err != nil {
			return nil, err
		}
		s := &Session{keeper: k, lease: grant.ID, cluster: grant.GetClusterId(), ttl: time.Duration(grant.TTL) * time.Second}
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
	watch.AwaitCancelled(k.client)
}

func (k *Keeper) run() {
	for running := true; running; {
		running = await.Sleep(k.ctx, tick) == nil
		k.tend() // the last round ends every session
	}
}

// tend ends the sessions that are out of time. For each that is due, it asks etcd to renew the lease
// and to confirm its term, and repeats whichever is overdue. Earlier requests stay under way, since they may be merely slow.
func (k *Keeper) tend() {
	k.mu.Lock()
	defer k.mu.Unlock()
	route := k.link.Route()
	rerouted := route != k.route
	k.route = route
	t, lastAsked := now(), k.asked
	for s := range k.sessions {
		due := instant(s.due.Load())
		if s.errAt(t) != nil {
			delete(k.sessions, s)
			continue
		}
		if t < due || k.inFlight >= len(k.sessions)+maxRepeats {
			continue
		}
		overdue := func(asked instant) bool { return asked < due || rerouted || t >= asked+s.repeatAfter(k.latency) }
		renewed := s.renewal.sent >= due && s.renewal.term >= k.confirmed.term
		if !renewed && overdue(s.asked) {
			k.send(s, k.renew, &s.renewal, s.asked >= due)
			s.asked = t
		}
		if k.confirmed.sent < due && k.asked < t && overdue(lastAsked) {
			k.asked = t
			k.send(s, k.confirm, &k.confirmed, lastAsked >= due)
			if renewed && !k.indirect.Load() {
				k.send(s, k.countVoters, &k.sole, false)
			}
		}
	}
}
