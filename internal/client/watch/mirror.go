package watch

import (
	"context"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/retry"
)

// staleAfter is how long a fresh list may take before the copy counts as stale. A quicker one, as
// after a compaction, is not worth a warning.
const staleAfter = 500 * time.Millisecond

// A Copy is kept equal to the keys under a prefix. Its methods are called one at a time, and must not block.
type Copy interface {
	// Replace sets all the keys, and ends staleness.
	Replace(all []*mvccpb.KeyValue)
	// Update takes the changes of one revision. A deleted key comes with neither a value nor a lease.
	Update(changes []*mvccpb.KeyValue)
	// MarkStale says that changes may be going unseen, until the next Replace.
	MarkStale()
}

// Mirror lists a prefix and watches it from that revision, and starts over whenever the watch ends.
// It returns when ctx ends or etcd refuses the read.
func Mirror(ctx context.Context, client *clientv3.Client, prefix string, into Copy) error {
	for listed := false; ctx.Err() == nil; listed = true {
		list, err := list(ctx, client, prefix, func() {
			if listed {
				into.MarkStale()
			}
		})
		if err != nil {
			return err
		}
		into.Replace(list.Kvs)
		for resp := range Responses(ctx, client, prefix, clientv3.WithPrefix(), clientv3.WithRev(list.Header.Revision)) {
			var changes []*mvccpb.KeyValue
			for i, event := range resp.Events {
				changes = append(changes, event.Kv)
				if i+1 == len(resp.Events) || resp.Events[i+1].Kv.ModRevision != event.Kv.ModRevision {
					into.Update(changes)
					changes = nil
				}
			}
		}
	}
	return context.Cause(ctx)
}

// list reads a prefix. If that takes long it calls slow, which has returned when list does.
func list(ctx context.Context, client *clientv3.Client, prefix string, slow func()) (*clientv3.GetResponse, error) {
	called := make(chan struct{})
	timer := time.AfterFunc(staleAfter, func() {
		defer close(called)
		slow()
	})
	defer func() {
		if !timer.Stop() {
			<-called
		}
	}()
	return retry.Send(ctx, client, func(ctx context.Context) (*clientv3.GetResponse, error) {
		return client.Get(ctx, prefix, clientv3.WithPrefix())
	})
}
