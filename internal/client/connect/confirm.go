package connect

import (
	"context"
	"errors"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// anyKey is read only for the reply's header.
const anyKey = "\x00"

// A Reading is the state of the cluster, as a majority of its members confirmed it.
type Reading struct {
	Term     uint64
	Revision int64
	Received time.Time
}

// Confirm makes one linearizable request. It is the libraries' only routine question to etcd: the
// keeper holds its renewals against the term, and the watches hold their progress against the revision.
func (r *Route) Confirm(ctx context.Context) (Reading, error) {
	l := r.link
	before, _ := l.LastReading()
	header, err := r.linearize(ctx)
	if err != nil {
		return Reading{}, err
	}
	reading := Reading{header.GetRaftTerm(), header.GetRevision(), time.Now()}
	if reading.Revision < before.Revision {
		l.disruptions.Add(1)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.refreshed)
	l.last, l.refreshed = reading, make(chan struct{})
	return reading, nil
}

// LastReading returns the result of anybody's latest Confirm, and a channel that is closed at the next.
func (l *Link) LastReading() (Reading, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last, l.refreshed
}

// MayRead tells the link of a key that the user is allowed to read.
func (l *Link) MayRead(key string) { l.readable.Store(&key) }

// linearize needs no service but KV, and no permission. If it knows of no key that the user may
// read, it commits a transaction that changes nothing, which costs an entry in the Raft log.
func (r *Route) linearize(ctx context.Context) (*pb.ResponseHeader, error) {
	l, kv := r.link, r.KV
	if r.conn != nil {
		kv = clientv3.NewKVFromKVClient(pb.NewKVClient(r.SingleTry()), nil)
	}
	for {
		op, limited, readable := clientv3.OpGet(anyKey, clientv3.WithCountOnly()), l.limited.Load(), l.readable.Load()
		if limited && readable == nil {
			resp, err := kv.Txn(ctx).Then(clientv3.OpTxn(nil, nil, nil)).Commit()
			return (*pb.TxnResponse)(resp).GetHeader(), err
		}
		if limited {
			prefix, _ := l.Namespace()
			op.WithKeyBytes([]byte(prefix + *readable))
		}
		resp, err := kv.Do(ctx, op)
		if !errors.Is(err, rpctypes.ErrPermissionDenied) {
			return (*pb.RangeResponse)(resp.Get()).GetHeader(), err
		}
		if l.limited.Store(true); limited {
			l.readable.CompareAndSwap(readable, nil)
		}
	}
}
