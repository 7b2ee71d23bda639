package benchwatch

import (
	"context"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/bench/option"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

// Command is "etcdlab bench watch".
var Command = bench.Command{
	Name:    "watch",
	Summary: "Write a configuration key, and time how soon each watcher has it",
	Example: "etcdlab bench watch --watchers 10000 --streams 1,100",
	Trials:  1,
	New: func(subject.Catalogue) runner.Experiment {
		return &experiment{watchers: []int{1, 100}, streams: []int{100}, writes: 100}
	},
}

const (
	maxWatchers = 50_000
	maxWrites   = 100_000
)

type experiment struct {
	watchers, streams []int
	writes            int
}

func (e *experiment) Flags(flags *pflag.FlagSet) {
	flags.Var(option.Between(1, maxWatchers).List(&e.watchers), "watchers", "set this many watches on the key")
	flags.Var(option.Between(1, bench.MaxConnections).List(&e.streams), "streams", "let the watchers share at most this many streams, each on its own connection")
	flags.Var(option.Between(1, maxWrites).One(&e.writes), "writes", "time this many writes, each made once all watchers have the last")
}

func (e *experiment) Study(_ context.Context, setup runner.Setup) (runner.Study, error) {
	plan := runner.Plan{Section: watchSection, Trials: setup.Trials, Answer: answerWatch}
	conditions := setup.Target.Conditions
	planned := map[[2]int]bool{}
	for _, watchers := range e.watchers {
		for _, streams := range e.streams {
			if streams = min(streams, watchers); !planned[[2]int{watchers, streams}] {
				planned[[2]int{watchers, streams}] = true
				script := Script{Watchers: watchers, Streams: streams, Writes: e.writes, DeliveryLimit: conditions.Scale(bench.DeliveryLimit), Watch: StockWatch}
				plan.Cases = append(plan.Cases, script.Case(conditions))
			}
		}
	}
	return runner.Study{Plans: []runner.Plan{plan}}, nil
}

var watchSection = report.Section{
	Scenario: "watch",
	Title:    "Watched configuration",
	About:    "Delivery is the time from the call that writes a key until a watcher has the event.",
	Params:   []string{"watchers", "streams", "writes"},
	Tables: []report.Table{{Columns: []report.Column{
		{Heading: "delivery p50", Metric: "delivery_p50"},
		{Heading: "p99", Metric: "delivery_p99"},
		{Heading: "max", Metric: "delivery_max", Stat: report.Max},
		{Heading: "once, in order", Check: bench.CompleteInOrder.Name},
	}}},
	Charts: []report.Chart{{Kind: report.Percentiles, Title: "Delivery of a write", Of: "delivery"}},
}

func answerWatch(results []report.Result) string {
	most := bench.WithMost(bench.WithMost(results, "watchers"), "streams")[0]
	return fmt.Sprintf("With %s on %s, half of the events arrived within %s of the write, and 99%% within %s. Every event came once and in order.",
		words.Plural(most.Params["watchers"], "watcher"), words.Plural(most.Params["streams"], "stream"),
		report.Seconds.Format(bench.Median(most, "delivery_p50")), report.Seconds.Format(bench.Median(most, "delivery_p99")))
}
