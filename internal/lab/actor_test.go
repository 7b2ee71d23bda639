package lab_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
)

// echo takes a lease, says its ID, and then repeats every cue.
var echo = lab.NewRole("echo", func(ctx context.Context, stage lab.Stage, ttl int64) error {
	lease, err := stage.Client.Grant(ctx, ttl)
	if err != nil {
		return err
	}
	if _, err := stage.Client.KeepAlive(ctx, lease.ID); err != nil {
		return err
	}
	for cue := (lab.Cue{Name: "lease", Value: int64(lease.ID)}); err == nil; cue, err = stage.Next(ctx) {
		if cue.Name == "fail" {
			return errors.New("as asked")
		}
		if err := stage.Say(cue); err != nil {
			return err
		}
	}
	return err
})

func TestFrozenActorSaysNothingUntilThawed(t *testing.T) {
	t.Parallel()
	ctx := labtest.Context(t)
	actor := must(echo.Start(labtest.Sandbox(t), 60))
	must(actor.Expect(ctx, "lease"))
	must(await.Receive(ctx, actor.Renewals))

	must(actor.Freeze())
	if err := actor.Say(lab.Cue{Name: "ping"}); err != nil {
		t.Fatal(err)
	}
	time.Sleep(50 * time.Millisecond) // room for a process that is not frozen to answer
	thawed := must(actor.Thaw())
	if answer := must(actor.Expect(ctx, "ping")); answer.At < thawed {
		t.Errorf("answered %v before it was thawed", thawed.Sub(answer.At))
	}
}

func TestFaultOnAnActorThatHasFailedIsAnError(t *testing.T) {
	t.Parallel()
	ctx := labtest.Context(t)
	actor := must(echo.Start(labtest.Sandbox(t), 60))
	must(actor.Expect(ctx, "lease"))
	if _, err := actor.Ask(ctx, lab.Cue{Name: "fail"}); err == nil || !strings.Contains(err.Error(), "as asked") {
		t.Errorf("got %v, want the actor's own error", err)
	}
	if _, err := actor.Kill(); err == nil {
		t.Error("Kill claims to have killed a process that had ended")
	}
}

func TestSiteLeavesNothingAndTouchesNothingElse(t *testing.T) {
	t.Parallel()
	ctx := labtest.Context(t)
	neighbour := labtest.Sandbox(t)
	outside := labtest.Client(t, neighbour)
	theirs := must(outside.Grant(ctx, 600)).ID
	must(outside.Put(ctx, neighbour.Prefix+"key", ""))

	sandbox := labtest.Sandbox(t)
	client := labtest.Client(t, sandbox)
	ours := must(client.Grant(ctx, 600)).ID
	must(client.Put(ctx, sandbox.Prefix+"key", ""))
	actor := must(echo.Start(sandbox, 600))
	actors := clientv3.LeaseID(must(actor.Expect(ctx, "lease")).Value)
	must(actor.Freeze())
	if err := sandbox.Close(); err != nil {
		t.Fatal(err)
	}

	for lease, want := range map[clientv3.LeaseID]bool{ours: false, actors: false, theirs: true} {
		if lives := must(outside.TimeToLive(ctx, lease)).TTL > 0; lives != want {
			t.Errorf("lease %x lives: %v, want %v", lease, lives, want)
		}
	}
	for prefix, want := range map[string]int64{sandbox.Prefix: 0, neighbour.Prefix: 1} {
		if got := must(outside.Get(ctx, prefix, clientv3.WithPrefix())).Count; got != want {
			t.Errorf("%d keys under %s, want %d", got, prefix, want)
		}
	}
	if _, err := actor.Thaw(); err == nil {
		t.Error("the actor outlived its sandbox")
	}
}
