package claim

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/retry"
)

func createdAt(key string, rev int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.CreateRevision(key), "=", rev)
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

// readSince makes a read at a revision from atLeast on. The member's own copy is tried first, which
// keeps a round of Raft out of a hand-off. If atLeast is 0 or the member lags, the read is linearizable.
func readSince(ctx context.Context, client *clientv3.Client, atLeast int64,
	read func(...clientv3.OpOption) clientv3.Op, provided ...clientv3.Cmp,
) (*clientv3.TxnResponse, error) {
	resp, err := retry.Send(ctx, client, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return client.Txn(ctx).If(provided...).Then(read(consistency(atLeast)...)).Commit()
	})
	if err == nil && resp.Header.Revision < atLeast {
		return readSince(ctx, client, 0, read, provided...)
	}
	return resp, err
}

func consistency(atLeast int64) []clientv3.OpOption {
	if atLeast == 0 {
		return nil
	}
	return []clientv3.OpOption{clientv3.WithSerializable()}
}

// when is a transaction within a transaction.
func when(condition clientv3.Cmp, then clientv3.Op, otherwise ...clientv3.Op) clientv3.Op {
	return clientv3.OpTxn([]clientv3.Cmp{condition}, []clientv3.Op{then}, otherwise)
}

// withValues returns a context that ends with ctx, and carries the values of another, such as a trace.
func withValues(ctx, values context.Context) context.Context {
	return valued{ctx, context.WithoutCancel(values)}
}

type valued struct {
	context.Context
	values context.Context
}

func (v valued) Value(key any) any {
	if value := v.values.Value(key); value != nil {
		return value
	}
	return v.Context.Value(key)
}

func last(resp *clientv3.TxnResponse) *pb.ResponseOp { return resp.Responses[len(resp.Responses)-1] }
