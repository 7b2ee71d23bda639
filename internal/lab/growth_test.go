package lab_test

import (
	"fmt"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

func TestGrowthMatchesTheSizeThatEtcdReports(t *testing.T) {
	t.Parallel()
	ctx, cluster := labtest.Context(t), labtest.Start(t, 1)
	sandbox, neighbour := labtest.SandboxOn(t, cluster), labtest.SandboxOn(t, cluster)
	client := labtest.Client(t, sandbox)
	size := func() float64 {
		must.Get(client.Defragment(ctx, cluster.Endpoints()[0])) // It commits, and leaves no free page.
		return float64(must.Get(client.Status(ctx, cluster.Endpoints()[0])).DbSizeInUse)
	}
	must.Get(client.Put(ctx, sandbox.Prefix+"before", strings.Repeat("x", 100_000)))
	before, since := size(), must.Get(sandbox.Revision(ctx))
	for range 20 {
		var puts []clientv3.Op
		for i := range 100 {
			puts = append(puts, clientv3.OpPut(fmt.Sprint(sandbox.Prefix, "key/", i), "value"))
		}
		must.Get(client.Txn(ctx).Then(puts...).Commit())
		must.Get(client.Delete(ctx, sandbox.Prefix+"key/", clientv3.WithPrefix()))
	}
	reported := size() - before
	must.Get(client.Put(ctx, neighbour.Prefix+"key", strings.Repeat("x", 100_000)))

	// etcd leaves a tenth of each page empty.
	if got := must.Get(sandbox.Growth(ctx, since, 1)); got < 0.8*reported || got > reported {
		t.Errorf("the growth is %.0f bytes, and etcd reports %.0f", got, reported)
	}
	const many = 8000 // Only half of the history is replayed for that many operations.
	if got := many * must.Get(sandbox.Growth(ctx, since, many)); got < 0.7*reported || got > 1.1*reported {
		t.Errorf("the growth is estimated at %.0f bytes, and etcd reports %.0f", got, reported)
	}
}
