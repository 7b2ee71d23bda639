package lab_test

import (
	"context"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
)

func TestStalledLinkHoldsTrafficUntilResumed(t *testing.T) {
	t.Parallel()
	ctx, site := labtest.Context(t), labtest.Site(t)
	link := must(site.Link())
	direct, linked := labtest.Client(t, site), labtest.Client(t, site, lab.Via(link.Endpoints()...))
	key := site.Prefix + "key"
	must(linked.Put(ctx, key, "before"))

	if link.Held() {
		t.Fatal("the link claims to have held traffic before any stall")
	}
	link.Stall()
	brief, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	if _, err := linked.Put(brief, key, "during"); err == nil {
		t.Fatal("a write passed a stalled link")
	}
	if got := string(must(direct.Get(ctx, key)).Kvs[0].Value); got != "before" {
		t.Fatalf("etcd has %q while the link is stalled", got)
	}
	labtest.Eventually(t, "the stall has held traffic", link.Held)
	link.Resume()
	must(linked.Put(ctx, key, "after"))
}

func TestDelayedLinkSlowsBothDirections(t *testing.T) {
	t.Parallel()
	ctx, site := labtest.Context(t), labtest.Site(t)
	link := must(site.Link())
	client := labtest.Client(t, site, lab.Via(link.Endpoints()...))
	must(client.Get(ctx, site.Prefix))

	const delay = 150 * time.Millisecond
	link.Delay(delay)
	began := time.Now()
	must(client.Get(ctx, site.Prefix))
	if took := time.Since(began); took < 2*delay {
		t.Errorf("a round trip took %v", took)
	}
}
