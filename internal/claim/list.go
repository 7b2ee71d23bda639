package claim

import (
	"context"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// List returns the keys of a name's contenders, oldest first.
func List(ctx context.Context, kv clientv3.KV, name string) ([]*mvccpb.KeyValue, error) {
	if name == "" {
		return nil, ErrNoName
	}
	resp, err := kv.Get(ctx, Prefix(name), clientv3.WithPrefix(), clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend))
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(resp.Kvs, func(kv *mvccpb.KeyValue) bool {
		return !IsContender(name, kv) && !strings.HasPrefix(string(kv.Key), layoutOf(name).nodes())
	}), nil
}

// IsReader reports whether a contender shares the lock with other readers.
func IsReader(name string, kv *mvccpb.KeyValue) bool {
	return strings.HasPrefix(string(kv.Key), layoutOf(name).nodes()+"r")
}

// Value returns what a contender says about itself.
func Value(kv *mvccpb.KeyValue) string { return string(kv.Value) }
