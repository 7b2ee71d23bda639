package claim

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// A name has one queue, whose order is that of create revisions. Its keys are spelled in three ways:
//
//	name/<lease>                       as in etcd's concurrency package
//	name/~handoff/node/w<lease>        a read-write lock's writer
//	name/~handoff/node/r<lease>-<n>    one of its readers
const (
	reserved = "/~handoff"
	nodes    = reserved + "/node/"
	writers  = nodes + "w"
	readers  = nodes + "r"
)

// These values mark a key as this package's. Any other value is the caller's own.
const (
	// takesBatons says that the key's predecessor may overwrite it with a baton.
	takesBatons = "~queue"
	// batonMark begins a baton.
	batonMark = "~baton "
	// casMark says that the key named after the lock itself was created along with this one.
	casMark = "~cas"
)

func marked(value string) bool { return value == casMark || withoutBaton(value) == takesBatons }

func checkValue(value string) error {
	if marked(value) {
		return fmt.Errorf("the value %q is reserved for the locks' own use: choose another", value)
	}
	return nil
}

// withoutBaton returns the value that a key was created with.
func withoutBaton(value string) string {
	if strings.HasPrefix(value, batonMark) {
		return takesBatons
	}
	return value
}

// Value returns what a contender says about itself.
func Value(kv *mvccpb.KeyValue) string {
	if value := string(kv.Value); !marked(value) {
		return value
	}
	return ""
}

// Prefix is where a queue's keys are, as in etcd's concurrency package.
func Prefix(name string) string { return name + "/" }

func hex(lease clientv3.LeaseID) string { return strconv.FormatInt(int64(lease), 16) }

var (
	anyLease   = regexp.MustCompile(`^-?[0-9a-f]{1,16}$`)
	usualLease = regexp.MustCompile(`^[0-9a-f]{12,16}$`)
)

// IsContender reports whether a key is a place in the named queue. It is if it is named after its
// own lease, which data and the keys of nested names are not. A key that has been written again may
// have changed its lease while its holder holds on, so then any name like a lease's counts.
func IsContender(name string, kv *mvccpb.KeyValue) bool {
	last := kv.Key[len(Prefix(name)):]
	return isNode(name, kv) || kv.Lease != 0 && string(last) == hex(clientv3.LeaseID(kv.Lease)) || kv.Version > 1 && usualLease.Match(last)
}

// mayContend is IsContender for a key that was read without its lease. It errs towards yes.
func mayContend(name string, kv *mvccpb.KeyValue) bool {
	return isNode(name, kv) || anyLease.Match(kv.Key[len(Prefix(name)):])
}

func isNode(name string, kv *mvccpb.KeyValue) bool {
	return strings.HasPrefix(string(kv.Key[len(name):]), nodes)
}

// IsReader reports whether a contender shares the lock with other readers.
func IsReader(name string, kv *mvccpb.KeyValue) bool {
	return strings.HasPrefix(string(kv.Key[len(name):]), readers)
}

// nameOf returns the name of the queue that a key on that lease would belong to.
func nameOf(key string, lease clientv3.LeaseID) (name string, ok bool) {
	if name, ok = strings.CutSuffix(key, "/"+hex(lease)); !ok {
		name, _, ok = strings.Cut(key, reserved+"/")
	}
	return name, ok
}

// List returns the keys of a name's contenders, oldest first.
func List(ctx context.Context, kv clientv3.KV, name string) ([]*mvccpb.KeyValue, error) {
	if name == "" {
		return nil, ErrNoName
	}
	resp, err := kv.Get(ctx, Prefix(name), clientv3.WithPrefix(), clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend))
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(resp.Kvs, func(kv *mvccpb.KeyValue) bool { return !IsContender(name, kv) }), nil
}
