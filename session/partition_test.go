package session_test

import (
	"context"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/libtest"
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

func TestMarginCoversALeaderThatIsCutOffAndGoesOnRenewing(t *testing.T) {
	t.Parallel()
	const ttl = 4 * time.Second
	ctx, cluster := labtest.Context(t), labtest.Start(t, 3)
	sandbox, leader := labtest.SandboxOn(t, cluster), libtest.Must(cluster.Leader(ctx))
	majority := labtest.Client(t, sandbox, lab.Via(cluster.Followers(leader)[0].Endpoint))

	// Both know only the leader. The eager lease stands for a session with the worst possible timing.
	s := libtest.Session(t, sandbox, ttl, lab.Via(leader.Endpoint))
	eager := libtest.Must(s.Client().Grant(ctx, int64(ttl/time.Second))).ID
	renewing, stop := context.WithCancel(ctx)
	defer stop()
	renewals := libtest.Go(renewing, func(ctx context.Context) (clock.Instant, error) { return renewUntilRefused(ctx, s.Client(), eager) })
	deletion := func(name string, lease clientv3.LeaseID) clientv3.WatchChan {
		libtest.Must(majority.Put(ctx, sandbox.Prefix+name, "", clientv3.WithLease(lease)))
		return majority.Watch(ctx, sandbox.Prefix+name, clientv3.WithFilterPut())
	}
	sessionGone, eagerGone := deletion("session", s.Lease()), deletion("eager", eager)

	cut := libtest.Must(leader.Isolate(ctx))
	stop()
	last := libtest.Must(renewals.Wait())
	if last < cut {
		t.Fatal("the leader acknowledged no renewal after the cut, so there is nothing to cover")
	}
	eagerExpiry := libtest.Go(ctx, func(ctx context.Context) (clock.Instant, error) {
		_, err := await.Receive(ctx, eagerGone)
		return clock.Now(), err
	})
	libtest.Must(await.Receive(ctx, sessionGone))
	libtest.Is(t, s.Err(), session.ErrLost)

	spare := libtest.Must(eagerExpiry.Wait()).Sub(last.Add(ttl - session.Margin(ttl)))
	t.Logf("renewals were acknowledged for %v after the cut; the margin left %v to spare", last.Sub(cut), spare)
	if spare < 0 {
		t.Error("the lease expired while a session would still have trusted it")
	}
	libtest.Must(leader.Mend(ctx)) // so that tidying up does not wait for it
}
