package session_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/session"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// renewUntilRefused renews as often as no session does, and returns when the last acknowledged renewal was sent.
func renewUntilRefused(ctx context.Context, client *clientv3.Client, lease clientv3.LeaseID) (last clock.Instant, _ error) {
	stream, err := pb.NewLeaseClient(client.ActiveConnection()).LeaseKeepAlive(ctx)
	for err == nil && await.Sleep(ctx, 10*time.Millisecond) == nil {
		sent := clock.Now()
		if stream.Send(&pb.LeaseKeepAliveRequest{ID: int64(lease)}) != nil {
			break
		}
		if reply, err := stream.Recv(); err != nil || reply.TTL <= 0 {
			break
		}
		last = sent
	}
	return last, err
}

// The heartbeat is so long that no fixed margin would cover the renewals that the old leader acknowledges.
func TestNoRenewalByALeaderThatIsCutOffCounts(t *testing.T) {
	libtest.Long(t)
	ctx := labtest.Context(t)
	cluster := labtest.Open(t, lab.Config{Members: 3, Partitions: true,
		Conditions: lab.Conditions{Heartbeat: 600 * time.Millisecond, ElectionTimeout: 3 * time.Second}})
	leader := must.Get(cluster.Leader(ctx))
	var counted atomic.Int64 // when the last renewal that counted was sent
	client := libtest.PlainClient(t, []string{leader.Endpoint})
	s := must.Get(session.NewKeeperWith(client, session.WithHook(func(e session.Event) {
		if e.Kind == session.Renewal && e.Err == nil {
			counted.Store(int64(clock.Now().Add(-e.Duration)))
		}
	})).Open(ctx, 5*time.Second))
	labtest.Eventually(t, "a renewal counts", func() bool { return counted.Load() != 0 })
	eager := must.Get(client.Grant(ctx, 5)).ID
	renewing, stop := context.WithCancel(ctx)
	defer stop()
	renewals := libtest.Go(renewing, func(ctx context.Context) (clock.Instant, error) { return renewUntilRefused(ctx, client, eager) })

	var cut clock.Instant
	toldInTime(t, libtest.PlainClient(t, []string{cluster.Followers(leader)[0].Endpoint}), func() {
		cut = must.Get(leader.Isolate(ctx))
	}, s)
	stop()
	acknowledged := must.Get(renewals.Wait()).Sub(cut)
	t.Logf("the leader acknowledged renewals, which stock counts, for %v after the cut", acknowledged)
	if acknowledged <= 0 {
		t.Error("the leader acknowledged no renewal after the cut, so the test shows nothing")
	}
	if late := clock.Instant(counted.Load()).Sub(cut); late > 0 {
		t.Errorf("a renewal counted that was sent %v after the cut", late)
	}
	must.Get(leader.Mend(ctx)) // so that tidying up does not wait for it
}
