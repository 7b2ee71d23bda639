// Package retry repeats etcd requests through faults that pass.
//
// The libraries make every request through [Send] or [Write], on the route that it gives them:
//
//	resp, err := retry.Send(ctx, client, func(ctx context.Context, via *connect.Route) (*clientv3.GetResponse, error) {
//		return via.Get(ctx, key)
//	})
//
// That gets it past a silent member, a learner, a forgotten connection and gRPC's back-off.
// A request that is answered within half a second costs nothing more.
package retry

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/connect"
)

const (
	// A request that was lost is never answered, so an attempt has to time out. The limit doubles, in case etcd is just slow.
	firstTimeout = 2 * time.Second
	maxTimeout   = 16 * time.Second
	// slow is how long an attempt waits before it asks for a better route.
	slow = 500 * time.Millisecond
	// After maxLearners refusals by a learner, the client evidently reaches nothing else.
	maxLearners = 50

	firstPause = 20 * time.Millisecond
	maxPause   = 500 * time.Millisecond
)

var errRerouted = errors.New("another connection answers sooner")

// Send makes a request until it succeeds, etcd refuses it for good, or ctx ends.
// The request must be safe to repeat, and to be applied late.
func Send[T any](ctx context.Context, client *clientv3.Client, request func(context.Context, *connect.Route) (T, error)) (T, error) {
	return repeat(ctx, connect.For(client), request)
}

// Do is Send for a request that has to use a connection of the caller's choice.
func Do[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	return repeat(ctx, nil, func(ctx context.Context, _ *connect.Route) (T, error) { return request(ctx) })
}

// Get is Send for a read of keys.
func Get(ctx context.Context, client *clientv3.Client, key string, opts ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	return Send(ctx, client, func(ctx context.Context, via *connect.Route) (*clientv3.GetResponse, error) {
		return via.Get(ctx, key, opts...)
	})
}

// Write is Send for a transaction. It also reports whether
// an attempt other than the one that was answered may have been applied, or may be yet.
func Write(ctx context.Context, client *clientv3.Client, txn clientv3.Op) (_ *clientv3.TxnResponse, inDoubt bool, _ error) {
	resp, err := Send(ctx, client, func(ctx context.Context, via *connect.Route) (*clientv3.TxnResponse, error) {
		attempt := &resendDetector{Context: ctx}
		resp, err := via.Do(attempt, txn)
		inDoubt = inDoubt || mayBeApplied(err) || err == nil && !resp.Txn().Succeeded && attempt.asked.Load()
		return resp.Txn(), err
	})
	return resp, inDoubt, err
}

// A resendDetector notices when etcd's client sends a write again by itself, as it does when a hop
// answers with DeadlineExceeded or Canceled. It first asks the context whether that has ended, which
// nothing does in a call that goes well. This sign passes through any wrapper around the client.
type resendDetector struct {
	context.Context
	asked atomic.Bool
}

func (d *resendDetector) Err() error {
	d.asked.Store(true)
	return d.Context.Err()
}

func repeat[T any](ctx context.Context, link *connect.Link, request func(context.Context, *connect.Route) (T, error)) (T, error) {
	// An attempt is cut short for a new route only once, or a reply that fills a slow link might never get through.
	timeout, pause, mayReroute := firstTimeout, firstPause, true
	for learners := 0; ; {
		resp, err := attempt(ctx, link, timeout, mayReroute, request)
		switch {
		case errors.Is(err, errRerouted):
			mayReroute = false
		case errors.Is(err, context.DeadlineExceeded):
			timeout = min(2*timeout, maxTimeout)
		case connect.FromLearner(err):
			if learners, pause = learners+1, firstPause; link != nil {
				link.Repair()
			}
		}
		if err == nil || Refused(err) || learners == maxLearners {
			return resp, err
		}
		if cause := await.Sleep(ctx, pause/2+rand.N(pause/2)); cause != nil {
			if errors.Is(err, ctx.Err()) {
				return resp, cause
			}
			return resp, fmt.Errorf("%w (last attempt: %s)", cause, err.Error())
		}
		pause = min(2*pause, maxPause)
	}
}

// attempt makes the request once. It uses a timer, since a deadline would travel with the request and slow a quick one by a twentieth.
func attempt[T any](ctx context.Context, link *connect.Link, timeout time.Duration, mayReroute bool,
	request func(context.Context, *connect.Route) (T, error),
) (T, error) {
	var route *connect.Route
	if link != nil {
		route = link.Route()
	}
	attempt, cancel := context.WithCancelCause(clientv3.WithRequireLeader(ctx))
	defer cancel(nil)
	timer := time.AfterFunc(slow, func() {
		if link != nil && mayReroute {
			defer context.AfterFunc(route.Context(), func() { cancel(errRerouted) })()
		}
		for waited := slow; waited < timeout && attempt.Err() == nil; waited += slow {
			if link != nil && route.Context().Err() == nil {
				link.Repair()
			}
			_ = await.Sleep(attempt, slow)
		}
		cancel(context.DeadlineExceeded)
	})
	defer timer.Stop()
	resp, err := request(attempt, route)
	if errors.Is(err, context.Canceled) && attempt.Err() != nil && ctx.Err() == nil {
		err = context.Cause(attempt)
	}
	return resp, err
}

// mayBeApplied reports whether a write that returned err may have been applied, or may be yet.
func mayBeApplied(err error) bool {
	switch {
	case err == nil, connect.FromLearner(err), errors.Is(err, rpctypes.ErrTooManyRequests):
		return false
	case errors.Is(err, rpctypes.ErrNoSpace): // the write that fills etcd is applied, and fails
		return true
	}
	return !Refused(err)
}

// Refused reports whether sending the request again would meet the same answer.
func Refused(err error) bool {
	code := status.Code(err)
	if etcdErr, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		code = etcdErr.Code()
	}
	switch code {
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled, codes.Internal, codes.Unknown:
		return false
	default:
		return !errors.Is(err, rpctypes.ErrTooManyRequests) && !connect.FromLearner(err)
	}
}
