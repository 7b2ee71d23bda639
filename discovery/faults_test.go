package discovery_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/etcdlab/etcdlab/discovery"
	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/session"
)

const shortTTL = 4 * time.Second

// after lets meddle act once etcd has answered a request of type R, and choose what the client hears.
func after[R any](meddle func(R) error) lab.Option {
	return lab.Dial(grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, request, reply any,
		conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		err := invoke(ctx, method, request, reply, conn, options...)
		if request, matches := request.(R); matches && err == nil {
			return meddle(request)
		}
		return err
	}))
}

func TestLongOutage(t *testing.T) {
	libtest.Long(t)
	s := newService(t, labtest.Shared())
	link := must.Get(s.sandbox.Link())
	registration := s.register("a", shortTTL, lab.Via(link.Endpoints()...))
	f := s.follow()
	f.await("a")
	link.Stall()
	f.await("")
	time.Sleep(shortTTL) // the outage goes on
	libtest.Is(t, registration.Err(), session.ErrLost)
	link.Resume()
	f.await("a")
	labtest.Eventually(t, "the registration is well", func() bool { return registration.Err() == nil })
}

func TestCompacted(t *testing.T) {
	t.Parallel()
	s := newService(t, labtest.Start(t, 1))
	link := must.Get(s.sandbox.Link())
	a := s.register("a", libtest.LongTTL)
	f := s.follow(lab.Via(link.Endpoints()...))
	f.await("a")
	s.register("b", libtest.LongTTL)
	f.await("a b")
	link.Sever()
	libtest.Is(t, a.Close(s.ctx), nil)
	s.register("c", libtest.LongTTL)
	must.Get(s.client.Compact(s.ctx, s.keys().Header.Revision, clientv3.WithCompactPhysical()))
	link.Resume()
	f.await("b c")
	s.register("d", libtest.LongTTL)
	f.expectSeen("a", "a b", "b c", "b c d")
}

func TestStaleMember(t *testing.T) {
	libtest.Long(t)
	cluster := labtest.Open(t, lab.Config{Members: 3, Partitions: true})
	leader := must.Get(cluster.Leader(t.Context()))
	stale, direct := cluster.Followers(leader)[0], lab.Via(leader.Endpoint)
	s := newService(t, cluster, direct)
	// The watch can begin only on the one member, and may then use all.
	others := must.Get(s.sandbox.Link(leader.Endpoint, cluster.Followers(leader)[1].Endpoint))
	others.Stall()
	f := s.follow(lab.Via(append([]string{stale.Endpoint}, others.Endpoints()...)...))
	f.await("")
	s.register("a", libtest.LongTTL, direct)
	f.await("a")
	others.Resume()

	must.Get(stale.Isolate(s.ctx))
	s.register("b", libtest.LongTTL, direct)
	f.expectSeen("", "a", "a b")
	must.Get(stale.Mend(s.ctx))
}

func TestChangeBetweenListAndWatch(t *testing.T) {
	t.Parallel()
	s := newService(t, labtest.Shared())
	var lists atomic.Int64
	f := s.follow(after(func(*pb.RangeRequest) error {
		if lists.Add(1) > 1 {
			return rpctypes.ErrGRPCPermissionDenied // only the watch may tell
		}
		_, err := s.client.Put(s.ctx, s.name+"/1", valueOf("a"))
		return err
	}))
	f.await("a")
}

func TestDeletedKeyComesBackDespiteRefusals(t *testing.T) {
	t.Parallel()
	s := newService(t, labtest.Shared())
	var full atomic.Bool
	registration := s.register("a", libtest.LongTTL, after(func(*pb.LeaseGrantRequest) error {
		if full.Load() {
			return rpctypes.ErrGRPCNoSpace
		}
		return nil
	}))
	first := s.keys().Kvs[0]
	full.Store(true)
	must.Get(s.client.Delete(s.ctx, string(first.Key)))
	labtest.Eventually(t, "the refusal is reported", func() bool { return errors.Is(registration.Err(), rpctypes.ErrNoSpace) })
	full.Store(false)
	libtest.AwaitKeys(t, s.client, s.name, 1)
	labtest.Eventually(t, "the old lease is revoked", func() bool {
		return must.Get(s.client.TimeToLive(s.ctx, clientv3.LeaseID(first.Lease))).TTL == -1
	})
}

func TestAbandonedRegisterLeavesNothing(t *testing.T) {
	t.Parallel()
	s := newService(t, labtest.Shared())
	ctx, giveUp := context.WithCancel(s.ctx)
	defer giveUp()
	client := labtest.Client(t, s.sandbox, after(func(*pb.PutRequest) error {
		giveUp()
		return libtest.ErrBroken
	}))
	_, err := discovery.Register(ctx, session.NewKeeper(client), s.name, discovery.Instance{Addr: "a"}, libtest.LongTTL)
	libtest.Is(t, err, context.Canceled)
	libtest.AwaitKeys(t, s.client, s.name, 0)
}

func TestCloseDuringAnOutage(t *testing.T) {
	t.Parallel()
	s := newService(t, labtest.Shared())
	link := must.Get(s.sandbox.Link())
	registration := s.register("a", libtest.LongTTL, lab.Via(link.Endpoints()...))
	link.Stall()
	ctx, cancel := context.WithTimeout(s.ctx, 50*time.Millisecond)
	defer cancel()
	libtest.Is(t, registration.Close(ctx), context.DeadlineExceeded)
	link.Resume()
	libtest.AwaitKeys(t, s.client, s.name, 0)
}

func TestRegistrationEndsWithItsKeeper(t *testing.T) {
	t.Parallel()
	s := newService(t, labtest.Shared())
	keeper := session.NewKeeper(s.client)
	registration := must.Get(discovery.Register(s.ctx, keeper, s.name, discovery.Instance{Addr: "a"}, libtest.LongTTL))
	keeper.Close()
	libtest.AwaitKeys(t, s.client, s.name, 0)
	libtest.Is(t, registration.Err(), session.ErrClosed)
}
