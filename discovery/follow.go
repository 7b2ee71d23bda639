package discovery

import (
	"context"
	"fmt"
	"iter"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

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
	known, last, err := &roster{prefix: service + "/"}, View{}, errNoService
	if service != "" {
		err = watch.Mirror(ctx, client, known.prefix, known, func() bool {
			now := known.view()
			now.Stale = now.Stale && tellStale
			if last.Instances != nil && now.Stale == last.Stale && slices.EqualFunc(now.Instances, last.Instances, Instance.equal) {
				return true
			}
			last = now
			return yield(View{slices.Clone(now.Instances), now.Stale}, nil)
		})
	}
	if err != nil {
		yield(View{}, fmt.Errorf("follow %q: %w", service, err))
	}
}
