package scenarios

import (
	"context"
	"iter"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/discovery"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/report"
)

func TestOnlyACrashWaitsForTheLease(t *testing.T) {
	t.Parallel()
	file := runBench(t, discoveryBench, "--instances=4", "--watchers=3", "--ttl=4")
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	result := file.Results[0]
	runnertest.ExpectCheck(t, result, "converges", report.Held)
	expectMetrics(t, result, "appear", "leave")
	if crash := median(result, "crash_removal"); crash < 2 || crash < median(result, "leave") {
		t.Errorf("got %+v", result.Metrics)
	}
}

// deafTo is a registry whose followers miss every set that the rule picks.
func deafTo(rule func(before, now int) bool) registry {
	follow := func(ctx context.Context, client *clientv3.Client, service string) iter.Seq2[[]discovery.Instance, error] {
		return func(yield func([]discovery.Instance, error) bool) {
			before := 0
			for instances, err := range discovery.Follow(ctx, client, service) {
				if !rule(before, len(instances)) && !yield(instances, err) {
					return
				}
				before = len(instances)
			}
		}
	}
	return registry{ourRegistry.register, follow}
}

func TestDiscoveryCatchesAViewThatIsWrong(t *testing.T) {
	t.Parallel()
	results := runCases(t, discoverySection,
		fleet{deafTo(func(before, _ int) bool { return before > 0 }), 1, 2, time.Minute, 3 * time.Second}.asCase(),
		fleet{deafTo(func(before, now int) bool { return now < before }), 2, 2, time.Minute, 3 * time.Second}.asCase(),
	)
	for i, want := range []string{"lacks visitor-0", "surplus visitor-0"} {
		runnertest.ExpectCheck(t, results[i], "converges", report.Violated)
		if evidence := results[i].Checks["converges"].Evidence; !strings.Contains(evidence, want) {
			t.Errorf("got %q, want %q", evidence, want)
		}
	}
}
