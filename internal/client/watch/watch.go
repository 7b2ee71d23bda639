// Package watch provides etcd watches that end, rather than go quiet, when their member fails.
package watch

import (
	"context"
	"iter"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/retry"
)

const (
	// endPause keeps a caller whose watches fail at once from spinning.
	endPause = 50 * time.Millisecond
	// maxTries is how many streams a new watch tries, in search of a member that is fit to serve it.
	maxTries = 6
)

// Responses watches key, and yields what etcd sends. Some of that has no events, such as the first
// response, which says that the watch was created. It ends when ctx does, or when events may have
// been missed: the history was compacted or restored, or the member is silent, has no leader or has
// stopped applying writes. The caller then reads the state afresh, and watches again.
//
// Start from the revision that was read, not the one after: etcd answers no progress request while
// a watch starts in the future, and the stream then has to be checked in a dearer way.
func Responses(ctx context.Context, client *clientv3.Client, key string, opts ...clientv3.OpOption) iter.Seq[clientv3.WatchResponse] {
	opts = append(slices.Clip(opts), clientv3.WithCreatedNotify())
	return func(yield func(clientv3.WatchResponse) bool) {
		for try := 1; ctx.Err() == nil; try++ {
			pools.Get(client).prepare(ctx, client, key)
			switch follow(ctx, client, key, opts, try < maxTries, yield) {
			case stopped:
				return
			case broken:
				_ = await.Sleep(ctx, endPause)
				return
			case unfit:
			}
		}
	}
}

// ending is why a watch ended.
type ending int

const (
	stopped ending = iota // by the caller
	broken
	unfit // before it yielded anything, because another member would do better
)

func follow(ctx context.Context, client *clientv3.Client, key string, opts []clientv3.OpOption, choosy bool,
	yield func(clientv3.WatchResponse) bool,
) ending {
	s := join(ctx, client, key)
	defer s.leave()
	watching, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()

	responses, stop := s.watch(watching, key, opts...)
	defer stop()
	for first := true; ; first = false {
		var resp clientv3.WatchResponse
		open := false
		select {
		case resp, open = <-responses:
		case <-watching.Done():
		}
		if !open {
			return broken
		}
		if err := resp.Err(); err != nil {
			if resp.CompactRevision == 0 {
				s.retire() // a stream whose auth token has expired refuses every new watch
			}
			if first && choosy && retry.FromLearner(err) {
				return unfit
			}
			return broken
		}
		if first && s.startsBehind(resp.Header.GetRevision(), choosy) {
			s.retire()
			return unfit
		}
		s.hear(resp.Header.GetRevision())
		if !yield(resp) {
			return stopped
		}
	}
}
