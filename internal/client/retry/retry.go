// Package retry repeats etcd requests through faults that pass.
//
// The libraries make every request through [Send] or [SendPatiently], and name the client:
//
//	resp, err := retry.Send(ctx, client, func(ctx context.Context) (*clientv3.TxnResponse, error) {
//		return client.Txn(ctx).Then(ops...).Commit()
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
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/connect"
)

const (
	// A silent member never answers, so an attempt has to time out for the next to reach another.
	firstTimeout = 2 * time.Second
	// After 7 s etcd gives up on a write, and its client sends it again without telling us.
	maxTimeout = 6 * time.Second

	// repairAfter is early enough for the connections to be mended when the second attempt is made.
	repairAfter = 500 * time.Millisecond
	// After maxLearners refusals by a learner, the client evidently reaches nothing else.
	maxLearners = 50

	firstPause = 20 * time.Millisecond
	maxPause   = 500 * time.Millisecond
)

// Send makes a request on client until it succeeds, etcd refuses it for good, or ctx ends.
// The request must be safe to repeat, and to be applied late.
func Send[T any](ctx context.Context, client *clientv3.Client, request func(context.Context) (T, error)) (T, error) {
	return SendPatiently(ctx, ctx, client, request)
}

// SendPatiently is Send, except that only patient cuts an attempt short, so that its outcome is learnt.
func SendPatiently[T any](ctx, patient context.Context, client *clientv3.Client, request func(context.Context) (T, error)) (T, error) {
	return repeat(ctx, patient, func() { connect.Repair(client) }, request)
}

// Do is Send for a request whose client is to be left as it is.
func Do[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	return repeat(ctx, ctx, func() {}, request)
}

func repeat[T any](ctx, patient context.Context, repair func(), request func(context.Context) (T, error)) (T, error) {
	timeout, pause := firstTimeout, firstPause
	for learners := 0; ; {
		resp, err := attempt(patient, timeout, repair, request)
		if errors.Is(err, context.DeadlineExceeded) {
			timeout = min(2*timeout, maxTimeout)
		}
		if FromLearner(err) {
			learners, pause = learners+1, firstPause
		}
		if err == nil || refused(err) || learners == maxLearners {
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

// attempt makes the request once, and calls repair if that is slow. It uses a timer, since a
// deadline would travel with the request and slow a quick one by a twentieth.
func attempt[T any](ctx context.Context, timeout time.Duration, repair func(), request func(context.Context) (T, error)) (T, error) {
	attempt, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	timer := time.AfterFunc(repairAfter, func() {
		repair()
		_ = await.Sleep(attempt, timeout-repairAfter)
		cancel()
	})
	defer timer.Stop()
	resp, err := request(attempt)
	if errors.Is(err, context.Canceled) && attempt.Err() != nil && ctx.Err() == nil {
		err = context.DeadlineExceeded
	}
	return resp, err
}

// FromLearner reports whether a learner turned a request away. Versions of etcd differ in the status code.
func FromLearner(err error) bool {
	return err != nil && strings.Contains(err.Error(), "not supported for learner")
}

// InDoubt reports whether a write that returned err may have been applied, or may be yet.
func InDoubt(err error) bool {
	switch {
	case err == nil, FromLearner(err), errors.Is(err, rpctypes.ErrTooManyRequests):
		return false
	case errors.Is(err, rpctypes.ErrNoSpace): // the write that fills etcd is applied, and fails
		return true
	}
	return !refused(err)
}

// refused reports whether sending the request again would meet the same answer.
func refused(err error) bool {
	code := status.Code(err)
	if etcdErr, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		code = etcdErr.Code()
	}
	switch code {
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled, codes.Internal, codes.Unknown:
		return false
	default:
		return !errors.Is(err, rpctypes.ErrTooManyRequests) && !FromLearner(err)
	}
}
