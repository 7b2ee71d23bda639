package subject_test

import (
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/internal/subject"
)

func startVictim(t *testing.T, sandbox *lab.Sandbox) *subject.Client {
	return must.Get(subject.BuiltIn().Named("queue").Open(labtest.Context(t), sandbox, subject.Options{Params: patient, Victim: true}))
}

func TestFrozenVictimSaysNothingUntilThawed(t *testing.T) {
	t.Parallel()
	ctx, sandbox := labtest.Context(t), labtest.Sandbox(t)
	victim := startVictim(t, sandbox)
	must.Get(victim.Freeze())
	call := victim.Begin(ctx, sandbox.Prefix+"lock")
	time.Sleep(50 * time.Millisecond) // room for a process that is not frozen to answer
	thawed := must.Get(victim.Thaw())
	if must.Get(await.Receive(ctx, call.Done)); call.Err != nil || call.At < thawed {
		t.Errorf("answered %v before it was thawed: %v", thawed.Sub(call.At), call.Err)
	}
}

func TestVictimThatFailsEndsItsTrialWithItsOwnWords(t *testing.T) {
	t.Parallel()
	options := subject.Options{Params: subject.Params{TTL: time.Millisecond}, Victim: true}
	if _, err := subject.BuiltIn().Named("queue").Open(labtest.Context(t), labtest.Sandbox(t), options); err == nil || !strings.Contains(err.Error(), "whole number of seconds") {
		t.Errorf("got %v, want the victim's own error", err)
	}
}

func TestSandboxLeavesNothingAndTouchesNothingElse(t *testing.T) {
	t.Parallel()
	ctx := labtest.Context(t)
	neighbour := labtest.Sandbox(t)
	outside := labtest.Client(t, neighbour)
	theirs := must.Get(outside.Grant(ctx, 600)).ID
	must.Get(outside.Put(ctx, neighbour.Prefix+"key", ""))

	sandbox := labtest.Sandbox(t)
	client := labtest.Client(t, sandbox)
	ours := must.Get(client.Grant(ctx, 600)).ID
	must.Get(client.Put(ctx, sandbox.Prefix+"key", ""))
	victim := startVictim(t, sandbox)
	must.Get(victim.Freeze())
	if err := sandbox.Close(); err != nil {
		t.Fatal(err)
	}

	for lease, want := range map[clientv3.LeaseID]bool{ours: false, victim.Lease(): false, theirs: true} {
		if lives := must.Get(outside.TimeToLive(ctx, lease)).TTL > 0; lives != want {
			t.Errorf("lease %x lives: %v, want %v", lease, lives, want)
		}
	}
	for prefix, want := range map[string]int64{sandbox.Prefix: 0, neighbour.Prefix: 1} {
		if got := must.Get(outside.Get(ctx, prefix, clientv3.WithPrefix())).Count; got != want {
			t.Errorf("%d keys under %s, want %d", got, prefix, want)
		}
	}
	if _, err := victim.Thaw(); err == nil {
		t.Error("the victim outlived its sandbox")
	}
}
