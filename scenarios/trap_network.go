package scenarios

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/report"
)

// These traps lose or delay messages.

var deadlineTrap = trap{
	name: "deadline", applies: anyLock, ttl: longTTL,
	why:    "After the deadline the call removes its key under the client's context, and that waits for etcd.",
	remedy: "Return at the deadline, and clean up in the background.",
	script: func(s *scene) history.Judgement {
		s.party("A").hold()
		link := s.link()
		waiter := s.party("B", lab.Via(link.Endpoints()...))
		s.need(s.Settle(s.ctx))
		waiting, cancel := context.WithTimeout(s.ctx, patience)
		defer cancel()
		b := waiter.waitUnder(waiting).stillWaits()
		s.stall(waiter, link)
		s.need(context.Cause(waiting))
		<-waiting.Done()
		s.mark("B's deadline", "passes", report.SpanFault)
		if !b.ends(patience / 3) {
			return history.Violated("B's call had not returned %v after its deadline", patience/3)
		}
		return history.Held("B's call returned at its deadline")
	},
}

var lostReplyTrap = trap{
	name: "lost-reply", applies: anyLock, ttl: longTTL, variants: 4,
	why:    "A write that fails may have been applied, and the session keeps the forgotten key alive.",
	remedy: "After an unknown outcome, retry until etcd confirms that the key is held or gone, or revoke the lease.",
	script: func(s *scene) history.Judgement {
		inRelease, applied := s.Index&1 != 0, s.Index&2 != 0
		lost := map[bool]string{false: "request", true: "reply"}[applied]
		var armed atomic.Bool
		unlucky := s.party("A", intercept(func(request, _ any, send func() error) error {
			if !isWrite(request) || !armed.CompareAndSwap(true, false) {
				return send()
			}
			if applied {
				_ = send()
			}
			s.mark("A's "+lost, "is lost", report.SpanFault)
			return status.Error(codes.Unavailable, "the connection broke")
		}))

		var b *attempt
		if inRelease {
			a := unlucky.hold()
			b = s.party("B").wait().stillWaits()
			armed.Store(true)
			s.mark("A", "lets go", report.SpanActive)
			if a.held.Release(s.ctx) != nil {
				_ = a.held.Release(s.ctx) // as a careful user would
			}
		} else {
			armed.Store(true)
			s.begin("A", "asks", report.SpanWaiting)
			a := unlucky.try(s.ctx)
			if !a.ends(patience) {
				return history.Violated("A was still waiting for a free lock %v after its %s was lost", patience, lost)
			}
			if a.err == nil {
				a.release()
			}
			b = s.party("B").wait()
		}
		if armed.Load() {
			s.need(errors.New("the subject sent no write that could be lost"))
		}
		return b.entersPromptly("A's " + lost + " was lost, though nobody held")
	},
}

func isWrite(request any) bool {
	switch request := request.(type) {
	case *pb.PutRequest, *pb.DeleteRangeRequest:
		return true
	case *pb.TxnRequest:
		return slices.ContainsFunc(slices.Concat(request.GetSuccess(), request.GetFailure()), func(op *pb.RequestOp) bool {
			return op.GetRequestPut() != nil || op.GetRequestDeleteRange() != nil || op.GetRequestTxn() != nil && isWrite(op.GetRequestTxn())
		})
	default:
		return false
	}
}

var lateWatchTrap = trap{
	name: "late-watch", applies: queuedLock, ttl: longTTL,
	why:    "The watch starts from the present, so a release between the look and the watch is never seen.",
	remedy: "Watch from the revision of the look, or look again once the watch exists.",
	script: func(s *scene) history.Judgement {
		a := s.party("A").hold()
		watching, released := make(chan struct{}), make(chan struct{})
		aboutToWatch, letWatch := sync.OnceFunc(func() { close(watching) }), sync.OnceFunc(func() { close(released) })
		defer letWatch()
		s.begin("B", "waits", report.SpanWaiting)
		b := s.party("B", beforeWatch(func() {
			aboutToWatch()
			<-released
		})).try(s.ctx)
		if !s.within(patience, watching) {
			s.need(errors.New("the waiter set no watch"))
		}
		b.stillWaits()
		a.release()
		s.mark("B's watch", "reaches etcd", report.SpanFault)
		letWatch()
		return b.entersPromptly("A let go, just before B's watch began")
	},
}

// beforeWatch calls hold before each of a client's watches is sent.
func beforeWatch(hold func()) lab.Option {
	return lab.Dial(grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn,
		method string, open grpc.Streamer, options ...grpc.CallOption,
	) (grpc.ClientStream, error) {
		stream, err := open(ctx, desc, conn, method, options...)
		return heldStream{stream, hold}, err
	}))
}

type heldStream struct {
	grpc.ClientStream
	hold func()
}

func (s heldStream) SendMsg(message any) error {
	if request, ok := message.(*pb.WatchRequest); ok && request.GetCreateRequest() != nil {
		s.hold()
	}
	return s.ClientStream.SendMsg(message)
}
