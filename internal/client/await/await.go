// Package await waits, for no longer than a context lasts.
package await

import (
	"context"
	"time"
)

// Sleep waits for d, or until ctx ends, and then returns why it ended.
func Sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		_, _ = Receive(ctx, time.After(d))
	}
	return context.Cause(ctx)
}

// Receive waits for a value, or until ctx ends, and then returns why it ended.
func Receive[T any](ctx context.Context, from <-chan T) (value T, err error) {
	select {
	case value = <-from:
		return value, nil
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}

// Closed reports whether a signal has come, without waiting for it.
func Closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// Latest is a channel that keeps only the newest value, so that no sender ever waits.
type Latest[T any] chan T

// NewLatest returns an empty Latest.
func NewLatest[T any]() Latest[T] { return make(Latest[T], 1) }

// Set replaces the value that has not been received yet, if there is one.
func (l Latest[T]) Set(value T) {
	for {
		select {
		case l <- value:
			return
		default:
		}
		select {
		case <-l:
		default:
		}
	}
}

// Either returns a context with the values of ctx that also ends when other does, with other's cause.
func Either(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if other.Err() != nil { // AfterFunc would cancel only a moment later
		cancel(context.Cause(other))
	}
	stop := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// grace is how long clean-up waits for etcd when its caller's context has already ended.
const grace = time.Second

// Grace returns ctx, or, if that has already ended, a context with its values that lasts for a second.
// A process that is shutting down usually cancels its context first, and exits right after its clean-up.
func Grace(ctx context.Context) (context.Context, context.CancelFunc) {
	if ctx.Err() == nil {
		return ctx, func() {}
	}
	return context.WithTimeout(context.WithoutCancel(ctx), grace)
}
