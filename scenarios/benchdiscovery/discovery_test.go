package benchdiscovery

import (
	"context"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/bench/benchtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

func TestOnlyACrashWaitsForTheLease(t *testing.T) {
	t.Parallel()
	file := benchtest.Run(t, Command, "--instances=4", "--watchers=3", "--ttl=4")
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	result := file.Results[0]
	runnertest.ExpectCheck(t, result, "converges", report.Held)
	benchtest.ExpectMetrics(t, result, "appear", "leave")
	if crash := bench.Median(result, "crash_removal"); crash < 2 || crash < bench.Median(result, "leave") {
		t.Errorf("got %+v", result.Metrics)
	}
}

// deafTo is a registry whose followers miss every set that the rule picks.
func deafTo(rule func(before, now int) bool) subject.Subject {
	sound := subject.BuiltIn().Named("discovery")
	deaf := sound
	deaf.Observe = func(ctx context.Context, via subject.Connection, service string) iter.Seq2[[]string, error] {
		return func(yield func([]string, error) bool) {
			before := 0
			for instances, err := range sound.Observe(ctx, via, service) {
				if !rule(before, len(instances)) && !yield(instances, err) {
					return
				}
				before = len(instances)
			}
		}
	}
	return deaf
}

func TestDiscoveryCatchesAViewThatIsWrong(t *testing.T) {
	t.Parallel()
	results := benchtest.RunCases(t, discoverySection,
		Script{Registry: deafTo(func(before, _ int) bool { return before > 0 }), Instances: 1, Watchers: 2, TTL: time.Minute, DeliveryLimit: 3 * time.Second}.Case(lab.Conditions{}),
		Script{Registry: deafTo(func(before, now int) bool { return now < before }), Instances: 2, Watchers: 2, TTL: time.Minute, DeliveryLimit: 3 * time.Second}.Case(lab.Conditions{}),
	)
	for i, want := range []string{"lacks visitor-0", "surplus visitor-0"} {
		runnertest.ExpectCheck(t, results[i], "converges", report.Violated)
		if evidence := results[i].Checks["converges"].Evidence; !strings.Contains(evidence, want) {
			t.Errorf("got %q, want %q", evidence, want)
		}
	}
}
