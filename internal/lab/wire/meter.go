package wire

import (
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3election/v3electionpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3lock/v3lockpb"
)

// RequestKind is a class of message from a client to etcd.
type RequestKind int

// The kinds. Txn includes the writes of etcd's lock and election services. Lease is
// grants, revocations and renewals together.
const (
	Txn RequestKind = iota
	Get
	PutKey
	Delete
	Watch
	WatchCancel
	Lease
	Login
	requestKinds
)

func (k RequestKind) String() string {
	return [requestKinds]string{"txn", "get", "put", "delete", "watch", "watch_cancel", "lease", "login"}[k]
}

// Requests counts messages by kind.
type Requests [requestKinds]int64

// Total is the key-value calls plus the watches created: the work that a lock asks of etcd.
func (r Requests) Total() int64 { return r[Txn] + r[Get] + r[PutKey] + r[Delete] + r[Watch] }

// Meter counts what clients put on the wire. A request that is sent twice counts twice.
// The zero Meter is ready.
type Meter struct {
	counts [requestKinds]atomic.Int64
}

// Take returns the counts since the last Take.
func (m *Meter) Take() Requests {
	var taken Requests
	for kind := range taken {
		taken[kind] = m.counts[kind].Swap(0)
	}
	return taken
}

// Hook counts a message, if it is a request.
func (m *Meter) Hook(message Message) error {
	switch message := message.Body.(type) {
	case *pb.TxnRequest, *v3lockpb.LockRequest, *v3lockpb.UnlockRequest,
		*v3electionpb.CampaignRequest, *v3electionpb.ProclaimRequest, *v3electionpb.ResignRequest:
		m.counts[Txn].Add(1)
	case *pb.RangeRequest:
		if string(message.GetKey()) == "\x00" && len(message.GetRangeEnd()) == 0 {
			m.counts[Lease].Add(1) // Our keeper confirms its renewals this way.
		} else {
			m.counts[Get].Add(1)
		}
	case *pb.PutRequest:
		m.counts[PutKey].Add(1)
	case *pb.DeleteRangeRequest:
		m.counts[Delete].Add(1)
	case *pb.WatchRequest:
		if message.GetCreateRequest() != nil {
			m.counts[Watch].Add(1)
		} else if message.GetCancelRequest() != nil {
			m.counts[WatchCancel].Add(1)
		}
	case *pb.LeaseGrantRequest, *pb.LeaseRevokeRequest, *pb.LeaseKeepAliveRequest:
		m.counts[Lease].Add(1)
	case *pb.AuthenticateRequest:
		m.counts[Login].Add(1)
	}
	return nil
}
