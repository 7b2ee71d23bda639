package lab

import (
	"context"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
)

// RequestKind is a class of message from a client to etcd.
type RequestKind int

// The kinds. Lease is grants, revocations and renewals together.
const (
	Txn RequestKind = iota
	Get
	Put
	Delete
	Watch
	WatchCancel
	Lease
	requestKinds
)

func (k RequestKind) String() string {
	return [requestKinds]string{"txn", "get", "put", "delete", "watch", "watch_cancel", "lease"}[k]
}

// Requests counts messages by kind.
type Requests [requestKinds]int64

// Total is the key-value calls plus the watches created: the work that a lock asks of etcd.
func (r Requests) Total() int64 { return r[Txn] + r[Get] + r[Put] + r[Delete] + r[Watch] }

// Meter counts what clients put on the wire. It sits inside etcd's retry loop, so a request that
// is sent twice counts twice. The zero Meter is ready.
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

// Option attaches the meter to a client.
func (m *Meter) Option() Option {
	return Dial(tapStreams(m.count), grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string,
		request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		m.count(request)
		return invoke(ctx, method, request, reply, conn, options...)
	}))
}

func (m *Meter) count(message any) {
	switch message := message.(type) {
	case *pb.TxnRequest:
		m.counts[Txn].Add(1)
	case *pb.RangeRequest:
		m.counts[Get].Add(1)
	case *pb.PutRequest:
		m.counts[Put].Add(1)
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
	}
}
