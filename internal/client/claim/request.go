package claim

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/metadata"

	"github.com/etcdlab/etcdlab/internal/client/retry"
)

// commit sends a transaction once.
func commit(ctx context.Context, client *clientv3.Client, txn clientv3.Op) (*clientv3.TxnResponse, error) {
	resp, err := client.Do(ctx, txn)
	return resp.Txn(), err
}

// send sends a transaction until etcd answers it.
func send(ctx context.Context, client *clientv3.Client, txn clientv3.Op) (*clientv3.TxnResponse, error) {
	return retry.Send(ctx, client, func(ctx context.Context) (*clientv3.TxnResponse, error) { return commit(ctx, client, txn) })
}

// An outcome is what became of a write.
type outcome struct {
	resp *clientv3.TxnResponse
	err  error
	// inDoubt says that an attempt may have been applied unnoticed, or may be yet.
	inDoubt bool
}

// sendWrite is send for a write, which it has built anew for each attempt.
func sendWrite(ctx context.Context, client *clientv3.Client, txn func() clientv3.Op) (o outcome) {
	o.resp, o.err = retry.Send(ctx, client, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		resp, err := commit(ctx, client, txn())
		o.inDoubt = o.inDoubt || retry.InDoubt(err)
		return resp, err
	})
	return o
}

// write sends a transaction that creates or deletes the slot's key, and may share
// a request with those of other names. The size is that of the values in it.
func (sl *slot) write(ctx context.Context, txn clientv3.Op, size int) (resp *clientv3.TxnResponse, inDoubt bool, err error) {
	var o outcome
	if !hasOwnMetadata(ctx) && sl.line.batching.TryLock() {
		defer sl.line.batching.Unlock()
		o = sl.batcher.send(ctx, txn, size+keyMentions*len(sl.key))
	} else {
		o = sendWrite(ctx, sl.client, func() clientv3.Op { return txn })
	}
	return o.resp, o.inDoubt, o.err
}

// keyMentions is the most times that a transaction spells out a key, or something about as long.
const keyMentions = 8

// hasOwnMetadata reports whether a caller has something to tell etcd that would not be true of a batch.
func hasOwnMetadata(ctx context.Context) bool {
	md, _ := metadata.FromOutgoingContext(ctx)
	delete(md, rpctypes.MetadataRequireLeaderKey)
	return len(md) > 0
}

// get returns a key, or nil if it is absent, and the revision at which that was so. See readSince for atLeast.
func get(ctx context.Context, client *clientv3.Client, key string, atLeast int64) (*mvccpb.KeyValue, int64, error) {
	resp, err := retry.Send(ctx, client, func(ctx context.Context) (*clientv3.GetResponse, error) {
		return client.Get(ctx, key, consistency(atLeast)...)
	})
	if err == nil && resp.Header.Revision < atLeast {
		return get(ctx, client, key, 0)
	}
	if err != nil {
		return nil, 0, err
	}
	if len(resp.Kvs) == 0 {
		return nil, resp.Header.Revision, nil
	}
	return resp.Kvs[0], resp.Header.Revision, nil
}

// readSince makes reads at a revision from atLeast on. The member's own copy is tried first, which
// keeps a round of Raft out of a hand-off. If atLeast is 0 or the member lags, they are linearizable.
func readSince(ctx context.Context, client *clientv3.Client, atLeast int64,
	reads func(...clientv3.OpOption) []clientv3.Op, provided ...clientv3.Cmp,
) (*clientv3.TxnResponse, error) {
	resp, err := send(ctx, client, clientv3.OpTxn(provided, reads(consistency(atLeast)...), nil))
	if err == nil && resp.Header.Revision < atLeast {
		return readSince(ctx, client, 0, reads, provided...)
	}
	return resp, err
}

func consistency(atLeast int64) []clientv3.OpOption {
	if atLeast == 0 {
		return nil
	}
	return []clientv3.OpOption{clientv3.WithSerializable()}
}

func createdAt(key string, rev int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.CreateRevision(key), "=", rev)
}

// only returns the key that a get found, or nil.
func only(get *pb.ResponseOp) *mvccpb.KeyValue {
	if kvs := get.GetResponseRange().GetKvs(); len(kvs) > 0 {
		return kvs[0]
	}
	return nil
}

func last(resp *clientv3.TxnResponse) *pb.ResponseOp { return resp.Responses[len(resp.Responses)-1] }

// withValues returns a context that ends with ctx, and carries the values of another, such as a trace.
func withValues(ctx, values context.Context) context.Context { return &valued{ctx, values} }

type valued struct {
	context.Context
	values context.Context
}

func (v *valued) Value(key any) any {
	own := v.Context.Value(key)
	if _, cancels := own.(context.Context); !cancels { // package context finds a context's cause as one of its values
		if value := v.values.Value(key); value != nil {
			return value
		}
	}
	return own
}
