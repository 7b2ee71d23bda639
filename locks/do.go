package locks

import (
	"context"
	"errors"

	"github.com/etcdlab/etcdlab/session"
)

// Do acquires the lock, runs work, and releases the lock, even if work panics. The context that
// work gets ends when ctx does or the lock may be lost; the lock is kept until work has returned.
//
// Do returns the error of the acquisition, or else those of the work and the release together. So
// if the lock was lost, the error matches session.ErrLost, even though work returned nil. If ctx
// has ended, the release goes on in the background.
func Do(ctx context.Context, lock Lock, work func(ctx context.Context, held *Held) error) (err error) {
	held, err := lock.Acquire(ctx)
	if err != nil {
		return err
	}
	defer func() {
		released := held.Release(ctx)
		if ctx.Err() == nil || !errors.Is(released, ctx.Err()) || errors.Is(released, session.ErrLost) {
			err = errors.Join(err, released)
		}
	}()
	working, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(held.Context(), func() { cancel(held.Err()) })()
	return work(working, held)
}
