package claim

import (
	"context"
	"fmt"
	"strconv"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/retry"
	"github.com/etcdlab/etcdlab/internal/watch"
	"github.com/etcdlab/etcdlab/session"
)

// firstPage is how many keys a look at the queue asks for: one's own, the one before, and a few
// in case those are not contenders.
const firstPage = 4

// Prefix is where a queue's keys are, as in etcd's concurrency package.
func Prefix(name string) string { return name + "/" }

// IsContender reports whether a key is a place in the named queue. It is if it is named after its
// own lease, which data and the keys of nested names are not.
func IsContender(name string, kv *mvccpb.KeyValue) bool {
	return kv.Lease != 0 && string(kv.Key) == queueKey(name, kv.Lease)
}

func queueKey(name string, lease int64) string { return Prefix(name) + strconv.FormatInt(lease, 16) }

// Queue joins the named queue, and waits until no contender is older.
func Queue(ctx context.Context, s *session.Session, name, value string) (*Claim, error) {
	if name == "" {
		return nil, ErrNoName
	}
	return win(ctx, s, queueKey(name, int64(s.Lease())), func(ctx, patient context.Context, c *Claim) error {
		kv, resp, err := c.create(ctx, patient, value, newest(name, firstPage))
		if err != nil {
			return err
		}
		if !c.slot.owns(kv) {
			return fmt.Errorf("key %q exists, but not on this session's lease", c.slot.key)
		}
		if string(kv.Value) != value { // left by an earlier call
			if err := c.Set(ctx, value); err != nil {
				return err
			}
		}
		return waiter{c, name}.wait(ctx, resp.Responses[1].GetResponseRange())
	})
}

// newest reads the latest keys to be created under a queue's prefix, latest first.
func newest(name string, limit int64, opts ...clientv3.OpOption) clientv3.Op {
	return clientv3.OpGet(Prefix(name), append(opts, clientv3.WithPrefix(), clientv3.WithLimit(limit),
		clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortDescend))...)
}

type waiter struct {
	*Claim
	name string
}

// wait returns once one revision has shown both the waiter's key and no contender before it.
// Keys only ever join behind, so that stays true for as long as the key exists.
func (w waiter) wait(ctx context.Context, page *pb.RangeResponse) (err error) {
	limit := int64(firstPage)
	for {
		atLeast := w.seen
		switch ahead := w.predecessor(page); {
		case ahead != nil:
			if atLeast, err = w.awaitDeletion(ctx, ahead); err != nil {
				return err
			}
		case page.More:
			limit *= 32
		default:
			return nil
		}
		if page, err = w.look(ctx, limit, atLeast); err != nil {
			return err
		}
	}
}

func (w waiter) predecessor(page *pb.RangeResponse) *mvccpb.KeyValue {
	for _, kv := range page.Kvs {
		if kv.CreateRevision < w.created && IsContender(w.name, kv) {
			return kv
		}
	}
	return nil
}

// awaitDeletion returns a revision at which ahead was gone, or 0 if the watch broke.
//
// A watch from a past revision waits up to 100 ms for etcd to catch it up. So this one starts
// from the present, and a read covers the time before it.
func (w waiter) awaitDeletion(ctx context.Context, ahead *mvccpb.KeyValue) (int64, error) {
	key := string(ahead.Key)
	for resp := range watch.Responses(ctx, w.slot.client, key, clientv3.WithCreatedNotify(), clientv3.WithFilterPut()) {
		if resp.Created && resp.Header.Revision > w.seen {
			kv, rev, err := get(ctx, w.slot.client, key)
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

// look reads the keys before the waiter's, provided that it still exists.
//
// Any revision from atLeast on will do, so the member's own copy is tried first, which keeps a round
// of Raft out of each hand-off. If atLeast is 0 or the member lags, the read is linearizable.
func (w waiter) look(ctx context.Context, limit, atLeast int64) (*pb.RangeResponse, error) {
	opts := []clientv3.OpOption{clientv3.WithMaxCreateRev(w.created - 1)}
	if atLeast > 0 {
		opts = append(opts, clientv3.WithSerializable())
	}
	read := newest(w.name, limit, opts...)
	resp, err := retry.Do(ctx, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return w.slot.client.Txn(ctx).If(w.Owned()).Then(read).Commit()
	})
	switch {
	case err != nil:
		return nil, err
	case resp.Header.Revision < atLeast:
		return w.look(ctx, limit, 0)
	case !resp.Succeeded:
		return nil, w.errDeleted()
	}
	w.seen = resp.Header.Revision
	return resp.Responses[0].GetResponseRange(), nil
}
