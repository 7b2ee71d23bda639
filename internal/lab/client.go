package lab

import (
	"context"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/etcdlab/etcdlab/internal/history"
)

// Option adjusts a client.
type Option func(*clientv3.Config)

// Via sends a client through other addresses than the cluster's: one member's, or a link's.
func Via(endpoints ...string) Option {
	return func(config *clientv3.Config) { config.Endpoints = endpoints }
}

// Dial adds gRPC options. Interceptors must be the chained kind: the plain ones replace etcd's own.
func Dial(options ...grpc.DialOption) Option {
	return func(config *clientv3.Config) { config.DialOptions = append(config.DialOptions, options...) }
}

// OnRenewal calls renewed whenever etcd acknowledges the renewal of one of the client's leases.
func OnRenewal(renewed func(history.Instant)) Option {
	return OnRenewalBy(func(uint64) { renewed(history.Now()) })
}

// OnRenewalBy is OnRenewal for those who want the ID of the member that answered.
func OnRenewalBy(renewed func(member uint64)) Option {
	return Dial(tapStreams(func(message any) {
		if response, ok := message.(*pb.LeaseKeepAliveResponse); ok && response.TTL > 0 {
			renewed(response.Header.MemberId)
		}
	}))
}

// OnStreamed shows see every message that one of the client's streams has sent or received.
func OnStreamed(see func(message any)) Option { return Dial(tapStreams(see)) }

// connect returns a client whose background work ends with ctx.
func connect(ctx context.Context, endpoints []string, options ...Option) (*clientv3.Client, error) {
	config := clientv3.Config{
		Context: ctx, Endpoints: endpoints, Logger: zap.NewNop(),
		// gRPC's default back-off grows to two minutes, which would be measured as etcd's outage.
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 250 * time.Millisecond},
			MinConnectTimeout: 20 * time.Second,
		})},
	}
	for _, option := range options {
		option(&config)
	}
	return clientv3.New(config)
}

// tapStreams shows see every message that a stream has sent or received.
func tapStreams(see func(message any)) grpc.DialOption {
	return grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn,
		method string, open grpc.Streamer, options ...grpc.CallOption,
	) (grpc.ClientStream, error) {
		stream, err := open(ctx, desc, conn, method, options...)
		if err != nil {
			return nil, err
		}
		return tappedStream{stream, see}, nil
	})
}

type tappedStream struct {
	grpc.ClientStream
	see func(message any)
}

func (s tappedStream) SendMsg(message any) error {
	err := s.ClientStream.SendMsg(message)
	if err == nil {
		s.see(message)
	}
	return err
}

func (s tappedStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if err == nil {
		s.see(message)
	}
	return err
}
