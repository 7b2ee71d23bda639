// Package wire shows what a client and etcd say to each other, as the same messages whether they
// come from the interceptors of a Go client or from the bytes of any other.
package wire

import (
	"iter"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3election/v3electionpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3lock/v3lockpb"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// Message is one request or reply. A hook must not change it, since the client may be using it.
type Message struct {
	// Body is a request or a reply of etcd's API, or the status with which a unary call failed.
	Body proto.Message
	// Request is the request that a reply answers, for unary calls and renewals. Otherwise it is nil.
	Request proto.Message
	// Sent is when Request was sent or, without one, when this message was seen.
	Sent clock.Instant
	// Gateway says that the message went through etcd's HTTP gateway, not gRPC.
	Gateway bool
}

// Hook sees a request before etcd does and a reply before the client does. It may block, which holds
// the message up. An error loses the message, as a broken connection would. If that error is a gRPC
// status and the message is a reply, the client gets the status in its place.
//
// A hook is called from many goroutines at once, and must not block past the end of its trial.
type Hook func(Message) error

// Join returns a hook that calls the given ones in order, until one of them returns an error.
func Join(hooks ...Hook) Hook {
	return func(m Message) error {
		for _, hook := range hooks {
			if err := hook(m); err != nil {
				return err
			}
		}
		return nil
	}
}

// IsWrite reports whether m is a request that may change keys. Revoking a lease is not counted.
func (m Message) IsWrite() bool {
	switch request := m.Body.(type) {
	case *pb.PutRequest, *pb.DeleteRangeRequest, *v3lockpb.LockRequest, *v3lockpb.UnlockRequest,
		*v3electionpb.CampaignRequest, *v3electionpb.ProclaimRequest, *v3electionpb.ResignRequest:
		return true
	case *pb.TxnRequest:
		return requestKind(request) != "txn-get"
	}
	return false
}

// Put is a write of one key that etcd has applied.
type Put struct {
	Key   string
	Lease clientv3.LeaseID
	// Revision is that of the write. etcd's Lock call does not tell it, and gives a later one if it waited.
	Revision int64
}

// Puts returns the puts that a reply shows were applied.
func (m Message) Puts() iter.Seq[Put] {
	return func(yield func(Put) bool) {
		switch reply := m.Body.(type) {
		case *pb.PutResponse:
			request, _ := m.Request.(*pb.PutRequest)
			yield(put(request.GetKey(), request.GetLease(), reply.GetHeader().GetRevision()))
		case *pb.TxnResponse:
			request, _ := m.Request.(*pb.TxnRequest)
			txnPuts(request, reply, reply.GetHeader().GetRevision(), yield)
		case *v3lockpb.LockResponse:
			request, _ := m.Request.(*v3lockpb.LockRequest)
			yield(put(reply.GetKey(), request.GetLease(), reply.GetHeader().GetRevision()))
		case *v3electionpb.CampaignResponse:
			leader := reply.GetLeader()
			yield(put(leader.GetKey(), leader.GetLease(), leader.GetRev()))
		case *v3electionpb.ProclaimResponse:
			request, _ := m.Request.(*v3electionpb.ProclaimRequest)
			yield(put(request.GetLeader().GetKey(), request.GetLeader().GetLease(), reply.GetHeader().GetRevision()))
		}
	}
}

func put(key []byte, lease, revision int64) Put {
	return Put{Key: string(key), Lease: clientv3.LeaseID(lease), Revision: revision}
}

// txnPuts yields the puts of the branch that etcd took, and reports whether yield wants more.
func txnPuts(request *pb.TxnRequest, reply *pb.TxnResponse, revision int64, yield func(Put) bool) bool {
	taken, replies := request.GetFailure(), reply.GetResponses()
	if reply.GetSucceeded() {
		taken = request.GetSuccess()
	}
	for i, op := range taken[:min(len(taken), len(replies))] {
		if p := op.GetRequestPut(); p != nil && !yield(put(p.Key, p.Lease, revision)) {
			return false
		}
		if !txnPuts(op.GetRequestTxn(), replies[i].GetResponseTxn(), revision, yield) {
			return false
		}
	}
	return true
}

// Granted returns the lease that a reply grants.
func (m Message) Granted() (clientv3.LeaseID, bool) {
	reply, ok := m.Body.(*pb.LeaseGrantResponse)
	return clientv3.LeaseID(reply.GetID()), ok
}

// Renewal is a renewal of a lease that etcd has acknowledged.
type Renewal struct {
	Lease clientv3.LeaseID
	// Sent is the moment of the request. etcd's promise dates from no earlier than that, whereas a
	// stalled disk can hold up its reply for seconds.
	Sent clock.Instant
	// Member is the ID of the member that answered.
	Member uint64
}

// Renewed returns the renewal that a reply acknowledges.
func (m Message) Renewed() (Renewal, bool) {
	reply, _ := m.Body.(*pb.LeaseKeepAliveResponse)
	if reply.GetTTL() <= 0 || m.Request == nil {
		return Renewal{}, false
	}
	return Renewal{Lease: clientv3.LeaseID(reply.ID), Sent: m.Sent, Member: reply.GetHeader().GetMemberId()}, true
}

// Err returns the error with which a unary call failed, and nil for any other message.
func (m Message) Err() error {
	failure, _ := m.Body.(*statuspb.Status)
	return status.ErrorProto(failure)
}

// GrantedTTL returns the TTL of the lease that a reply grants.
func (m Message) GrantedTTL() time.Duration {
	reply, _ := m.Body.(*pb.LeaseGrantResponse)
	return time.Duration(reply.GetTTL()) * time.Second
}

// IsSerializableRead reports whether m answers a read that a member may serve from old data.
func (m Message) IsSerializableRead() bool {
	request, _ := m.Request.(*pb.RangeRequest)
	return request.GetSerializable() && m.Err() == nil
}

// Clone returns a copy that can be kept, since a client may go on to change a reply.
func (m Message) Clone() Message {
	m.Body = proto.Clone(m.Body)
	return m
}
