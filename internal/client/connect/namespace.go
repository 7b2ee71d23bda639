package connect

import (
	"reflect"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/namespace"
	"google.golang.org/grpc"
)

// Namespace returns the prefix that etcd's namespace package puts before the client's keys, and
// whether nothing else stands between its KV and its connection. Only then can another
// connection do what the client does. Any other wrapper must see every request, so it gets them all.
func (l *Link) Namespace() (prefix string, plain bool) {
	c := l.client
	if c.ActiveConnection() == nil {
		return "", false
	}
	return unwrap(c.KV, namespace.NewKV(nil, ""), clientv3.NewKV(c))
}

// NewWatcher returns a watcher on the route, and a function that ends all its watches.
// It is a new one if possible, because closing a client races with a Watch on the client's namespace.
func (r *Route) NewWatcher() (_ clientv3.Watcher, stop func()) {
	c, prefix := r.link.client, r.prefix
	if r.endpoint == "" {
		var plain bool
		if prefix, plain = unwrap(c.Watcher, namespace.NewWatcher(nil, ""), clientv3.NewWatcher(c)); !plain || r.conn == nil {
			return c.Watcher, func() {}
		}
	}
	own := clientv3.NewWatchFromWatchClient(pb.NewWatchClient(r.conn), c)
	if stop = func() { _ = own.Close() }; prefix == "" {
		return own, stop
	}
	return namespace.NewWatcher(own, prefix), stop
}

// unwrap follows a chain of wrappers, each of which has the next as its first field. It collects the
// prefixes of those of the namespace's type, and reports whether the rest is the same chain as bare.
// It only reads, and only fields that never change. A layout that it does not know counts as foreign.
func unwrap(wrapped, namespaced, bare any) (prefix string, same bool) {
	got, want := reflect.ValueOf(wrapped), reflect.ValueOf(bare)
	for got.IsValid() && got.Type() == reflect.TypeOf(namespaced) {
		field, inner := got.Elem().FieldByName("pfx"), got.Elem().Field(0)
		if field.Kind() != reflect.String || inner.Kind() != reflect.Interface {
			return "", false
		}
		prefix, got = field.String()+prefix, inner.Elem()
	}
	for got.IsValid() && want.IsValid() && got.Type() == want.Type() {
		switch kind := got.Kind(); {
		case got.Type() == reflect.TypeFor[*grpc.ClientConn]():
			return prefix, got.Pointer() == want.Pointer()
		case kind == reflect.Pointer || kind == reflect.Interface:
			got, want = got.Elem(), want.Elem()
		case kind == reflect.Struct && got.NumField() > 0:
			got, want = got.Field(0), want.Field(0)
		default:
			return prefix, false
		}
	}
	return prefix, false
}
