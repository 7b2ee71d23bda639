package session_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/lab/proc"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/session"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// onReply calls see with each renewal's reply, before the keeper gets it.
func onReply(see func(context.Context, *pb.LeaseKeepAliveResponse)) lab.Option {
	return lab.Dial(grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, request, reply any,
		conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		err := invoke(ctx, method, request, reply, conn, options...)
		if reply, ok := reply.(*pb.LeaseKeepAliveResponse); ok && err == nil {
			see(ctx, reply)
			return ctx.Err()
		}
		return err
	}))
}

func alive(t *testing.T, s *session.Session) {
	t.Helper()
	libtest.Is(t, s.Err(), nil)
	labtest.Eventually(t, "etcd confirms the lease", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		resp, err := s.Client().TimeToLive(ctx, s.Lease())
		return err == nil && resp.TTL >= 0
	})
}

func TestOpenRefusesBadTTLs(t *testing.T) {
	t.Parallel()
	keeper := session.NewKeeper(labtest.Client(t, labtest.Sandbox(t)))
	for _, ttl := range []time.Duration{0, -time.Second, 5, 1500 * time.Millisecond} {
		if _, err := keeper.Open(t.Context(), ttl); err == nil || !strings.Contains(err.Error(), "whole number") {
			t.Errorf("TTL %v: got %v", ttl, err)
		}
	}
}

func TestTTLIsAsGranted(t *testing.T) {
	t.Parallel()
	if ttl := libtest.Session(t, labtest.Sandbox(t), time.Second).TTL(); ttl != 2*time.Second {
		t.Errorf("TTL %v, want etcd's floor of 2s", ttl)
	}
}

func TestSessionsOutliveTheirTTLAndTheContextThatOpenedThem(t *testing.T) {
	t.Parallel()
	keeper := session.NewKeeper(labtest.Client(t, labtest.Sandbox(t)))
	ctx, cancel := context.WithCancel(labtest.Context(t))
	sessions := make([]*session.Session, 200)
	var opening errgroup.Group
	for i := range sessions {
		opening.Go(func() (err error) {
			sessions[i], err = keeper.Open(ctx, 6*time.Second)
			return err
		})
	}
	libtest.Is(t, opening.Wait(), nil)
	cancel()

	revoked := sessions[0]
	must.Get(revoked.Client().Revoke(labtest.Context(t), revoked.Lease()))
	time.Sleep(7 * time.Second)
	for _, s := range sessions[1:] {
		alive(t, s)
	}
	if err := context.Cause(revoked.Context()); !errors.Is(err, session.ErrLost) || !strings.Contains(err.Error(), "revoked") {
		t.Errorf("the revoked session ended with %v", err)
	}
}

func TestCloseRevokesTheLease(t *testing.T) {
	t.Parallel()
	ctx := labtest.Context(t)
	s := libtest.Session(t, labtest.Sandbox(t), libtest.LongTTL)
	for range 2 {
		libtest.Is(t, s.Close(ctx), nil)
		libtest.Is(t, s.Err(), session.ErrClosed)
	}
	if ttl := must.Get(s.Client().TimeToLive(ctx, s.Lease())).TTL; ttl != -1 {
		t.Errorf("the lease has %d s left", ttl)
	}
}

func TestSessionsEndWithTheirKeeperOrClient(t *testing.T) {
	t.Parallel()
	for _, closeClient := range []bool{false, true} {
		client := labtest.Client(t, labtest.Sandbox(t))
		keeper := session.NewKeeper(client)
		s := must.Get(keeper.Open(labtest.Context(t), libtest.LongTTL))
		if closeClient {
			_ = client.Close()
		} else {
			keeper.Close()
		}
		libtest.Is(t, libtest.AwaitEnd(s.Context(), t), session.ErrLost)
		_, err := keeper.Open(t.Context(), libtest.LongTTL)
		libtest.Is(t, err, session.ErrClosed)
		if err := s.Close(t.Context()); (err != nil) != closeClient {
			t.Errorf("client closed: %v, but Close returned %v", closeClient, err)
		}
	}
}

func TestCallsReturnAtTheirDeadlineWhileEtcdIsSilent(t *testing.T) {
	t.Parallel()
	sandbox := labtest.Sandbox(t)
	link := must.Get(sandbox.Link())
	keeper := session.NewKeeper(labtest.Client(t, sandbox, lab.Via(link.Endpoints()...)))
	s := must.Get(keeper.Open(labtest.Context(t), libtest.LongTTL))
	link.Stall()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := keeper.Open(ctx, libtest.LongTTL)
	libtest.Is(t, err, context.DeadlineExceeded)
	libtest.Is(t, s.Close(ctx), context.DeadlineExceeded)
	keeper.Close()
}

