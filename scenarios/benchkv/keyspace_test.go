package benchkv

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/bench/benchtest"
	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/report"
)

func TestMain(m *testing.M) { labtest.Main(m) }

// hollowKV acknowledges every request, and does nothing.
type hollowKV struct{ clientv3.KV }

var hollowRevision atomic.Int64

func (hollowKV) Put(context.Context, string, string, ...clientv3.OpOption) (*clientv3.PutResponse, error) {
	return &clientv3.PutResponse{Header: &pb.ResponseHeader{Revision: 1<<40 + hollowRevision.Add(1)}}, nil
}

func (hollowKV) Get(context.Context, string, ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	return &clientv3.GetResponse{Header: &pb.ResponseHeader{Revision: 1 << 40}}, nil
}

func (hollowKV) Delete(context.Context, string, ...clientv3.OpOption) (*clientv3.DeleteResponse, error) {
	return &clientv3.DeleteResponse{Deleted: 1}, nil
}

func (kv hollowKV) Txn(ctx context.Context) clientv3.Txn { return hollowTxn{kv.KV.Txn(ctx)} }

type hollowTxn struct{ clientv3.Txn }

func (txn hollowTxn) If(...clientv3.Cmp) clientv3.Txn  { return txn }
func (txn hollowTxn) Then(...clientv3.Op) clientv3.Txn { return txn.Txn }

func TestKVAcceptsOnlyTrueReplies(t *testing.T) {
	t.Parallel()
	cluster := labtest.Start(t, 1) // its load would hold up the leases of other tests
	script := Script{Threads: 3, Connections: 2, Keys: 60, ValueSize: 8, Duration: 100 * time.Millisecond}
	plan := runner.Plan{Section: report.Section{Scenario: "kv"}, Trials: 1}
	for _, op := range Operations {
		hollow := &Operation{name: "hollow-" + op.name, consumes: op.consumes, send: func(ctx context.Context, kv clientv3.KV, k *ownKey) error {
			return op.send(ctx, hollowKV{kv}, k)
		}}
		for _, script.Operation = range []*Operation{op, hollow} {
			plan.Cases = append(plan.Cases, script.Case(lab.Conditions{}))
		}
	}
	results := runnertest.RunStudy(t, cluster, runner.Study{Plans: []runner.Plan{plan}}).Results
	if len(results) != len(plan.Cases) {
		t.Fatalf("got %d results", len(results))
	}
	for i, result := range results {
		runnertest.ExpectCheck(t, result, "replies_true", []report.Verdict{report.Held, report.Violated}[i%2])
		for _, name := range []string{"throughput", "latency_p50", "latency_p99"} {
			if i%2 == 0 && !(report.Median.Of(result.Metrics[name].Samples) > 0) {
				t.Errorf("%s: %s is %+v", result.Params, name, result.Metrics[name])
			}
		}
	}
}

func TestWorkersPutTheirKeysBackTogether(t *testing.T) {
	t.Parallel()
	script := Script{Operation: Operations[3], Workers: 2, Threads: 10, Connections: 1, Keys: 200, Duration: 5 * time.Second}
	plan := runner.Plan{Section: report.Section{Scenario: "kv"}, Trials: 1, Cases: []runner.Case{script.Case(lab.Conditions{})}}
	result := runnertest.RunAsWorkers(t, labtest.Start(t, 1), script.Workers, plan).Results[0]
	runnertest.ExpectCheck(t, result, "replies_true", report.Held)
	if deleted := report.Sum.Of(result.Metrics["requests"].Samples); !(deleted > float64(script.Keys)) ||
		deleted != float64(result.Workers[0].Operations+result.Workers[1].Operations) {
		t.Errorf("%v keys were deleted, with the shares %+v", deleted, result.Workers)
	}
}

// BenchmarkPutAgainstBareLoop reports the rate of "bench kv --op put" as a share of that of a loop
// which has no lab, lease, clock or check. The two take turns; run it with -benchtime 10x.
func BenchmarkPutAgainstBareLoop(b *testing.B) {
	for _, threads := range []int{1, 100} {
		b.Run(fmt.Sprint("threads=", threads), func(b *testing.B) {
			script := Script{Threads: threads, Connections: 1, Keys: 10_000, ValueSize: 256, Duration: 500 * time.Millisecond}
			cluster := labtest.Start(b, 1)
			trial := &runner.Trial{Sandbox: labtest.SandboxOn(b, cluster)}
			keys := must.Get(script.newKeyspace(b.Context(), trial))
			client := must.Get(clientv3.New(clientv3.Config{Endpoints: cluster.Endpoints()}))
			defer client.Close()
			var shares []float64
			for b.Loop() {
				ours, _, err := keys.load(b.Context(), trial, Operations[0], script.Duration)
				if err != nil {
					b.Fatal(err)
				}
				shares = append(shares, ours.Rate()/barePuts(client, script, threads))
			}
			b.ReportMetric(report.Median.Of(shares), "ours/bare")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func barePuts(client *clientv3.Client, script Script, threads int) (perSecond float64) {
	var puts atomic.Int64
	var running sync.WaitGroup
	start, value := time.Now(), strings.Repeat("v", script.ValueSize)
	for thread := range threads {
		running.Go(func() {
			for i := thread; time.Since(start) < script.Duration; i += threads {
				must.Get(client.Put(context.Background(), fmt.Sprint("bare/", i%script.Keys), value))
				puts.Add(1)
			}
		})
	}
	running.Wait()
	return float64(puts.Load()) / time.Since(start).Seconds()
}

func TestOverloadIsSaidAndItsBacklogIsCounted(t *testing.T) {
	t.Parallel()
	slow := &Operation{name: "slow", send: func(ctx context.Context, _ clientv3.KV, _ *ownKey) error {
		return await.Sleep(ctx, 50*time.Millisecond)
	}}
	script := Script{Operation: slow, Threads: 1, Connections: 1, Keys: 10, Duration: 500 * time.Millisecond, Rate: 200}
	file := benchtest.RunPlan(t, labtest.Shared(), runner.Plan{Trials: 1, Answer: answerKV, Cases: []runner.Case{script.Case(lab.Conditions{})}})
	if counted := must.Get(file.Results[0].Distributions["latency"].Histogram()).TotalCount(); counted != 100 || !strings.Contains(file.Sections[0].Answer, "overloaded slow") {
		t.Errorf("%d of 100 arrivals were counted; %s", counted, file.Sections[0].Answer)
	}
}

func TestFalseReplyStandsThoughTheTrialThenBreaks(t *testing.T) {
	t.Parallel()
	lying := &Operation{name: "lying", send: func(_ context.Context, _ clientv3.KV, k *ownKey) error {
		k.Expect(false)
		return errors.New("the connection broke")
	}}
	script := Script{Operation: lying, Threads: 1, Connections: 1, Keys: 10, Duration: time.Second}
	runnertest.ExpectCheck(t, benchtest.RunCases(t, report.Section{}, script.Case(lab.Conditions{}))[0], "replies_true", report.Violated)
}
