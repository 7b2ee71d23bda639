package scenarios

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/pflag"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/option"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

var watchBench = Bench{
	Name:    "watch",
	Summary: "Write a configuration key, and time how soon each watcher has it",
	Example: "etcdlab bench watch --watchers 10000 --streams 1,100",
	Trials:  1,
	New: func(subject.Catalogue) runner.Experiment {
		return &watchExperiment{watchers: []int{1, 100}, streams: []int{100}, writes: 100}
	},
}

const (
	maxWatchers = 50_000
	maxWrites   = 100_000
	// Untimed writes come first, to warm up, and last, in a burst that could get out of order.
	warmUpWrites, burstWrites = 5, 20
)

type watchExperiment struct {
	watchers, streams []int
	writes            int
}

func (e *watchExperiment) Flags(flags *pflag.FlagSet) {
	flags.Var(option.Between(1, maxWatchers).List(&e.watchers), "watchers", "watches on the key")
	flags.Var(option.Between(1, maxConnections).List(&e.streams), "streams", "most streams that the watchers share, each on its own connection")
	flags.Var(option.Between(1, maxWrites).One(&e.writes), "writes", "timed writes, each made once all watchers have the last")
}

func (e *watchExperiment) Study(_ context.Context, setup runner.Setup) (runner.Study, error) {
	plan := runner.Plan{Section: watchSection, Trials: setup.Trials, Answer: answerWatch}
	conditions := setup.Target.Conditions
	planned := map[[2]int]bool{}
	for _, watchers := range e.watchers {
		for _, streams := range e.streams {
			if streams = min(streams, watchers); !planned[[2]int{watchers, streams}] {
				planned[[2]int{watchers, streams}] = true
				plan.Cases = append(plan.Cases, fanOut{watchers, streams, e.writes, conditions.Scale(newsLimit), stockWatch}.asCase(conditions))
			}
		}
	}
	return runner.Study{Plans: []runner.Plan{plan}}, nil
}

// fanOut is one key with many watchers.
type fanOut struct {
	watchers, streams, writes int
	newsLimit                 time.Duration
	watch                     func(context.Context, *clientv3.Client, string) clientv3.WatchChan
}

// stockWatch returns once etcd has acknowledged the watch. A client has one stream for all of them.
func stockWatch(ctx context.Context, client *clientv3.Client, key string) clientv3.WatchChan {
	return client.Watch(ctx, key)
}

func (f fanOut) asCase(conditions lab.Conditions) runner.Case {
	perWrite := 50*time.Millisecond + 2*conditions.Commit() + time.Duration(f.watchers)*200*time.Microsecond
	return runner.Case{
		Params:      report.Params{"watchers": strconv.Itoa(f.watchers), "streams": strconv.Itoa(f.streams), "writes": strconv.Itoa(f.writes)},
		Limit:       min(conditions.Scale(time.Minute)+time.Duration(warmUpWrites+f.writes+burstWrites)*perWrite, longestTrial),
		Connections: f.streams + 2, Run: f.run,
	}
}

var watchSection = report.Section{
	Scenario: "watch",
	Title:    "Watched configuration",
	About:    "The time from the call that writes a key until a watcher has the event, over all watchers and writes.",
	Params:   []string{"watchers", "streams", "writes"},
	Tables: []report.Table{{Columns: []report.Column{
		{Heading: "delivery p50", Metric: "delivery_p50"},
		{Heading: "p99", Metric: "delivery_p99"},
		{Heading: "max", Metric: "delivery_max", Stat: report.Max},
		{Heading: "once, in order", Check: completeInOrder.Name, Explain: "Every watcher got every write exactly once, in the order of writing."},
	}}},
	Charts: []report.Chart{{Kind: report.Percentiles, Title: "Delivery of a write", Of: "delivery"}},
}

func answerWatch(results []report.Result) string {
	most := withMost(withMost(results, "watchers"), "streams")[0]
	return fmt.Sprintf("With %s on %s, half of the events arrived within %s of the write, and 99%% within %s. Every event came once and in order.",
		counted(most.Params["watchers"], "watcher"), counted(most.Params["streams"], "stream"),
		report.Seconds.Format(median(most, "delivery_p50")), report.Seconds.Format(median(most, "delivery_p99")))
}
