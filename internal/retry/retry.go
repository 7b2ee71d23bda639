// Package retry repeats etcd requests through faults that pass.
package retry

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/etcdlab/etcdlab/internal/await"
)

const (
	// A silent member never answers, so an attempt has to time out for the next to reach another.
	firstTimeout = 2 * time.Second
	// After 7 s etcd gives up on a write, and its client sends it again without telling us.
	maxTimeout = 6 * time.Second

	firstPause = 20 * time.Millisecond
	maxPause   = 500 * time.Millisecond
)

// Do sends a request until it succeeds, etcd refuses it for good, or ctx ends.
// The request must be safe to repeat, and to be applied late.
func Do[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	return DoPatiently(ctx, ctx, request)
}

// DoPatiently is Do, except that only patient cuts an attempt short, so that its outcome is learnt.
func DoPatiently[T any](ctx, patient context.Context, request func(context.Context) (T, error)) (T, error) {
	timeout, pause := firstTimeout, firstPause
	for {
		// A deadline would travel with the request, and slow a quick one by a twentieth.
		attempt, cancel := context.WithCancel(clientv3.WithRequireLeader(patient))
		timer := time.AfterFunc(timeout, cancel)
		resp, err := request(attempt)
		if !timer.Stop() && errors.Is(err, context.Canceled) {
			timeout, err = min(2*timeout, maxTimeout), context.DeadlineExceeded
		}
		cancel()
		if err == nil || refused(err) {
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

// InDoubt reports whether a write that returned err may have been applied, or may be yet.
func InDoubt(err error) bool {
	switch {
	case err == nil, errors.Is(err, rpctypes.ErrTooManyRequests):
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
		return !errors.Is(err, rpctypes.ErrTooManyRequests)
	}
}
