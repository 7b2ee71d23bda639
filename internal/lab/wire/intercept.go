package wire

import (
	"context"
	"io"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// Intercept returns the options that show a Go client's messages to a hook. hookFor gets the context
// of each call, and returns nil to leave that call alone.
//
// The hook sits inside etcd's retry loop, so it sees every attempt. It runs on the caller's goroutine,
// so a call that it holds up does not return when its context ends. If its error is a gRPC status,
// the client gets that status in place of a broken connection's.
func Intercept(hookFor func(context.Context) Hook) []grpc.DialOption {
	i := interceptor(hookFor)
	return []grpc.DialOption{grpc.WithChainUnaryInterceptor(i.unary), grpc.WithChainStreamInterceptor(i.stream)}
}

type interceptor func(context.Context) Hook

func (hookFor interceptor) unary(ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	hook := hookFor(ctx)
	if hook == nil {
		return invoke(ctx, method, request, reply, conn, options...)
	}
	asked := Message{Body: request.(proto.Message), Sent: clock.Now()}
	if err := hook(asked); err != nil {
		return broken(err)
	}
	answer := Message{Body: reply.(proto.Message), Request: asked.Body, Sent: asked.Sent}
	failure := invoke(ctx, method, request, reply, conn, options...)
	if failure != nil {
		if ctx.Err() != nil { // the client gave up, so there is no reply
			return failure
		}
		answer.Body = status.Convert(failure).Proto()
	}
	if err := hook(answer); err != nil {
		return broken(err)
	}
	return failure
}

func broken(err error) error {
	if _, isStatus := status.FromError(err); isStatus {
		return err
	}
	return status.Error(codes.Unavailable, "the connection broke: "+err.Error())
}

func (hookFor interceptor) stream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn,
	method string, open grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	hook := hookFor(ctx)
	if hook == nil {
		return open(ctx, desc, conn, method, options...)
	}
	ctx, end := context.WithCancel(ctx)
	stream, err := open(ctx, desc, conn, method, options...)
	if err != nil {
		end()
		return nil, err
	}
	return &hookedStream{ClientStream: stream, hook: hook, end: end}, nil
}

type hookedStream struct {
	grpc.ClientStream
	hook Hook
	call call
	end  context.CancelFunc
	lost atomic.Pointer[error] // set once the hook has lost a message
}

// SendMsg reports a broken stream as gRPC does: with io.EOF, and the cause from RecvMsg.
func (s *hookedStream) SendMsg(body any) error {
	if s.lost.Load() != nil || !s.passes(s.call.request(body.(proto.Message))) {
		return io.EOF
	}
	return s.ClientStream.SendMsg(body)
}

func (s *hookedStream) RecvMsg(body any) error {
	err := s.ClientStream.RecvMsg(body)
	if err == nil && s.lost.Load() == nil && s.passes(s.call.reply(body.(proto.Message))) {
		return nil
	}
	s.end()
	if lost := s.lost.Load(); lost != nil {
		return *lost
	}
	return err
}

func (s *hookedStream) passes(m Message) bool {
	err := s.hook(m)
	if err != nil {
		s.lost.Store(new(broken(err)))
		s.end()
	}
	return err == nil
}
