package benchkv

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/bench/option"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

// Command is "etcdlab bench kv".
var Command = bench.Command{
	Name:      "kv",
	Summary:   "Measure throughput and latency of put, get, delete and compare-and-swap",
	Example:   "etcdlab bench kv --op put,get --threads 1,10,100,1000 --duration 5s",
	Trials:    1,
	ManyHosts: true,
	New: func(subject.Catalogue) runner.Experiment {
		return &experiment{
			ops: Operations, threads: []int{1, 100},
			script: Script{Connections: 1, Keys: 10_000, ValueSize: 256, Duration: time.Second},
		}
	},
}

const (
	maxKVThreads = 1000
	maxValueSize = 4096
)

type experiment struct {
	// script is what all cases have in common.
	script  Script
	ops     []*Operation
	threads []int
}

func (e *experiment) Flags(flags *pflag.FlagSet) {
	flags.Var(option.OneOf(Operations...).List(&e.ops), "op", "measure these requests; txn is a compare-and-swap")
	flags.Var(option.Between(1, maxKVThreads).List(&e.threads), "threads", "run this many callers, each with one request under way")
	flags.Var(option.UpTo(10*time.Minute).One(&e.script.Duration), "duration", "measure each trial for this long")
	flags.Var(option.Decimal(0.01, bench.MaxRate).One(&e.script.Rate), "rate", "send this many requests a second, and count latency from when each was due")
	flags.Var(option.Between(0, maxValueSize).One(&e.script.ValueSize), "value-size", "write values of this many bytes")
	flags.Var(option.Between(1, bench.MaxConnections).One(&e.script.Connections), "connections", "let the threads share this many clients")
}

func (e *experiment) Study(_ context.Context, setup runner.Setup) (runner.Study, error) {
	if e.script.Duration < bench.ShortestLoad {
		return runner.Study{}, bench.ErrShortLoad
	}
	if e.script.Rate > 0 && e.script.Duration.Seconds()*e.script.Rate <= 1 {
		return runner.Study{}, errors.New("a trial would end after one request, which proves nothing; raise --rate or --duration")
	}
	e.script.Workers = setup.Workers
	plan := runner.Plan{Section: e.section(), Trials: setup.Trials, Answer: answerKV}
	script := e.script
	for _, script.Operation = range e.ops {
		for _, script.Threads = range e.threads {
			plan.Cases = append(plan.Cases, script.Case(setup.Target.Conditions))
		}
	}
	return runner.Study{Plans: []runner.Plan{plan}}, nil
}

func (e *experiment) section() report.Section {
	section := report.Section{
		Scenario: "kv",
		Title:    "Keys and values",
		About:    "Each thread sends one request after another, to keys of its own.",
		Params:   []string{"op", runner.WorkersParam, "threads", "duration", "value_size", "connections", "rate"},
		Tables: []report.Table{{Columns: []report.Column{
			{Heading: "requests", Metric: "requests"},
			{Heading: "rate", Metric: "throughput"},
			{Heading: "latency p50", Metric: "latency_p50"},
			{Heading: "p99", Metric: "latency_p99"},
			{Heading: "max", Metric: "latency_max", Stat: report.Max},
			{Heading: "replies true", Check: bench.RepliesTrue.Name, Explain: "Each reply fitted those before it, and each key ended as its replies said."},
		}}},
		Charts: []report.Chart{{Kind: report.Percentiles, Title: "Latency of a request", Of: "latency"}},
	}
	if e.script.Rate > 0 {
		section.About = "Requests fall due at a fixed rate, and each latency counts from then. Each thread has keys of its own."
		bench.ShowOfferedRate(&section)
	}
	if len(e.threads) > 1 {
		section.Charts = slices.Insert(section.Charts, 0,
			report.Chart{Kind: report.Lines, Title: "Requests a second", Of: "throughput", Against: "threads"})
	}
	return section
}

func answerKV(results []report.Result) string {
	if overload := bench.AnswerOverload(results, "op"); overload != "" {
		return overload
	}
	results = bench.WithMost(results, "threads")
	var rates []string
	for _, result := range results {
		rates = append(rates, report.PerSecond.Format(bench.Median(result, "throughput"))+" for "+result.Params["op"])
	}
	slowest := slices.MaxFunc(results, bench.ByMedian("latency_p99"))
	return fmt.Sprintf("With %s, etcd served %s. The highest p99 latency in the table is %s.",
		bench.Callers(results[0]), words.And(rates), report.Seconds.Format(bench.Median(slowest, "latency_p99")))
}