// Replies take two seconds. Counted from a reply, the deadline would pass after etcd's.
func TestSlowLinkKeepsTheSessionAndCutOffEndsItBeforeEtcdDoes(t *testing.T) {
	libtest.Long(t)
	ctx, sandbox := labtest.Context(t), labtest.Sandbox(t)
	link := must.Get(sandbox.Link())
	var replies atomic.Int64
	s := libtest.Session(t, sandbox, 10*time.Second, lab.Via(link.Endpoints()...),
		onReply(func(ctx context.Context, _ *pb.LeaseKeepAliveResponse) {
			if replies.Load() > 0 {
				link.Stall() // this reply is the last to get through
			}
			if await.Sleep(ctx, 2*time.Second) == nil {
				replies.Add(1)
			}
		}))
	outside := labtest.Client(t, sandbox)
	put := must.Get(outside.Put(ctx, sandbox.Prefix, "", clientv3.WithLease(s.Lease())))
	deleted := outside.Watch(ctx, sandbox.Prefix, clientv3.WithRev(put.Header.Revision+1))

	labtest.Eventually(t, "two renewals are acknowledged", func() bool { return replies.Load() >= 2 })
	libtest.Is(t, s.Err(), nil)
	must.Get(await.Receive(ctx, deleted))
	libtest.Is(t, context.Cause(s.Context()), session.ErrLost)
}

const sleeperPart = "sleeper"

// runSleeper is a child that spins on Err, and prints the last time at which a call that returned nil began.
func runSleeper(endpoint string) {
	parent := os.NewFile(3, "parent")
	keeper := session.NewKeeper(must.Get(clientv3.New(clientv3.Config{Endpoints: []string{endpoint}})))
	s := must.Get(keeper.Open(context.Background(), 2*time.Second))
	runtime.GOMAXPROCS(1) // so that on waking the loop runs before the keeper does
	fmt.Fprintln(parent, 0)
	var trusted clock.Instant
	for asked := clock.Now(); s.Err() == nil; asked = clock.Now() {
		trusted = asked
	}
	fmt.Fprintln(parent, int64(trusted))
	time.Sleep(time.Minute)
}

func TestErrIsRightJustAfterAPause(t *testing.T) {
	t.Parallel()
	sleeper, conn, err := labtest.Sandbox(t).StartChild(sleeperPart, labtest.Shared().Endpoints()[0])
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	var trusted clock.Instant
	must.Get(fmt.Fscanln(conn, &trusted))
	must.Get(sleeper.Freeze())
	time.Sleep(2 * time.Second)
	expired := clock.Now()
	must.Get(sleeper.Thaw())
	if must.Get(fmt.Fscanln(conn, &trusted)); trusted > expired {
		t.Errorf("the session was trusted %v after its TTL had passed", trusted.Sub(expired))
	}
}

func TestSessionsRideOutAFailedMember(t *testing.T) {
	libtest.Long(t)
	for name, fault := range map[string]struct {
		leader bool
		strike func(*proc.Process) (clock.Instant, error)
		ttl    time.Duration
	}{
		"silent follower": {false, (*proc.Process).Freeze, 8 * time.Second},
		"killed leader":   {true, (*proc.Process).Kill, 12 * time.Second}, // room for a split vote
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cluster := labtest.Context(t), labtest.Start(t, 3)
			sandbox := labtest.SandboxOn(t, cluster)
			var victim *lab.Member
			var victimID uint64
			for _, m := range cluster.Members() {
				status := must.Get(labtest.Client(t, sandbox).Status(ctx, m.Endpoint))
				if id := status.Header.MemberId; (id == status.Leader) == fault.leader {
					victim, victimID = m, id
				}
			}
			// The first renewals go through the victim, as it is the only member that the client knows.
			var carrier atomic.Uint64
			s := libtest.Session(t, sandbox, fault.ttl, lab.Via(victim.Endpoint),
				onReply(func(_ context.Context, reply *pb.LeaseKeepAliveResponse) { carrier.Store(reply.Header.MemberId) }))
			labtest.Eventually(t, "the victim carries a renewal", func() bool { return carrier.Load() == victimID })
			s.Client().SetEndpoints(cluster.Endpoints()...)

			must.Get(fault.strike(victim.Process))
			time.Sleep(fault.ttl)
			alive(t, s)
			_, _ = victim.Kill() // so that tidying up does not wait for it
		})
	}
}

// BenchmarkKeeper holds 10,000 sessions on one keeper for two TTLs.
func BenchmarkKeeper(b *testing.B) {
	const ttl = 10 * time.Second
	for b.Loop() {
		keeper := session.NewKeeper(labtest.Client(b, labtest.Sandbox(b)))
		sessions := make([]*session.Session, 10_000)
		var opening errgroup.Group
		opening.SetLimit(200)
		for i := range sessions {
			opening.Go(func() (err error) {
				sessions[i], err = keeper.Open(b.Context(), ttl)
				return err
			})
		}
		libtest.Is(b, opening.Wait(), nil)
		time.Sleep(2 * ttl)
		for _, s := range sessions {
			libtest.Is(b, s.Err(), nil)
		}
	}
}

func TestClientWithoutAConnectionIsRefused(t *testing.T) {
	keeper := session.NewKeeper(clientv3.NewCtxClient(t.Context()))
	defer keeper.Close()
	if _, err := keeper.Open(t.Context(), time.Minute); err == nil || !strings.Contains(err.Error(), "clientv3.New") {
		t.Errorf("got %v", err)
	}
}
