package explain

import (
	"context"
	"strings"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/etcdlab/etcdlab/internal/lab"
)

// tap copies one client's traffic to the wire.
type tap struct {
	*wire
	who    string
	silent atomic.Bool
}

func (t *tap) options() []lab.Option {
	return []lab.Option{lab.Dial(grpc.WithChainUnaryInterceptor(t.call)), lab.OnStreamed(t.streamed)}
}

// call keeps a reply with its request, ahead of the events that it causes.
func (t *tap) call(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if t.silent.Load() {
		return status.Error(codes.Aborted, "the client has fallen silent")
	}
	if _, login := request.(*pb.AuthenticateRequest); login {
		return invoke(ctx, method, request, reply, conn, options...)
	}
	answer := t.ask(t.who, describeRequest(request))
	err := invoke(ctx, method, request, reply, conn, options...)
	if err != nil {
		answer("error: " + strings.TrimPrefix(status.Convert(err).Message(), "etcdserver: "))
	} else {
		answer(describeReply(reply))
	}
	return err
}

func (t *tap) streamed(message any) {
	if t.silent.Load() {
		return
	}
	switch message := message.(type) {
	case *pb.WatchRequest:
		t.add(t.who, sends, describeWatch(message.GetCreateRequest()))
	case *pb.WatchResponse:
		for _, event := range message.Events {
			t.add(t.who, hears, describeEvent(event))
		}
	case *pb.LeaseKeepAliveResponse:
		if t.renewals.Load() {
			t.ask(t.who, "renew "+describeLease(message.ID))(describeReply(message))
		}
	}
}
