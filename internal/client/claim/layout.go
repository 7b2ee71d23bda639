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

// A name has one queue, whose order is that of create revisions. This package writes two kinds of key there:
//
//	name/<lease>                       as in etcd's concurrency package
//	name/~handoff/node/r<lease>-<n>    a reader's
const (
	reserved = "/~handoff"
	nodes    = reserved + "/node/"
	readers  = nodes + "r"
)

// These values mark a key as this package's. Any other value is the caller's own.
const (
	// waitingMark says that the key's predecessor may overwrite it with a hand-off.
	waitingMark = "~queue"
	// handoffMark begins a hand-off.
	handoffMark = "~baton "
	// casMark says that the key named after the lock itself was created along with this one.
	casMark = "~cas"
)

func marked(value string) bool { return value == casMark || firstValue(value) == waitingMark }

func checkValue(value string) error {
	if marked(value) {
		return fmt.Errorf("the value %q is reserved for the locks' own use: choose another", value)
	}
	return nil
}

// firstValue returns the value that a key was created with.
func firstValue(value string) string {
	if strings.HasPrefix(value, handoffMark) {
		return waitingMark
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

func keyOf(name string, lease clientv3.LeaseID) string {
	return name + "/" + strconv.FormatInt(int64(lease), 16)
}

var usualLease = regexp.MustCompile(`^[0-9a-f]{12,16}$`)

// IsContender reports whether a key under the name's prefix is a place in its queue. Libraries spell
// their keys as they like, so every key with a lease is one, unless it is plainly the lock of a nested name.
func IsContender(name string, kv *mvccpb.KeyValue) bool {
	key := string(kv.Key)
	rest := key[len(name):]
	switch slash := strings.LastIndexByte(rest, '/'); {
	case strings.HasPrefix(rest, nodes), kv.Lease != 0 && key == keyOf(name, clientv3.LeaseID(kv.Lease)):
		return true
	case kv.Lease == 0: // data, unless somebody has overwritten a holder's key
		return kv.Version > 1 && usualLease.MatchString(rest[1:])
	case string(kv.Value) == casMark, strings.Contains(rest, nodes):
		return false
	case slash > 0:
		return rest[slash+1:] != strconv.FormatInt(kv.Lease, 16) && rest[slash+1:] != strconv.FormatInt(kv.Lease, 10)
	}
	return true
}

// IsReader reports whether a contender shares the lock with other readers.
func IsReader(name string, kv *mvccpb.KeyValue) bool {
	return strings.HasPrefix(string(kv.Key[len(name):]), readers)
}

// nameOf returns the name of the queue that a key of this package on that lease would belong to.
func nameOf(key string, lease clientv3.LeaseID) (name string, ok bool) {
	if name, ok = strings.CutSuffix(key, keyOf("", lease)); !ok {
		name, _, ok = strings.Cut(key, readers)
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
