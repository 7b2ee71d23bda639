package lab

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/etcdlab/etcdlab/internal/client/await"
)

// announceLeases chooses the ID of each lease and announces it before etcd hears of it, so that
// the lease can be revoked even if its owner is killed before the reply. IDs count upwards from a
// random start, as etcd's own do. This replaces a request, which a wire.Hook cannot do.
func announceLeases(announce func(clientv3.LeaseID)) Option {
	var last atomic.Int64
	last.Store(1<<60 + rand.Int64N(1<<62))
	return Dial(grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, request, reply any,
		conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		if grant, ok := request.(*pb.LeaseGrantRequest); ok && grant.ID == 0 {
			id := last.Add(1)
			announce(clientv3.LeaseID(id))
			request = &pb.LeaseGrantRequest{ID: id, TTL: grant.TTL}
		}
		return invoke(ctx, method, request, reply, conn, options...)
	}))
}

// revoke ends a lease that may have ended already.
func (l *Lab) revoke(id clientv3.LeaseID) error {
	return l.tidy(func(ctx context.Context) error {
		_, err := l.admin.Revoke(ctx, id)
		return unless(err, rpctypes.ErrLeaseNotFound)
	})
}

// tidy repeats a clean-up request until it succeeds. It goes on after Ctrl-C, but not once etcd is
// lost. Attempts are short, since the next one may reach a healthier member.
func (l *Lab) tidy(request func(context.Context) error) error {
	for deadline := time.Now().Add(l.scale(silenceLimit + probeLimit)); ; {
		attempt, cancel := context.WithTimeout(l.healthy, probeLimit+4*l.config.Conditions.Commit())
		err := request(attempt)
		cancel()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return l.explain(err)
		}
		if err := await.Sleep(l.healthy, probePause/5); err != nil {
			return err
		}
	}
}
