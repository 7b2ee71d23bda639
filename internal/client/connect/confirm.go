package connect

import (
	"context"
	"errors"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// anyKey is read only for the reply's header.
	anyKey = "\x00"
	// listAgain is how many empty transactions it takes before listing the members gets another try.
	listAgain = 20
)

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
func (l *Link) MayRead(key string) { l.readable.CompareAndSwap(nil, &key) }

// linearize needs no service but KV, and no permission. If it knows of no key that the user may
// read and cannot list the members, it commits a transaction that changes nothing, which costs an entry in the Raft log.
func (r *Route) linearize(ctx context.Context) (*pb.ResponseHeader, error) {
	l, kv := r.link, r.KV
	if r.conn != nil {
		kv = clientv3.NewKVFromKVClient(pb.NewKVClient(r.SingleTry()), nil)
	}
	for {
		op, limited, readable := clientv3.OpGet(anyKey, clientv3.WithCountOnly()), l.limited.Load(), l.readable.Load()
		if limited && readable == nil {
			if r.conn != nil && l.emptyTxns.Load()%listAgain == 0 {
				if header := r.listMembers(ctx); header != nil {
					return header, nil
				}
			}
			resp, err := kv.Txn(ctx).Then(clientv3.OpTxn(nil, nil, nil)).Commit()
			if err == nil {
				l.emptyTxns.Add(1)
			}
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

// listMembers returns nil unless the list was linearizable. etcd 3.4 and the gRPC proxy answer from memory, whatever is asked.
func (r *Route) listMembers(ctx context.Context) *pb.ResponseHeader {
	ctx, cancel := context.WithTimeout(ctx, time.Second) // a gateway may swallow it
	defer cancel()
	list, _ := pb.NewClusterClient(r.SingleTry()).MemberList(ctx, &pb.MemberListRequest{Linearizable: true})
	for header := list.GetHeader(); header != nil; {
		if _, known := r.link.modern.Load(header.MemberId); known {
			return header
		}
		status, err := pb.NewMaintenanceClient(r.SingleTry()).Status(ctx, &pb.StatusRequest{})
		if errors.Is(rpctypes.Error(err), rpctypes.ErrPermissionDenied) { // only early releases of 3.6 refuse
			r.link.modern.Store(header.MemberId, true)
		} else if err != nil || strings.HasPrefix(status.Version, "3.4.") {
			break
		}
		r.link.modern.Store(status.GetHeader().GetMemberId(), true)
	}
	return nil
}
