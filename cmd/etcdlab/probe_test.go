package main

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
)

// The delays differ by factors of two or more, and are long, so that a busy machine cannot make one look like another.
func TestProbeTellsTheDelaysApartAndItsFlagsStartATwin(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" || testing.Short() {
		t.Skip("needs Linux, and takes 20 s")
	}
	conditions := lab.Conditions{RTT: 160 * time.Millisecond, PeerRTT: 60 * time.Millisecond, FSync: 25 * time.Millisecond, ElectionTimeout: 2500 * time.Millisecond}
	l, out := labtest.Open(t, lab.Config{Members: 3, Conditions: conditions}), filepath.Join(t.TempDir(), "probe.json")
	p := start(t, "probe", "--endpoints", must.Get(l.Leader(labtest.Context(t))).Endpoint, "--out", out).expect(exitOK)
	metrics := must.Get(report.Load(out)).Results[0].Metrics
	for name, want := range map[string]time.Duration{
		"rtt": conditions.RTT, "peer_rtt": conditions.PeerRTT, "commit": conditions.RTT + conditions.PeerRTT + conditions.FSync, "shortest_ttl": 4 * time.Second,
	} {
		if got := metrics[name].Samples[0]; got < 0.6*want.Seconds() || got > 1.9*want.Seconds() {
			t.Errorf("%s is %.3f s, want about %v", name, got, want)
		}
	}
	if got := metrics["fsync"].Samples[0]; got < conditions.FSync.Seconds()/3 || got > conditions.RTT.Seconds() {
		t.Errorf("fsync is %.3f s, want about %v", got, conditions.FSync)
	}
	client := labtest.Client(t, labtest.SandboxOn(t, l))
	if left := must.Get(client.Get(labtest.Context(t), lab.DefaultPrefix, clientv3.WithPrefix())); len(left.Kvs) > 0 || left.Header.Revision > 200 {
		t.Errorf("probing left %v", left)
	}

	lines := strings.Split(strings.TrimSpace(p.stdout.String()), "\n")
	flags := lines[len(lines)-1]
	if !strings.HasPrefix(flags, "--members 3 --rtt ") || !strings.HasSuffix(flags, "--election-timeout 2.7s") {
		t.Fatalf("the last line is %q", flags)
	}
	twin := start(t, slices.Concat([]string{"up", "--port=0"}, strings.Fields(flags))...)
	twin.awaitMessage("etcd is up")
	_ = twin.Process.Signal(os.Interrupt)
	twin.expect(exitOK)
}

func TestResultsRecordTheConditions(t *testing.T) {
	t.Parallel()
	out := filepath.Join(t.TempDir(), "locks.json")
	start(t, "bench", "locks", "--lock=queue", "--threads=1", "--iterations=2", "--trials=1", "--rtt=10ms", "--heartbeat=50ms", "--out", out).expect(exitOK)
	file := must.Get(report.Load(out))
	if got := file.Env.Conditions; len(got) != 2 || got[0].Name != "rtt" || got[0].Asked != 0.01 || got[0].Measured == 0 || got[1].Name != "heartbeat" {
		t.Errorf("the conditions were recorded as %+v", got)
	}
	if wait := file.Results[0].Metrics["wait_max"].Samples[0]; wait < 0.01 {
		t.Errorf("the lock was taken in %v s, which is less than a round trip", wait)
	}
}

func TestConditionsAreSaidAsTheyAre(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("needs a tmpfs")
	}
	inMemory, out := must.Get(os.MkdirTemp("/dev/shm", "")), filepath.Join(t.TempDir(), "kv.json")
	defer os.RemoveAll(inMemory)
	p := startIn(t, inMemory, "bench", "locks", "--lock=queue", "--threads=1", "--iterations=2", "--peer-rtt=10ms", "--out", out)
	said := p.expect(exitOK, "--peer-rtt adds nothing").stdout.String()
	if env := must.Get(report.Load(out)).Env; len(env.Conditions) > 0 || env.Storage != report.InMemory || !strings.Contains(said, "fsync is free") {
		t.Errorf("recorded %+v, and said:\n%s", env, said)
	}
}

func TestConditionsAreRefusedWhereTheyCannotApply(t *testing.T) {
	t.Parallel()
	start(t, "bench", "kv", "--endpoints=127.0.0.1:1", "--rtt=1ms").expect(exitUsage, "leave out --endpoints")
	start(t, "up", "--heartbeat=300ms", "--election-timeout=1s").expect(exitUsage, "at least 5 heartbeats")
	start(t, "bench", "kv", "--max-db-size=1GiB").expect(exitUsage, "name one with --endpoints")
	start(t, "probe").expect(exitUsage, "--endpoints")
}
