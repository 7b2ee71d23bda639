package lab_test

import (
	"context"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/internal/must"

	"github.com/etcdlab/etcdlab/internal/clock"
)

func TestStalledLinkHoldsTrafficUntilResumed(t *testing.T) {
	t.Parallel()
	ctx, sandbox := labtest.Context(t), labtest.Sandbox(t)
	link := must.Get(sandbox.Link())
	direct, linked := labtest.Client(t, sandbox), labtest.Client(t, sandbox, lab.Via(link.Endpoints()...))
	key := sandbox.Prefix + "key"
	must.Get(linked.Put(ctx, key, "before"))

	if link.Held() {
		t.Fatal("the link claims to have held traffic before any stall")
	}
	link.Stall()
	brief, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	if _, err := linked.Put(brief, key, "during"); err == nil {
		t.Fatal("a write passed a stalled link")
	}
	if got := string(must.Get(direct.Get(ctx, key)).Kvs[0].Value); got != "before" {
		t.Fatalf("etcd has %q while the link is stalled", got)
	}
	labtest.Eventually(t, "the stall has held traffic", link.Held)
	link.Resume()
	must.Get(linked.Put(ctx, key, "after"))
}

func TestDelayedLinkSlowsBothDirections(t *testing.T) {
	t.Parallel()
	ctx, sandbox := labtest.Context(t), labtest.Sandbox(t)
	link := must.Get(sandbox.Link())
	client := labtest.Client(t, sandbox, lab.Via(link.Endpoints()...))
	must.Get(client.Get(ctx, sandbox.Prefix))

	const delay = 150 * time.Millisecond
	link.Delay(delay)
	began := time.Now()
	must.Get(client.Get(ctx, sandbox.Prefix))
	if took := time.Since(began); took < 2*delay {
		t.Errorf("a round trip took %v", took)
	}
}

func TestRenewalWhoseReplyIsHeldUpDatesFromItsRequest(t *testing.T) {
	t.Parallel()
	ctx, sandbox := labtest.Context(t), labtest.Sandbox(t)
	link, err := sandbox.Link()
	if err != nil {
		t.Fatal(err)
	}
	var sent clock.Instant
	client := labtest.Client(t, sandbox, lab.Via(link.Endpoints()...), lab.Tap(func(m wire.Message) error {
		if renewal, ok := m.Renewed(); ok {
			sent = renewal.Sent
		}
		return nil
	}))
	lease, err := client.Grant(ctx, 60)
	if err != nil {
		t.Fatal(err)
	}
	const delay = 100 * time.Millisecond
	link.Delay(delay)
	if _, err := client.KeepAliveOnce(ctx, lease.ID); err != nil || sent == 0 || clock.Now().Sub(sent) < 2*delay {
		t.Errorf("sent %v ago: %v", clock.Now().Sub(sent), err)
	}
}
