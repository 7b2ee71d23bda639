package lab_test

import (
	"errors"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

func TestOnlyTheLabThatStartedEtcdCompactsIt(t *testing.T) {
	t.Parallel()
	ctx, own := labtest.Context(t), labtest.Start(t, 1)
	sandbox := labtest.SandboxOn(t, own)
	client := labtest.Client(t, sandbox)
	first := must.Get(client.Put(ctx, sandbox.Prefix, "")).Header.Revision
	for range 10 {
		must.Get(client.Put(ctx, sandbox.Prefix, ""))
	}
	compacted := func() bool {
		_, err := client.Get(ctx, sandbox.Prefix, clientv3.WithRev(first))
		return errors.Is(err, rpctypes.ErrCompacted)
	}

	guest := must.Get(lab.Open(ctx, lab.Config{Endpoints: own.Endpoints()}))
	defer guest.Close()
	if guest.Compact(ctx, 2); compacted() {
		t.Fatal("compacted somebody else's cluster")
	}
	go own.Compact(ctx, 2)
	labtest.Eventually(t, "the history is compacted", compacted)
}
