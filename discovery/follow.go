package discovery

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/retry"
	"github.com/etcdlab/etcdlab/internal/watch"
)

// Follow yields a service's instances, even if there are none, and again whenever they change.
// They come sorted by address, each address once. The slice is the caller's, but the metadata is
// shared and must not be changed.
//
// A slow reader skips to the latest set. Follow rides out outages and compaction, and ends with an
// error when ctx ends, the client is closed or etcd refuses the read.
func Follow(ctx context.Context, client *clientv3.Client, service string) iter.Seq2[[]Instance, error] {
	return func(yield func([]Instance, error) bool) {
		ctx, cancel := both(ctx, client.Ctx())
		// The watch has a goroutine of its own, since etcd's client hoards what is not read.
		known := newRoster(service + "/")
		var err error
		var mirroring sync.WaitGroup
		mirroring.Go(func() {
			defer close(known.changed)
			err = mirror(ctx, client, service, known)
		})
		defer mirroring.Wait()
		defer cancel()

		var last []Instance
		for range known.changed {
			if now := known.instances(); last == nil || !slices.EqualFunc(now, last, Instance.equal) {
				if last = now; !yield(slices.Clone(now), nil) {
					return
				}
			}
		}
		yield(nil, fmt.Errorf("follow %q: %w", service, err))
	}
}

// mirror lists the service and watches it from that revision, and starts over when the watch ends.
func mirror(ctx context.Context, client *clientv3.Client, service string, into *roster) error {
	if service == "" {
		return errNoService
	}
	for ctx.Err() == nil {
		list, err := retry.Do(ctx, func(ctx context.Context) (*clientv3.GetResponse, error) {
			return client.Get(ctx, into.prefix, clientv3.WithPrefix())
		})
		if err != nil {
			return err
		}
		into.replace(list.Kvs)
		for resp := range watch.Responses(ctx, client, into.prefix, clientv3.WithPrefix(), clientv3.WithRev(list.Header.Revision)) {
			var changes []*mvccpb.KeyValue
			for _, event := range resp.Events {
				changes = append(changes, event.Kv)
			}
			if len(changes) > 0 {
				into.update(changes)
			}
		}
	}
	return context.Cause(ctx)
}
