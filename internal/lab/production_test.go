package lab_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

func TestStalledDiskHoldsWritesUntilItResumes(t *testing.T) {
	needsLinux(t)
	onBothEtcds(t, func(t *testing.T, etcdBin string) {
		ctx, l := labtest.Context(t), labtest.Open(t, lab.Config{EtcdBin: etcdBin, DiskStalls: true})
		sandbox, m := labtest.SandboxOn(t, l), l.Members()[0]
		client := labtest.Client(t, sandbox)
		must.Get(m.StallDisk(ctx))
		briefly, cancel := context.WithTimeout(ctx, 500*ms)
		defer cancel()
		if _, err := client.Put(briefly, sandbox.Prefix, ""); err == nil {
			t.Error("a write passed the stalled disk")
		}
		briefly, cancel = context.WithTimeout(ctx, 500*ms)
		defer cancel()
		if l.Ping(briefly) == nil {
			t.Error("a ping did not notice the stalled disk")
		}
		must.Get(m.ResumeDisk(ctx))
		must.Get(client.Put(ctx, sandbox.Prefix, ""))
	})
}

func TestRestoreBringsBackWhatWasDeleted(t *testing.T) {
	onBothEtcds(t, func(t *testing.T, etcdBin string) {
		ctx, l := labtest.Context(t), labtest.Open(t, lab.Config{EtcdBin: etcdBin})
		sandbox := labtest.SandboxOn(t, l)
		client := labtest.Client(t, sandbox)
		lease := must.Get(client.Grant(ctx, 600)).ID
		revision := must.Get(client.Put(ctx, sandbox.Prefix, "old", clientv3.WithLease(lease))).Header.Revision
		backup := must.Get(l.Snapshot(ctx))
		must.Get(client.Revoke(ctx, lease))
		must.Get(l.Restore(ctx, backup))
		if got := must.Get(client.Get(ctx, sandbox.Prefix)); len(got.Kvs) != 1 || got.Header.Revision != revision {
			t.Errorf("got %v, want the key at revision %d", got, revision)
		}
		must.Get(client.KeepAliveOnce(ctx, lease))
		if got := must.Get(client.Put(ctx, sandbox.Prefix, "new")).Header.Revision; got != revision+1 || l.Healthy().Err() != nil {
			t.Errorf("the next write got revision %d; the lab's trouble: %v", got, context.Cause(l.Healthy()))
		}
	})
}

func TestLabWorksThroughAProxyAndSeesEtcdDieBehindIt(t *testing.T) {
	onBothEtcds(t, func(t *testing.T, etcdBin string) {
		ctx, own := labtest.Context(t), labtest.Open(t, lab.Config{EtcdBin: etcdBin})
		l := labtest.Open(t, lab.Config{Endpoints: []string{must.Get(own.StartProxy(ctx))}})
		if cluster := must.Get(l.Describe(ctx)); !cluster.Proxy || cluster.Members != 0 || cluster.ID == "" || cluster.Version == "" {
			t.Errorf("got %+v", cluster)
		}
		must.Get(l.Verify(ctx, 5*time.Second))
		must.Get(l.Term(ctx))
		must.Get(own.Members()[0].Kill())
		must.Get(await.Receive(ctx, l.Healthy().Done()))
	})
}

func TestClientsLogInAndOutliveTheirTokens(t *testing.T) {
	t.Parallel()
	ctx, l := labtest.Context(t), labtest.Open(t, lab.Config{Passwords: true, TokenTTL: 3 * time.Second})
	sandbox := labtest.SandboxOn(t, l)
	stranger := must.Get(clientv3.New(clientv3.Config{Endpoints: l.Endpoints()}))
	defer stranger.Close()
	if _, err := pb.NewKVClient(stranger.ActiveConnection()).Put(ctx, &pb.PutRequest{Key: []byte("k")}); !errors.Is(err, rpctypes.ErrGRPCUserEmpty) {
		t.Errorf("without a password, got %v", err)
	}
	clients := []*clientv3.Client{labtest.Client(t, sandbox), labtest.Client(t, sandbox, l.Instrument())}
	time.Sleep(3 * time.Second)
	for _, client := range clients {
		if created := <-client.Watch(ctx, sandbox.Prefix, clientv3.WithCreatedNotify()); !created.Created || created.Err() != nil {
			t.Errorf("the watch got %+v", created)
		}
		must.Get(client.Put(ctx, sandbox.Prefix, ""))
	}
	must.Get(l.Leader(ctx))
	if cluster := must.Get(l.Describe(ctx)); cluster.Auth != "password" {
		t.Errorf("got %+v", cluster)
	}
}

// Each login is an entry in the Raft log.
func TestSubjectsShareNoLogin(t *testing.T) {
	t.Parallel()
	ctx, l := labtest.Context(t), labtest.Open(t, lab.Config{Passwords: true})
	sandbox, m := labtest.SandboxOn(t, l), must.Get(l.Leader(ctx))
	before := m.Status(ctx).Committed
	for range 3 {
		labtest.Client(t, sandbox)
	}
	labtest.Eventually(t, "etcd has logged all three in", func() bool { return m.Status(ctx).Committed >= before+3 })
}

func TestAnInstrumentLogsInOnceWhenManyRequestsFindItsTokenExpired(t *testing.T) {
	t.Parallel()
	ctx, l := labtest.Context(t), labtest.Open(t, lab.Config{Passwords: true, TokenTTL: 3 * time.Second})
	sandbox, m := labtest.SandboxOn(t, l), must.Get(l.Leader(ctx))
	client := labtest.Client(t, sandbox, l.Instrument())
	time.Sleep(3 * time.Second)
	committed := func() (index uint64) {
		labtest.Eventually(t, "the member answers", func() bool { index = m.Status(ctx).Committed; return index > 0 })
		return index
	}
	before := committed()
	var reads sync.WaitGroup
	for range 64 {
		reads.Go(func() { must.Get(client.Get(ctx, sandbox.Prefix)) })
	}
	reads.Wait()
	if logins := committed() - before; logins > 20 {
		t.Errorf("etcd checked %d passwords", logins)
	}
}
