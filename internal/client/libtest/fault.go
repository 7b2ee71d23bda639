package libtest

import (
	"context"
	"slices"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/etcdlab/etcdlab/internal/lab"
)

// ErrBroken is what a client sees of a request or reply that was lost.
var ErrBroken = status.Error(codes.Unavailable, "the connection broke")

// A Fault meddles with one of a client's transactions. The zero value meddles with none.
type Fault struct{ armed atomic.Pointer[meddling] }

// Send delivers a transaction to etcd, and may be called long after its sender has given up.
type Send func() error

type meddling struct {
	match  func(*pb.RequestOp) bool
	meddle func(Send) error
}

// Puts matches a transaction that would put a key.
func Puts(op *pb.RequestOp) bool { return op.GetRequestPut() != nil }

// Deletes matches a transaction that would delete a key.
func Deletes(op *pb.RequestOp) bool { return op.GetRequestDeleteRange() != nil }

// Next hands the next matching transaction to meddle, whose error is what the client sees.
func (f *Fault) Next(match func(*pb.RequestOp) bool, meddle func(Send) error) {
	f.armed.Store(&meddling{match, meddle})
}

// Delay fails the next matching transaction, and hands it over for the test to deliver late.
func (f *Fault) Delay(match func(*pb.RequestOp) bool) <-chan Send {
	late := make(chan Send, 1)
	f.Next(match, func(send Send) error {
		late <- send
		return ErrBroken
	})
	return late
}

// Struck reports whether the transaction has come.
func (f *Fault) Struck() bool { return f.armed.Load() == nil }

// Option attaches the fault to a client.
func (f *Fault) Option() lab.Option {
	return lab.Dial(grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, request, reply any,
		conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		txn, _ := request.(*pb.TxnRequest)
		m := f.armed.Load()
		if m == nil || !slices.ContainsFunc(txn.GetSuccess(), m.match) || !f.armed.CompareAndSwap(m, nil) {
			return invoke(ctx, method, request, reply, conn, options...)
		}
		return m.meddle(func() error { return invoke(context.WithoutCancel(ctx), method, request, reply, conn) })
	}))
}
