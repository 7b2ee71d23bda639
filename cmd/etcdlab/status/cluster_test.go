package status

import (
	"context"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

func TestSilentMembersAndALostQuorum(t *testing.T) {
	t.Parallel()
	cluster := labtest.Start(t, 3)
	defer cluster.ExpectOutage()()
	f := fixtureOn(t, cluster)
	holder := f.mutex(f.name)
	leader := must.Get(cluster.Leader(f.ctx))
	followers := cluster.Followers(leader)
	all, one := libtest.PlainClient(t, cluster.Endpoints()), libtest.PlainClient(t, []string{leader.Endpoint})
	if f.client = all; len(f.read(f.name).Trouble) > 0 {
		t.Errorf("got\n%s", f.read(f.name).Text())
	}

	must.Get(followers[0].Freeze())
	silent := followers[0].Name + " at " + followers[0].Endpoint + " does not answer"
	expectText(t, f.expect(f.name, Held, leases{holder}, nil).Text(), silent)
	must.Get(followers[0].Kill())
	f.client = one
	expectText(t, f.list("").Text(), silent, f.name)

	must.Get(followers[1].Kill())
	labtest.Eventually(t, "the leader steps down", func() bool { return leader.Status(f.ctx).State == lab.Leaderless })
	free, listing := libtest.Go(f.ctx, func(ctx context.Context) (Lock, error) { return Read(ctx, one, f.name+"2") }),
		libtest.Go(f.ctx, func(ctx context.Context) (Listing, error) { return List(ctx, one, "", nil) })
	l, err := Read(f.ctx, one, f.name)
	if expectText(t, l.Text(), "has no leader", "out of date", LeaseText(holder)); err == nil || l.State != Unknown {
		t.Errorf("got %v and %s", err, l.State)
	}
	if l, err := free.Wait(); err == nil || l.State != Unknown {
		t.Errorf("got %v and %s", err, l.State)
	}
	if l, err := listing.Wait(); err == nil || kinds(l.Findings) != "no-leader member member" {
		t.Errorf("got %v and %s", err, kinds(l.Findings))
	}
	// Without a quorum the sandbox would be slow to give up.
	must.Get(followers[1].Restart(f.ctx))
}

func TestAFullDatabase(t *testing.T) {
	t.Parallel()
	f := fixtureOn(t, labtest.Open(t, lab.Config{Quota: 1 << 20}))
	holder := f.mutex(f.name)
	labtest.Eventually(t, "etcd is full", func() bool {
		_, err := f.client.Put(f.ctx, f.name+"-data", strings.Repeat("x", 20_000))
		return err != nil
	})
	labtest.Eventually(t, "the alarm is raised", func() bool { return len(must.Get(f.client.AlarmList(f.ctx)).Alarms) > 0 })
	text := f.expect(f.name, Held, leases{holder}, nil).Text()
	if expectText(t, text, "NOSPACE"); labtest.Server == "" {
		expectText(t, text, "% of its quota")
	}
}

func TestTheQuotaOfAMemberThatDoesNotTellIt(t *testing.T) {
	t.Parallel()
	for size, want := range map[int64]string{1 << 30: "", 1900 << 20: "quota", 3 << 30: ""} {
		if got := kinds(Findings{Trouble: judge([]reply{{status: &pb.StatusResponse{Leader: 1, DbSize: size}}}).trouble}); got != want {
			t.Errorf("%d bytes: got %q", size, got)
		}
	}
}
