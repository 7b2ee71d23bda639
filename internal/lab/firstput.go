package lab

import (
	"context"
	"slices"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
)

// FirstPut is the first key that a sandbox's client wrote under a context. For an acquisition that
// is when it joined the queue, as etcd tells it rather than the lock under test.
type FirstPut struct {
	revision atomic.Int64
	done     chan struct{}
}

type firstPutKey struct{}

// TrackFirstPut returns the context to make the requests with.
func TrackFirstPut(ctx context.Context) (context.Context, *FirstPut) {
	first := &FirstPut{done: make(chan struct{})}
	return context.WithValue(ctx, firstPutKey{}, first), first
}

// Done is closed once etcd has acknowledged the write.
func (f *FirstPut) Done() <-chan struct{} { return f.done }

// Revision is that of the write, and 0 until then.
func (f *FirstPut) Revision() int64 { return f.revision.Load() }

var watchFirstPuts = Dial(grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string,
	request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	err := invoke(ctx, method, request, reply, conn, options...)
	if first, tracked := ctx.Value(firstPutKey{}).(*FirstPut); tracked && err == nil {
		if revision := putRevision(reply); revision != 0 && first.revision.CompareAndSwap(0, revision) {
			close(first.done)
		}
	}
	return err
}))

func putRevision(reply any) int64 {
	switch reply := reply.(type) {
	case *pb.PutResponse:
		return reply.Header.Revision
	case *pb.TxnResponse:
		if hasPut(reply) {
			return reply.Header.Revision
		}
	}
	return 0
}

func hasPut(txn *pb.TxnResponse) bool {
	return slices.ContainsFunc(txn.GetResponses(), func(op *pb.ResponseOp) bool {
		return op.GetResponsePut() != nil || hasPut(op.GetResponseTxn())
	})
}
