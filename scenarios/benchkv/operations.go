package benchkv

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/history"
)

// Operations are the requests that can be measured.
var Operations = []*Operation{
	{name: "put", send: sendPut, overwrites: true},
	{name: "get", send: sendGet},
	{name: "get-serializable", send: sendSerializableGet},
	{name: "delete", send: sendDelete, consumes: true},
	{name: "txn", send: sendSwap, overwrites: true},
}

// Operation is one kind of request to a key that exists.
type Operation struct {
	name string
	send func(context.Context, clientv3.KV, *ownKey) error
	// consumes says that a key has to be put back before its next turn.
	consumes bool
	// overwrites says that the keys may start empty, which leaves more of a small quota for the timed writes.
	overwrites bool
}

// String is the operation's name, as a flag takes it.
func (op *Operation) String() string { return op.name }

// ownKey is a key that only one thread uses, so every reply about it can be foretold.
type ownKey struct {
	*history.Key
	name, value string
	leased      clientv3.OpOption
}

func (k *ownKey) put() clientv3.Op { return clientv3.OpPut(k.name, k.value, k.leased) }

func (k *ownKey) isIn(resp *clientv3.GetResponse) bool {
	return len(resp.Kvs) == 1 && resp.Kvs[0].ModRevision == k.Modified && string(resp.Kvs[0].Value) == k.value
}

func sendPut(ctx context.Context, kv clientv3.KV, k *ownKey) error {
	resp, err := kv.Put(ctx, k.name, k.value, k.leased)
	if err == nil {
		k.Written(resp.Header.Revision)
	}
	return err
}

func sendGet(ctx context.Context, kv clientv3.KV, k *ownKey) error {
	resp, err := kv.Get(ctx, k.name)
	if err == nil {
		k.Expect(k.isIn(resp))
	}
	return err
}

func sendSerializableGet(ctx context.Context, kv clientv3.KV, k *ownKey) error {
	resp, err := kv.Get(ctx, k.name, clientv3.WithSerializable())
	if err == nil {
		k.Expect(k.isIn(resp) || resp.Header.Revision < k.Modified) // the member may lag
	}
	return err
}

func sendDelete(ctx context.Context, kv clientv3.KV, k *ownKey) error {
	resp, err := kv.Delete(ctx, k.name)
	if err == nil {
		k.Expect(resp.Deleted == 1)
		k.KeyState = history.KeyState{}
	}
	return err
}

func sendSwap(ctx context.Context, kv clientv3.KV, k *ownKey) error {
	resp, err := kv.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(k.name), "=", k.Modified)).Then(k.put()).Commit()
	if err == nil {
		k.Expect(resp.Succeeded)
		k.Written(resp.Header.Revision)
	}
	return err
}
