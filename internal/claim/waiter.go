package claim

import (
	"context"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/watch"
)

// firstPage is how many keys a look at the queue asks for: one's own, the one before, and a few
// in case those are not contenders.
const firstPage = 4

// unread stands for a page when nothing is known of the queue yet.
var unread = &pb.RangeResponse{More: true}

// A line is the keys that a waiter must let go first, if they are older than its own.
type line struct {
	prefix string
	// blocks picks the contenders. If it is nil, every key is one, and values and leases are not read.
	blocks func(*mvccpb.KeyValue) bool
	// grace is how long to wait between a predecessor's going and the next look.
	grace time.Duration
}

// newest reads the latest keys to be created, latest first.
func (l line) newest(limit int64, opts ...clientv3.OpOption) clientv3.Op {
	if l.blocks == nil {
		opts = append(opts, clientv3.WithKeysOnly())
	}
	return clientv3.OpGet(l.prefix, append(opts, clientv3.WithPrefix(), clientv3.WithLimit(limit),
		clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortDescend))...)
}

// A waiter watches the key before its own until there is none.
type waiter struct {
	line
	slot    *slot
	manner  Manner
	created int64
	seen    int64 // a revision at which its key existed
	listed  int64 // one at which its predecessor's did, or 0 if that is hearsay
}

func (c *Claim) waiter(ahead line, manner Manner) *waiter {
	return &waiter{ahead, c.slot, manner, c.created, c.seen, c.seen}
}

// wait returns once one revision has shown both the waiter's key and no contender before it.
// Keys only ever join behind, so that stays true for as long as the key exists.
func (w *waiter) wait(ctx context.Context, page *pb.RangeResponse) (err error) {
	limit := int64(firstPage)
	for {
		atLeast := w.seen
		switch ahead := w.predecessor(page); {
		case ahead != nil && w.manner == Try:
			return ErrBusy
		case ahead != nil:
			if atLeast, err = w.awaitDeletion(ctx, ahead); err != nil {
				return err
			}
			if err := await.Sleep(ctx, w.grace); err != nil {
				return err
			}
		case !page.More:
			return nil
		case page != unread:
			limit *= 32
		}
		if page, err = w.look(ctx, limit, atLeast); err != nil {
			return err
		}
	}
}

func (w *waiter) predecessor(page *pb.RangeResponse) *mvccpb.KeyValue {
	for _, kv := range page.Kvs {
		if kv.CreateRevision < w.created && (w.blocks == nil || w.blocks(kv)) {
			return kv
		}
	}
	return nil
}

// awaitDeletion returns a revision at which ahead was gone, or 0 if the watch broke.
//
// A watch from a past revision waits up to 100 ms for etcd to catch it up. So this one starts
// from the present, and a read covers the time before it.
func (w *waiter) awaitDeletion(ctx context.Context, ahead *mvccpb.KeyValue) (int64, error) {
	key := string(ahead.Key)
	for resp := range watch.Responses(ctx, w.slot.client, key, clientv3.WithCreatedNotify(), clientv3.WithFilterPut()) {
		if resp.Created && resp.Header.Revision > w.listed {
			kv, rev, err := get(ctx, w.slot.client, key, max(resp.Header.Revision, w.seen))
			if err != nil || kv.GetCreateRevision() != ahead.CreateRevision {
				return rev, err
			}
		}
		for _, event := range resp.Events {
			if event.Kv.ModRevision > w.seen { // a member that lags may report an earlier key of that name
				return event.Kv.ModRevision, nil
			}
		}
	}
	return 0, context.Cause(ctx)
}

// look reads the keys before the waiter's, provided that it still exists. Any revision from atLeast on will do.
func (w *waiter) look(ctx context.Context, limit, atLeast int64) (*pb.RangeResponse, error) {
	resp, err := readSince(ctx, w.slot.client, atLeast, func(opts ...clientv3.OpOption) clientv3.Op {
		return w.newest(limit, append(opts, clientv3.WithMaxCreateRev(w.created-1))...)
	}, createdAt(w.slot.key, w.created))
	if err != nil {
		return nil, err
	}
	if !resp.Succeeded {
		return nil, w.slot.errDeleted()
	}
	w.seen, w.listed = resp.Header.Revision, resp.Header.Revision
	return resp.Responses[0].GetResponseRange(), nil
}
