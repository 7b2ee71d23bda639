package discovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/connect"
	"github.com/etcdlab/etcdlab/internal/client/retry"
	"github.com/etcdlab/etcdlab/internal/client/watch"
	"github.com/etcdlab/etcdlab/session"
)

// The pauses between attempts to register again.
const (
	firstPause = 100 * time.Millisecond
	maxPause   = 5 * time.Second
)

// ErrWithdrawn is what [Registration.Err] returns after [Registration.Close].
var ErrWithdrawn = errors.New("the instance was withdrawn")

// A Registration keeps one instance listed. It is safe for concurrent use.
type Registration struct {
	keeper         *session.Keeper
	service, value string
	ttl            time.Duration

	ctx      context.Context
	withdraw context.CancelCauseFunc
	revoking sync.WaitGroup // the leases of earlier listings
	done     chan struct{}  // closed once closeErr is set
	closeErr error
	trouble  atomic.Pointer[error] // why the instance is not listed; nil if it is
}

// A listing is the instance's key on one session. The key is named after the lease, so neither a
// late request nor an old lease's expiry can touch a later listing of the same address.
type listing struct {
	session *session.Session
	key     string
	seen    int64 // a revision at which the key existed
}

// Register lists an instance, and returns once etcd has it. ctx bounds that wait only. The instance
// is listed again whenever its lease or key is lost, until the registration or the keeper is closed.
// If the process dies, the instance goes when its lease expires.
func Register(ctx context.Context, keeper *session.Keeper, service string, instance Instance, ttl time.Duration) (*Registration, error) {
	r := &Registration{keeper: keeper, service: service, ttl: ttl, done: make(chan struct{})}
	var first listing
	var err error
	if service == "" {
		err = errNoService
	} else if r.value, err = instance.encode(); err == nil {
		first, err = r.list(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("register in %q: %w", service, err)
	}
	r.ctx, r.withdraw = context.WithCancelCause(context.Background())
	go r.keep(first)
	return r, nil
}

// Err returns nil while the instance is known to be listed, and else why it may not be. That
// passes by itself, unless the error matches [ErrWithdrawn] or session.ErrClosed.
func (r *Registration) Err() error {
	if r.ctx.Err() != nil {
		return context.Cause(r.ctx)
	}
	return *cmp.Or(r.trouble.Load(), new(error))
}

// Close withdraws the instance at once. If ctx has already ended, it still waits a second for etcd. If it gives
// up, the withdrawal goes on in the background; if that fails, the lease expires by itself. Calling it again is harmless.
func (r *Registration) Close(ctx context.Context) error {
	r.withdraw(ErrWithdrawn)
	ctx, cancel := await.Grace(ctx)
	defer cancel()
	_, err := await.Receive(ctx, r.done)
	if err == nil {
		err = r.closeErr
	}
	if err != nil {
		return fmt.Errorf("withdraw from %q: %w", r.service, err)
	}
	return nil
}

func (r *Registration) keep(current listing) {
	for {
		r.trouble.Store(new(current.awaitLoss(r.ctx)))
		next, ok := r.listAgain()
		if !ok {
			break
		}
		// A session ends before its lease does. Revoking that only now leaves followers no gap.
		r.discard(current)
		current = next
		r.trouble.Store(nil)
	}
	r.closeErr = current.session.Close(context.Background())
	r.revoking.Wait()
	close(r.done)
}

// listAgain outlasts refusals too: a full etcd gets compacted, and a permission gets restored.
func (r *Registration) listAgain() (next listing, ok bool) {
	for pause := firstPause; r.ctx.Err() == nil; pause = min(2*pause, maxPause) {
		next, err := r.list(r.ctx)
		if err == nil {
			return next, true
		}
		if errors.Is(err, session.ErrClosed) {
			r.withdraw(err)
		}
		r.trouble.Store(&err)
		_ = await.Sleep(r.ctx, pause/2+rand.N(pause/2))
	}
	return listing{}, false
}

func (r *Registration) list(ctx context.Context) (listing, error) {
	s, err := r.keeper.Open(ctx, r.ttl)
	if err != nil {
		return listing{}, err
	}
	ctx, cancel := await.Either(ctx, s.Context())
	defer cancel()
	l := listing{session: s, key: fmt.Sprintf("%s/%x", r.service, s.Lease())}
	put, err := retry.Send(ctx, s.Client(), func(ctx context.Context, via *connect.Route) (*clientv3.PutResponse, error) {
		return via.Put(ctx, l.key, r.value, clientv3.WithLease(s.Lease()))
	})
	if err != nil {
		r.discard(l) // the put may have been applied, or may be yet
		return listing{}, err
	}
	l.seen = put.Header.Revision
	return l, nil
}

func (r *Registration) discard(l listing) {
	r.revoking.Go(func() { _ = l.session.Close(context.Background()) })
}

// awaitLoss returns when the session or ctx ends, or the key is deleted.
func (l listing) awaitLoss(ctx context.Context) error {
	ctx, cancel := await.Either(ctx, l.session.Context())
	defer cancel()
	if watch.UntilDeleted(ctx, l.session.Client(), l.key, l.seen) {
		return fmt.Errorf("%w: key %q was deleted, or its lease ended", session.ErrLost, l.key)
	}
	return context.Cause(ctx)
}
