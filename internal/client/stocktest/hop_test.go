package stocktest_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/etcdlab/etcdlab/election"
	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/client/recipe"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/session"
)

// impatientHop stands for a proxy whose own time limit passes after etcd has applied a write. etcd's client then
// sends that write again, and tells its caller nothing of the first attempt. It strikes the nth write, or all if that is 0.
func (r rig) impatientHop(nth int64) lab.Option {
	var seen sync.Map
	var writes atomic.Int64
	r.Cleanup(func() {
		if !r.Failed() && writes.Load() < max(nth, 1) {
			r.Error("no write was sent twice")
		}
	})
	return lab.Tap(func(m wire.Message) error {
		_, revokes := m.Request.(*pb.LeaseRevokeRequest)
		if !revokes && !(wire.Message{Body: m.Request}).IsWrite() {
			return nil
		}
		if _, again := seen.LoadOrStore(m.Request, true); again { // etcd's client sends the very same message.
			return nil
		}
		if n := writes.Add(1); nth != 0 && n != nth {
			return nil
		}
		return status.Error(codes.DeadlineExceeded, "upstream request timeout")
	})
}

const everyWrite = 0

func TestLockingWhenOneWriteIsAppliedTwice(t *testing.T) {
	t.Parallel()
	each(t, kinds, func(r rig, kind kind) {
		for _, nth := range []int64{1, 2} { // the join, and the release
			enter := kind(r, r.client(r.impatientHop(nth)))
			r.ok(r.held(enter(r.ctx)).Release(r.ctx))
			libtest.AwaitKeys(r, r.admin, r.name, 0)
		}
	})
}

func TestLockingWhenEveryWriteIsAppliedTwice(t *testing.T) {
	t.Parallel()
	each(t, kinds, func(r rig, kind kind) {
		enter := kind(r, r.client(r.impatientHop(everyWrite)))
		rival := kinds["stock's mutex"](r, r.client())

		hold := r.held(enter(r.ctx))
		waiter := libtest.Go(r.ctx, rival)
		waiter.StaysBlocked(r)
		r.ok(hold.Release(r.ctx))

		hold = r.held(waiter.Wait())
		waiter = libtest.Go(r.ctx, enter)
		waiter.StaysBlocked(r)
		r.ok(hold.Release(r.ctx))
		r.ok(r.held(waiter.Wait()).Release(r.ctx))
		libtest.AwaitKeys(r, r.admin, r.name, 0)
	})
}

func TestQueueMovesWhenEveryWriteIsAppliedTwice(t *testing.T) {
	t.Parallel()
	each(t, libraries, func(r rig, library recipe.Library) {
		var inside atomic.Int64
		hop := r.impatientHop(everyWrite)
		r.together(4, func(int) error {
			s, err := library.On(r.client(hop)).Open(r.ctx, libtest.LongTTL)
			for turn := 0; turn < 8 && err == nil; turn++ {
				var hold recipe.Hold
				if hold, err = s.Lock(r.ctx, r.name); err == nil {
					if inside.Add(1) > 1 {
						r.Error("two were inside together")
					}
					time.Sleep(5 * time.Millisecond)
					inside.Add(-1)
					err = hold.Release(r.ctx)
				}
			}
			return err
		})
		libtest.AwaitKeys(r, r.admin, r.name, 0)
	})
}

func TestRunLeadsWhenEveryWriteIsAppliedTwice(t *testing.T) {
	t.Parallel()
	r := newRig(t, labtest.Shared())
	terms := 0
	r.ok(election.Run(r.ctx, session.NewKeeper(r.client(r.impatientHop(everyWrite))), election.Candidate{Election: r.name, Value: "first"},
		func(ctx context.Context, lead *election.Leadership) error {
			terms++
			return lead.Proclaim(ctx, "second")
		}))
	if keys := r.keys(); terms != 1 || keys != 0 {
		t.Errorf("Run led %d times, and left %d keys", terms, keys)
	}
}

func TestRegisteringWhenEveryWriteIsAppliedTwice(t *testing.T) {
	t.Parallel()
	r := newRig(t, labtest.Shared())
	hop := r.impatientHop(everyWrite)
	r.held(recipe.Stock.On(r.client(hop)).Register(r.ctx, r.name, "10.0.0.1:80", libtest.LongTTL))
	registration := r.held(recipe.Ours.On(r.client(hop)).Register(r.ctx, r.name, "10.0.0.2:80", libtest.LongTTL))
	libtest.AwaitKeys(r, r.admin, r.name, 2)
	r.ok(registration.Release(r.ctx))
	libtest.AwaitKeys(r, r.admin, r.name, 1)
}

// gateway stands for one that routes only the services that stock's recipes use. It answers any other call with refuse.
func gateway(refuse func(context.Context) error) lab.Option {
	routed := func(method string) bool {
		service, _, _ := strings.Cut(strings.TrimPrefix(method, "/etcdserverpb."), "/")
		return service == "KV" || service == "Lease" || service == "Watch"
	}
	return lab.Dial(
		grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, request, reply any,
			conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
		) error {
			if !routed(method) {
				return refuse(ctx)
			}
			return invoke(ctx, method, request, reply, conn, options...)
		}),
		grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn,
			method string, open grpc.Streamer, options ...grpc.CallOption,
		) (grpc.ClientStream, error) {
			if !routed(method) {
				return nil, refuse(ctx)
			}
			return open(ctx, desc, conn, method, options...)
		}))
}

func TestBehindAGatewayThatRoutesOnlyKVLeaseAndWatch(t *testing.T) {
	t.Parallel()
	r := newRig(t, labtest.Shared())
	with := func(code codes.Code) func(context.Context) error {
		return func(context.Context) error { return status.Error(code, "no route") }
	}
	var checks []func()
	for name, refuse := range map[string]func(context.Context) error{
		"not found": with(codes.Unimplemented), "forbidden": with(codes.PermissionDenied), "unavailable": with(codes.Unavailable),
		"silent": func(ctx context.Context) error {
			<-ctx.Done()
			return status.FromContextError(ctx.Err()).Err()
		},
	} {
		r := r
		r.name += name
		ours, stock := r.tenant(recipe.Ours, gateway(refuse)), r.tenant(recipe.Stock, gateway(refuse))
		checks = append(checks, func() {
			t.Run(name, func(t *testing.T) {
				r.T = t
				r.keeps(ours, stock)
			})
		})
	}
	outlastTTL()
	for _, check := range checks {
		check()
	}
}
