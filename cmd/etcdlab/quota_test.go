package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

const smallQuota = 64 << 20

// smallCluster is somebody's cluster, with a small quota.
type smallCluster struct {
	*lab.Lab
	t     *testing.T
	owner *clientv3.Client
}

func onSmallClusters(t *testing.T, test func(*testing.T, smallCluster)) {
	t.Parallel()
	run := func(t *testing.T, etcdBin string) {
		l := labtest.Open(t, lab.Config{EtcdBin: etcdBin, Quota: smallQuota})
		test(t, smallCluster{l, t, labtest.Client(t, labtest.SandboxOn(t, l))})
	}
	t.Run("built-in", func(t *testing.T) { t.Parallel(); run(t, "") })
	t.Run("older", func(t *testing.T) {
		skipIfShort(t, "repeats the test on a second etcd")
		t.Parallel()
		run(t, labtest.OlderEtcd(t))
	})
}

// size asks for a snapshot first, which makes etcd commit the writes that it has gathered.
func (c smallCluster) size() int64 {
	ctx := labtest.Context(c.t)
	snapshot := must.Get(c.owner.Snapshot(ctx))
	defer snapshot.Close()
	must.Get(io.Copy(io.Discard, snapshot))
	return must.Get(c.owner.Status(ctx, c.Endpoints()[0])).DbSize
}

func (c smallCluster) fill(mebibytes int) {
	for i := range 4 * mebibytes {
		must.Get(c.owner.Put(labtest.Context(c.t), fmt.Sprint("theirs/", i), strings.Repeat("v", 256<<10)))
	}
}

func flood(t *testing.T, endpoint string, flags ...string) *program {
	return start(t, append([]string{"bench", "kv", "--endpoints", endpoint, "--op=put", "--threads=100", "--value-size=4096", "--duration=20s"}, flags...)...)
}

func TestARunAddsAtMostATenthOfTheQuota(t *testing.T) {
	skipIfShort(t, "floods etcd twice")
	onSmallClusters(t, func(t *testing.T, c smallCluster) {
		for _, endpoint := range []string{c.Endpoints()[0], must.Get(c.StartProxy(labtest.Context(t)))} {
			before := c.size()
			flooded := flood(t, endpoint, "--format=json").expect(exitInconclusive, "its quota is 64 MiB", "raise --max-db-growth")
			if out := flooded.stdout.String(); !strings.Contains(out, `"throughput": {`) || !strings.Contains(out, "The figures cover only") {
				t.Errorf("the figures so far are missing, or not marked:\n%s", out)
			}
			grown := c.size() - before
			t.Logf("the database grew by %d KiB", grown>>10)
			if grown > smallQuota/10 || grown < smallQuota/100 {
				t.Errorf("the database grew by %d bytes", grown)
			}
		}
		if left := must.Get(c.owner.Get(labtest.Context(t), lab.DefaultPrefix, clientv3.WithPrefix(), clientv3.WithCountOnly())).Count; left > 0 {
			t.Errorf("%d keys are left", left)
		}
	})
}

func TestARunStopsBelowHalfOfTheQuotaUnlessThatIsRaised(t *testing.T) {
	skipIfShort(t, "writes over 30 MiB")
	onSmallClusters(t, func(t *testing.T, c smallCluster) {
		endpoint := c.Endpoints()[0]
		c.fill(20)
		flood(t, endpoint, "--max-db-growth=1GiB").expect(exitInconclusive, "past 32 MiB", "raise --max-db-size")
		if size := c.size(); size > smallQuota/2 {
			t.Errorf("the database holds %d bytes", size)
		}
		c.fill(12)
		before := c.size()
		flood(t, endpoint).expect(exitInconclusive, "writes to none that is past 32 MiB", "raise --max-db-size")
		if size := c.size(); size != before {
			t.Errorf("a refused run took the database from %d to %d bytes", before, size)
		}
		start(t, "bench", "locks", "--endpoints", endpoint, "--lock=queue", "--threads=2", "--trials=1", "--max-db-size=60MiB").expect(exitOK)
	})
}

// A command that speaks TLS, or goes round its link, can be seen only by polling.
func TestTheGuardSeesTheWritesOfOtherProcesses(t *testing.T) {
	onSmallClusters(t, func(t *testing.T, c smallCluster) {
		l := labtest.Open(t, lab.Config{Endpoints: c.Endpoints()})
		c.fill(6)
		must.Get(await.Receive(labtest.Context(t), l.Full().Done()))
		if cause := context.Cause(l.Full()); !errors.Is(cause, lab.ErrFull) {
			t.Errorf("the cause is %v", cause)
		}
	})
}

func TestTheQuotaIsLearnedOverTLSByALimitedUser(t *testing.T) {
	skipIfShort(t, "runs a whole probe")
	onEachEtcd(t, func(t *testing.T, s secured) {
		start(t, append([]string{"probe"}, s.as("worker")...)...).expect(exitOK, "its quota is 2.0 GiB")
	})
}

func TestNoFlagTakesARunToAKnownQuota(t *testing.T) {
	t.Parallel()
	l := labtest.Open(t, lab.Config{Quota: 16 << 20})
	flood(t, l.Endpoints()[0], "--max-db-size=3GiB", "--max-db-growth=500MiB").expect(exitInconclusive, "no flag goes nearer to the quota")
	if _, err := l.Verify(labtest.Context(t), time.Minute); err != nil {
		t.Error(err)
	}
}

func TestEveryKindOfWriterIsStoppedAtTheLimit(t *testing.T) {
	skipIfShort(t, "runs two soaks and a benchmark")
	t.Parallel()
	const limit = 128 << 10
	for name, args := range map[string][]string{
		"processes of our own": {"check", "--soak=2m", "--subject=queue"},
		"a driver's soak":      {"check", "--soak=2m", "--driver", ourDriver("queue")},
		"a driver's load":      {"bench", "locks", "--threads=4", "--hold=0", "--duration=2m", "--driver", ourDriver("queue")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := labtest.Start(t, 1)
			c := smallCluster{l, t, labtest.Client(t, labtest.SandboxOn(t, l))}
			before := c.size()
			start(t, append(args, "--endpoints", l.Endpoints()[0], fmt.Sprint("--max-db-growth=", limit, "B"))...).expect(exitInconclusive, "raise --max-db-growth")
			if grown := c.size() - before; grown > limit {
				t.Errorf("the database grew by %d KiB", grown>>10)
			}
			expectEmpty(t, c.owner)
		})
	}
}
