package lab

import (
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/namespace"
)

// Confine puts all of a client's keys under the sandbox's prefix.
func (s *Sandbox) Confine(client *clientv3.Client) {
	client.KV = namespace.NewKV(client.KV, s.Prefix)
	client.Watcher = prefixedWatcher{namespace.NewWatcher(client.Watcher, s.Prefix), client.Watcher}
}

// prefixedWatcher skips the namespace's own Close, which races with any watch that starts meanwhile.
type prefixedWatcher struct {
	clientv3.Watcher
	plain clientv3.Watcher
}

func (w prefixedWatcher) Close() error { return w.plain.Close() }
