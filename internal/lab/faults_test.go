package lab_test

import (
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

// localValue reads what one member has applied.
func localValue(t *testing.T, sandbox *lab.Sandbox, m *lab.Member) string {
	t.Helper()
	client := labtest.Client(t, sandbox, lab.Via(m.Endpoint))
	for _, kv := range must.Get(client.Get(labtest.Context(t), sandbox.Prefix, clientv3.WithSerializable())).Kvs {
		return string(kv.Value)
	}
	return ""
}

func TestHarmedLeaderIsReplacedAndCatchesUp(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct {
		strike, heal func(*testing.T, *lab.Member)
		state        lab.RaftState
	}{
		"kill": {
			func(_ *testing.T, m *lab.Member) { must.Get(m.Kill()) },
			func(t *testing.T, m *lab.Member) { must.Get(m.Restart(t.Context())) }, lab.Silent,
		},
		"isolate": {
			func(t *testing.T, m *lab.Member) { must.Get(m.Isolate(t.Context())) },
			func(t *testing.T, m *lab.Member) { must.Get(m.Mend(t.Context())) }, lab.Leaderless,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, l := labtest.Context(t), labtest.Start(t, 3)
			sandbox, old := labtest.SandboxOn(t, l), must.Get(l.Leader(ctx))
			term := awaitState(t, old, lab.Leading).Term

			fault.strike(t, old)
			successor := must.Get(l.Leader(ctx))
			must.Get(labtest.Client(t, sandbox, lab.Via(successor.Endpoint)).Put(ctx, sandbox.Prefix, "missed"))
			if awaitState(t, old, fault.state); successor == old {
				t.Fatalf("%s still leads", old.Name)
			}
			if fault.state == lab.Leaderless && localValue(t, sandbox, old) != "" {
				t.Error("a write crossed the partition")
			}

			fault.heal(t, old)
			if localValue(t, sandbox, old) != "missed" {
				t.Errorf("%s has not caught up", old.Name)
			}
			labtest.Eventually(t, "it shows a later term", func() bool { return old.Status(ctx).Term > term })
		})
	}
}

func TestLeadershipMovesToAPromotedLearner(t *testing.T) {
	t.Parallel()
	ctx, l := labtest.Context(t), labtest.Start(t, 1)
	learner, _, err := l.AddLearner(ctx)
	if err != nil {
		t.Fatal(err)
	}
	awaitState(t, learner, lab.Learning)
	if _, err := l.MoveLeader(ctx, learner); err == nil {
		t.Fatal("a learner was made the leader")
	}
	must.Get(learner.Promote(ctx))
	must.Get(l.MoveLeader(ctx, learner))
	awaitState(t, learner, lab.Leading)
}

// awaitState keeps asking, since a member that is slow to answer shows as silent.
func awaitState(t *testing.T, m *lab.Member, want lab.RaftState) (status lab.Status) {
	t.Helper()
	labtest.Eventually(t, m.Name+" is "+string(want), func() bool {
		status = m.Status(t.Context())
		return status.State == want
	})
	return status
}
