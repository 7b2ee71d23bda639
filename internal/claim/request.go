package claim

import (
	"context"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/retry"
)

func createdAt(key string, rev int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.CreateRevision(key), "=", rev)
}

// get returns a key, or nil if it is absent, and the revision at which that was so.
func get(ctx context.Context, client *clientv3.Client, key string) (*mvccpb.KeyValue, int64, error) {
	resp, err := retry.Do(ctx, func(ctx context.Context) (*clientv3.GetResponse, error) {
		return client.Get(ctx, key)
	})
	if err != nil {
		return nil, 0, err
	}
	if len(resp.Kvs) == 0 {
		return nil, resp.Header.Revision, nil
	}
	return resp.Kvs[0], resp.Header.Revision, nil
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
