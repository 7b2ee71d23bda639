// Package session keeps etcd leases alive, and says that one may be lost before etcd can expire it.
//
// A [Keeper] renews its sessions, and leaves a member or a connection that falls silent.
// Each [Session] counts its deadline from when its last confirmed renewal was sent, less a margin.
package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/connect"
	"github.com/etcdlab/etcdlab/internal/client/retry"
)

var (
	// ErrLost means that a session, or a lock or leadership held on it, can no longer be relied on.
	ErrLost = errors.New("ownership may be lost")
	// ErrClosed means that the session was closed, or that a closed keeper was asked for one.
	ErrClosed = errors.New("session closed")
)

// Margin is how much sooner than its TTL an unrenewed session ends: 300 ms for the holder to notice
// and stop, and 1% for clocks that run at different rates. None of etcd's settings bears on it.
func Margin(ttl time.Duration) time.Duration {
	return 300*time.Millisecond + ttl/100
}

// A Session is a lease that its keeper renews until it is closed or lost. Once ended it stays so:
// open another. It is safe for concurrent use.
type Session struct {
	keeper *Keeper
	lease  clientv3.LeaseID
	ttl    time.Duration
	ctx    context.Context
	end    context.CancelCauseFunc

	cluster  uint64 // the ID of the cluster that granted the lease
	withdraw func() // removes the lease file, if there is one

	deadline atomic.Int64 // the instant at which it ends, unless it is renewed
	due      atomic.Int64 // the instant at which the next renewal should be sent
	troubled atomic.Bool  // whether a failure has been reported since the last renewal

	keptAliveOn atomic.Pointer[connect.Route] // where etcd's client renews the lease, if it does

	// These are guarded by the keeper's mutex.
	asked   instant // when the last renewal was sent
	renewal reply   // the newest that etcd has acknowledged
}

// Lease returns the session's lease, to attach keys to.
func (s *Session) Lease() clientv3.LeaseID { return s.lease }

// TTL returns the TTL that etcd granted, which is longer than the one asked for if that was below etcd's floor.
func (s *Session) TTL() time.Duration { return s.ttl }

// Client returns the client that the session was opened on.
func (s *Session) Client() *clientv3.Client { return s.keeper.client }

// Context ends when the session does; its cause is [Session.Err].
func (s *Session) Context() context.Context { return s.ctx }

// Err returns nil while the session can be relied on, and then an error that matches [ErrLost] or
// [ErrClosed]. It reads the clock, so unlike the context it is right just after a pause.
func (s *Session) Err() error { return s.errAt(now()) }

// Remaining returns how much longer the session can be relied on if no further renewal succeeds.
// It is for work that needs time to stop.
func (s *Session) Remaining() time.Duration {
	if s.Err() != nil {
		return 0
	}
	return max(instant(s.deadline.Load())-now(), 0)
}

func (s *Session) errAt(t instant) error {
	switch {
	case s.ctx.Err() != nil:
	case s.keeper.ctx.Err() != nil:
		s.end(lost(KeeperClosed, "the session's keeper or client was closed"))
	case t >= instant(s.deadline.Load()):
		s.end(lost(NotRenewed, fmt.Sprintf("lease %x was not renewed for %v", s.lease, s.ttl-Margin(s.ttl))))
	}
	return context.Cause(s.ctx)
}

// Close ends the session and revokes its lease, which frees all that it holds. It is worth calling
// on a lost session too, whose lease may linger. If ctx has already ended, it still waits a second for
// etcd. If it gives up, the revocation goes on in the background, for as long as the client is open.
// If that fails, the lease expires by itself.
func (s *Session) Close(ctx context.Context) error {
	if s.Err() == nil {
		s.end(ErrClosed)
	}
	if errors.Is(context.Cause(ctx), ErrClosed) { // the session's own, which has only just ended
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := await.Grace(ctx)
	defer cancel()
	revoked := make(chan error, 1)
	go func() { revoked <- s.revoke(context.WithoutCancel(ctx)) }()
	outcome, gaveUp := await.Receive(ctx, revoked)
	if err := cmp.Or(outcome, gaveUp); err != nil {
		return fmt.Errorf("revoke lease %x: %w", s.lease, err)
	}
	return nil
}

// revoke is where every lease ends, unless it expires.
func (s *Session) revoke(ctx context.Context) error {
	ctx, cancel := await.Either(ctx, s.Client().Ctx())
	defer cancel()
	ctx, cancel = context.WithTimeout(ctx, s.ttl) // by then there is nothing left to revoke
	defer cancel()

	_, err := retry.Send(ctx, s.Client(), func(ctx context.Context, via *connect.Route) (*clientv3.LeaseRevokeResponse, error) {
		return via.Revoke(ctx, s.lease)
	})
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		err = nil
	}
	if err == nil && s.withdraw != nil {
		s.withdraw()
	}
	return err
}

// extend records that the lease lasts for life from when a request was sent. The caller holds the
// keeper's lock, or has yet to hand the session to it.
func (s *Session) extend(sent instant, life time.Duration) {
	life = min(life, s.ttl) // one leader may allow more, but the next need not
	s.deadline.Store(max(int64(sent+life-Margin(s.ttl)), s.deadline.Load()))
	s.due.Store(max(int64(sent+life/3), s.due.Load()))
	s.troubled.Store(false)
}

// repeatAfter is how long a renewal may go unanswered before it is sent again: short enough
// for a dozen tries before a session of 5 s or more ends, unless etcd has lately been slower than that.
func (s *Session) repeatAfter(latency time.Duration) time.Duration {
	return min(max(s.ttl/25, 150*time.Millisecond, 2*latency), s.ttl/6, 2*time.Second)
}
