// Package watch provides etcd watches that end, rather than go quiet, when their member fails.
package watch

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/retry"
)

const (
	// endPause keeps a caller whose watches fail at once from spinning.
	endPause = 50 * time.Millisecond
	// RefusalPause is the wait before background work repeats a request that etcd refused.
	RefusalPause = time.Second
)

var errClosed = errors.New("the watch was closed")

// Responses watches key, and yields what etcd sends. Some of that has no events, such as the first
// response, which says that the watch was created. It ends when ctx does, or when events may have
// been missed: the history was compacted or restored, or the member is silent, has no leader or has
// stopped applying writes. The caller then reads the state afresh, and watches again.
//
// Start from the revision that was read, not the one after: etcd answers no progress request while
// a watch starts in the future, and the stream then has to be checked in a dearer way.
func Responses(ctx context.Context, client *clientv3.Client, key string, opts ...clientv3.OpOption) iter.Seq[clientv3.WatchResponse] {
	return func(yield func(clientv3.WatchResponse) bool) { _ = follow(ctx, client, key, opts, yield, nil) }
}

// follow is Responses, and returns why the watch ended, or nil if a callback returned false.
// If checked is set, it hears the outcome of the stream's checks.
func follow(ctx context.Context, client *clientv3.Client, key string, opts []clientv3.OpOption,
	yield func(clientv3.WatchResponse) bool, checked func(current bool) bool,
) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	var checks await.Latest[bool]
	if checked != nil {
		checks = await.NewLatest[bool]()
	}
	s := join(ctx, client, key, checks)
	defer s.leave(checks)
	watching, cancel := await.Either(ctx, s.ctx)
	defer cancel()
	created := func() {}
	if checked != nil {
		created = whenSlow(func() { checked(false) })
	}
	responses := s.watch(watching, ctx, key, append(slices.Clip(opts), clientv3.WithCreatedNotify())...)
	created()

	var err error
	for err == nil {
		select {
		case <-watching.Done():
			err = context.Cause(watching)
		case current := <-checks:
			if !checked(current) {
				return nil
			}
		case resp, open := <-responses:
			if err = resp.Err(); !open || watching.Err() != nil {
				err = cmp.Or(context.Cause(watching), errClosed)
			} else if err == nil {
				s.heard(key, resp)
				if !yield(resp) {
					return nil
				}
			} else if !errors.Is(err, rpctypes.ErrCompacted) {
				s.retire() // a stream whose token has expired refuses every new watch
				if s.revision.Load() == 0 && retry.Refused(err) {
					_ = await.Sleep(ctx, RefusalPause) // and a new one costs a login
				}
			}
		}
	}
	_ = await.Sleep(ctx, endPause)
	return err
}

// UntilDeleted reports whether a key that existed at a revision was deleted before ctx ended.
//
// etcd's client creates a stream's watches one at a time, a round trip each. These are not urgent, so
// only one of them at a time stands in that queue, ahead of the watch of somebody who waits for a lock.
func UntilDeleted(ctx context.Context, client *clientv3.Client, key string, since int64) bool {
	for turn := pools.Get(client).turn; turn.Acquire(ctx, 1) == nil; {
		done := sync.OnceFunc(func() { turn.Release(1) })
		for resp := range Responses(ctx, client, key, clientv3.WithRev(since), clientv3.WithFilterPut()) {
			if done(); len(resp.Events) > 0 {
				return true
			}
		}
		if done(); ctx.Err() != nil {
			break
		}
		resp, err := retry.Get(ctx, client, key, clientv3.WithKeysOnly())
		switch {
		case err != nil:
			_ = await.Sleep(ctx, 5*RefusalPause)
		case len(resp.Kvs) == 0 || resp.Kvs[0].CreateRevision > since:
			return true
		default:
			since = resp.Header.Revision
		}
	}
	return false
}
