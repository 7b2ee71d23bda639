package benchwatch

import (
	"context"
	"slices"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/bench/benchtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/report"
)

func TestWatchTimesEveryDelivery(t *testing.T) {
	t.Parallel()
	file := benchtest.Run(t, Command, "--watchers=1,7", "--streams=1,3", "--writes=10")
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	if len(file.Results) != 3 {
		t.Fatalf("got %d cases, but one watcher has no use for three streams", len(file.Results))
	}
	crowd := file.Results[2]
	benchtest.ExpectMetrics(t, crowd, "delivery_p50", "delivery_p99")
	if n := must.Get(crowd.Distributions["delivery"].Histogram()).TotalCount(); n != 7*10 || crowd.Params["streams"] != "3" {
		t.Errorf("%s timed %d deliveries", crowd.Params, n)
	}
}

// garbled delivers one write some other number of times than once.
func garbled(write string, times int) func(context.Context, *clientv3.Client, string) clientv3.WatchChan {
	return func(ctx context.Context, client *clientv3.Client, key string) clientv3.WatchChan {
		in, out := client.Watch(ctx, key), make(chan clientv3.WatchResponse, 100)
		go func() {
			defer close(out)
			for resp := range in {
				for _, event := range resp.Events {
					copies := 1
					if string(event.Kv.Value) == write {
						copies = times
					}
					out <- clientv3.WatchResponse{Events: slices.Repeat([]*clientv3.Event{event}, copies)}
				}
			}
		}()
		return out
	}
}

func TestWatchCatchesLostAndRepeatedEvents(t *testing.T) {
	t.Parallel()
	for _, result := range benchtest.RunCases(t, watchSection,
		Script{Watchers: 1, Streams: 1, Writes: 5, DeliveryLimit: time.Second, Watch: garbled("7", 0)}.Case(lab.Conditions{}),
		Script{Watchers: 2, Streams: 1, Writes: 5, DeliveryLimit: time.Second, Watch: garbled("20", 0)}.Case(lab.Conditions{}),
		Script{Watchers: 3, Streams: 1, Writes: 5, DeliveryLimit: time.Second, Watch: garbled("7", 2)}.Case(lab.Conditions{}),
	) {
		runnertest.ExpectCheck(t, result, "complete_in_order", report.Violated)
		if len(result.Metrics) > 0 {
			t.Errorf("%s has figures", result.Params)
		}
	}
}
