package discovery

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/watch"
)

// A View is what a follower knows of a service.
type View struct {
	Instances []Instance
	// Stale means that the follower has lost touch with etcd, and Instances are the last that it knew.
	Stale bool
}

// Follow yields a service's instances, even if there are none, and again whenever they change.
// They come sorted by address, each address once. The slice is the caller's, but the metadata is
// shared and must not be changed.
//
// A slow reader skips to the latest set. Follow rides out outages and compaction, and ends with an
// error when ctx ends, the client is closed or etcd refuses the read.
func Follow(ctx context.Context, client *clientv3.Client, service string) iter.Seq2[[]Instance, error] {
	return func(yield func([]Instance, error) bool) {
		follow(ctx, client, service, false, func(view View, err error) bool { return yield(view.Instances, err) })
	}
}

// FollowViews is [Follow], but also yields when the set may have become stale, and when it is current again.
func FollowViews(ctx context.Context, client *clientv3.Client, service string) iter.Seq2[View, error] {
	return func(yield func(View, error) bool) { follow(ctx, client, service, true, yield) }
}

func follow(ctx context.Context, client *clientv3.Client, service string, tellStale bool, yield func(View, error) bool) {
	ctx, cancel := await.Either(ctx, client.Ctx())
	// The watch has a goroutine of its own, since etcd's client hoards what is not read.
	known := newRoster(service + "/")
	err := errNoService
	var mirroring sync.WaitGroup
	mirroring.Go(func() {
		defer close(known.changed)
		if service != "" {
			err = watch.Mirror(ctx, client, known.prefix, known)
		}
	})
	defer mirroring.Wait()
	defer cancel()

	var last View
	for range known.changed {
		now := known.view()
		now.Stale = now.Stale && tellStale
		if last.Instances == nil || now.Stale != last.Stale || !slices.EqualFunc(now.Instances, last.Instances, Instance.equal) {
			if last = now; !yield(View{slices.Clone(now.Instances), now.Stale}, nil) {
				return
			}
		}
	}
	yield(View{}, fmt.Errorf("follow %q: %w", service, err))
}
