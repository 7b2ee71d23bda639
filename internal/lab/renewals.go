package lab

import (
	"context"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// OnRenewal calls renewed whenever etcd acknowledges the renewal of one of the client's leases.
func OnRenewal(renewed func(clock.Instant)) Option {
	return onRenewal(func(clock.Instant, uint64) { renewed(clock.Now()) })
}

// OnRenewalBy is OnRenewal for those who want the ID of the member that answered.
func OnRenewalBy(renewed func(member uint64)) Option {
	return onRenewal(func(_ clock.Instant, member uint64) { renewed(member) })
}

// OnRenewalSent is OnRenewal with the moment of the request. etcd's promise dates from no earlier
// than that, whereas a stalled disk can hold up its reply for seconds.
func OnRenewalSent(renewed func(sent clock.Instant)) Option {
	return onRenewal(func(sent clock.Instant, _ uint64) { renewed(sent) })
}

func onRenewal(renewed func(sent clock.Instant, member uint64)) Option {
	return Dial(grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn,
		method string, open grpc.Streamer, options ...grpc.CallOption,
	) (grpc.ClientStream, error) {
		stream, err := open(ctx, desc, conn, method, options...)
		if err != nil || method != pb.Lease_LeaseKeepAlive_FullMethodName {
			return stream, err
		}
		return &renewalStream{ClientStream: stream, renewed: renewed}, nil
	}))
}

// renewalStream pairs replies with requests, which etcd answers in order.
type renewalStream struct {
	grpc.ClientStream
	renewed func(sent clock.Instant, member uint64)

	mu         sync.Mutex
	unanswered []clock.Instant
}

func (s *renewalStream) SendMsg(message any) error {
	s.mu.Lock()
	s.unanswered = append(s.unanswered, clock.Now())
	s.mu.Unlock()
	return s.ClientStream.SendMsg(message)
}

func (s *renewalStream) RecvMsg(message any) error {
	if err := s.ClientStream.RecvMsg(message); err != nil {
		return err
	}
	s.mu.Lock()
	sent := s.unanswered[0]
	s.unanswered = s.unanswered[1:]
	s.mu.Unlock()
	if reply := message.(*pb.LeaseKeepAliveResponse); reply.TTL > 0 {
		s.renewed(sent, reply.Header.MemberId)
	}
	return nil
}
