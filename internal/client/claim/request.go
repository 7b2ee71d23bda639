package claim

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/retry"
)

// A txn is a conditional write.
type txn struct {
	conditions      []clientv3.Cmp
	then, otherwise []clientv3.Op
}

func (t txn) op() clientv3.Op { return clientv3.OpTxn(t.conditions, t.then, t.otherwise) }

// An outcome is what became of a write.
type outcome struct {
	*clientv3.TxnResponse
	// inDoubt says that an attempt may have been applied unnoticed, or may be yet.
	inDoubt bool
	err     error
}

// commit sends a write until etcd answers it.
func commit(ctx context.Context, client *clientv3.Client, t txn) outcome {
	resp, inDoubt, err := retry.Write(ctx, client, t.op())
	return outcome{resp, inDoubt, err}
}

// read reads keys at a revision from atLeast on. It tries the member's own copy first, which keeps a
// round of Raft out of a hand-off. If atLeast is 0 or the member lags, the read is linearizable.
//
// No read is ever made in a read-only transaction: cancelling one crashes etcd 3.5.0 to 3.5.4.
func read(ctx context.Context, client *clientv3.Client, atLeast int64, key string, opts ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	if atLeast > 0 {
		resp, err := retry.Get(ctx, client, key, append(opts, clientv3.WithSerializable())...)
		if err != nil || resp.Header.Revision >= atLeast {
			return resp, err
		}
	}
	return retry.Get(ctx, client, key, opts...)
}

// readKey is read for one key. It returns nil if the key is absent, and the revision at which that was so.
func readKey(ctx context.Context, client *clientv3.Client, atLeast int64, key string) (*mvccpb.KeyValue, int64, error) {
	resp, err := read(ctx, client, atLeast, key)
	if err != nil {
		return nil, 0, err
	}
	return append(resp.Kvs, nil)[0], resp.Header.Revision, nil
}

func createdAt(key string, rev int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.CreateRevision(key), "=", rev)
}

// found returns the key that a get in a transaction found, or nil.
func found(get *pb.ResponseOp) *mvccpb.KeyValue {
	return append(get.GetResponseRange().GetKvs(), nil)[0]
}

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
