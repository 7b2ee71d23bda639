package locks

import (
	"context"
	"errors"

	"github.com/etcdlab/etcdlab/internal/client/await"
)

// Do acquires the lock, runs work, and releases the lock, even if work panics. The context that
// work gets ends when ctx does or the lock may be lost; the lock is kept until work has returned.
//
// Do returns the error of the acquisition, or else those of the work and the release together. So
// if the lock was lost, the error matches session.ErrLost, even though work returned nil. If ctx
// has ended, the release still gets a second to reach etcd.
func Do(ctx context.Context, lock Lock, work func(ctx context.Context, held *Held) error) (err error) {
	held, err := lock.Acquire(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, held.Release(ctx)) }()
	working, cancel := await.Either(ctx, held.Context())
	defer cancel()
	return work(working, held)
}
