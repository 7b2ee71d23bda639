package scenarios

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/load"
	"github.com/etcdlab/etcdlab/internal/option"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

var kvBench = Bench{
	Name:    "kv",
	Summary: "Measure throughput and latency of put, get, delete and compare-and-swap",
	Example: "etcdlab bench kv --op put,get --threads 1,10,100,1000 --duration 5s",
	Trials:  1,
	New: func(subject.Catalogue) runner.Experiment {
		return &kvExperiment{
			ops: operationNames(), threads: []int{1, 100},
			kvLoad: kvLoad{connections: 1, keys: 10_000, valueSize: 256, duration: time.Second},
		}
	},
}

const (
	maxKVThreads = 1000
	maxValueSize = 4096
	shortestLoad = 100 * time.Millisecond
)

var errShortLoad = errors.New("so short a trial proves nothing; use --duration 100ms or more")

type kvExperiment struct {
	kvLoad
	ops     []operationName
	threads []int
}

// kvLoad is what all cases have in common.
type kvLoad struct {
	connections, keys, valueSize int
	duration                     time.Duration
}

func (e *kvExperiment) Flags(flags *pflag.FlagSet) {
	flags.Var(option.OneOf(operationNames()...).List(&e.ops), "op", "requests to measure; txn is a compare-and-swap")
	flags.Var(option.Between(1, maxKVThreads).List(&e.threads), "threads", "callers, each with one request under way")
	flags.Var(option.UpTo(10*time.Minute).One(&e.duration), "duration", "time for which each trial is measured")
	flags.Var(option.Between(0, maxValueSize).One(&e.valueSize), "value-size", "bytes in a value")
	flags.Var(option.Between(1, maxConnections).One(&e.connections), "connections", "clients that the threads share")
}

func (e *kvExperiment) Study(_ context.Context, setup runner.Setup) (runner.Study, error) {
	if e.duration < shortestLoad {
		return runner.Study{}, errShortLoad
	}
	plan := runner.Plan{Section: e.section(), Trials: setup.Trials, Answer: answerKV}
	for _, name := range e.ops {
		for _, threads := range e.threads {
			plan.Cases = append(plan.Cases, e.asCase(operations[slices.Index(operationNames(), name)], threads, setup.Target.Conditions))
		}
	}
	return runner.Study{Plans: []runner.Plan{plan}}, nil
}

func (l kvLoad) asCase(op operation, threads int, conditions lab.Conditions) runner.Case {
	return runner.Case{
		Params: report.Params{
			"op": string(op.name), "threads": strconv.Itoa(threads), "duration": l.duration.String(),
			"value_size": strconv.Itoa(l.valueSize), "connections": strconv.Itoa(l.connections),
		},
		Limit:       3*l.duration + conditions.Scale(2*time.Minute) + time.Duration(4*l.keys/fillBatch)*conditions.Commit(),
		Connections: min(l.connections, threads) + 2,
		Run:         func(ctx context.Context, t *runner.Trial) error { return l.run(ctx, t, op, threads) },
	}
}

// run warms up, times the requests, and then reads the keys back to see whether the replies were true.
func (l kvLoad) run(ctx context.Context, t *runner.Trial, op operation, threads int) error {
	keys, err := l.newKeyspace(ctx, t, threads)
	if err != nil {
		return err
	}
	served, err := keys.load(ctx, op, l.duration/10)
	if err == nil {
		var timed load.Result
		// If the lab stops the writes before any was timed, the warm-up's figures are all that there is.
		if timed, err = keys.load(ctx, op, l.duration); timed.Count > 0 {
			served = timed
		}
	}
	if errors.Is(err, lab.ErrFull) {
		err = endedEarly(t, served, err)
	}
	if err != nil {
		return err
	}
	judgement, err := keys.audit(ctx)
	if err != nil {
		return err
	}
	t.Check(repliesTrue, report.Held, judgement)
	t.Measure(runner.Higher("requests", report.Count), float64(served.Count))
	t.Measure(runner.Higher("throughput", report.PerSecond).Gated(), served.Rate())
	return t.Distribute("latency", served.Waits)
}

func (e *kvExperiment) section() report.Section {
	section := report.Section{
		Scenario: "kv",
		Title:    "Keys and values",
		About:    "Each thread sends one request after another, to keys of its own.",
		Params:   []string{"op", "threads", "duration", "value_size", "connections"},
		Tables: []report.Table{{Columns: []report.Column{
			{Heading: "requests", Metric: "requests"},
			{Heading: "rate", Metric: "throughput", Explain: "Requests a second."},
			{Heading: "latency p50", Metric: "latency_p50"},
			{Heading: "p99", Metric: "latency_p99"},
			{Heading: "max", Metric: "latency_max", Stat: report.Max},
			{Heading: "replies true", Check: repliesTrue.Name, Explain: "Every reply fitted those before it, and every key ended as its replies had said."},
		}}},
		Charts: []report.Chart{{Kind: report.Percentiles, Title: "Latency of a request", Of: "latency"}},
	}
	if len(e.threads) > 1 {
		section.Charts = slices.Insert(section.Charts, 0,
			report.Chart{Kind: report.Lines, Title: "Requests a second", Of: "throughput", Against: "threads"})
	}
	return section
}

func answerKV(results []report.Result) string {
	results = withMost(results, "threads")
	var rates []string
	for _, result := range results {
		rates = append(rates, report.PerSecond.Format(median(result, "throughput"))+" for "+result.Params["op"])
	}
	slowest := slices.MaxFunc(results, byMedian("latency_p99"))
	return fmt.Sprintf("With %s, etcd served %s. Of each kind, 99%% of the requests were answered within %s.",
		counted(results[0].Params["threads"], "thread"), and(rates), report.Seconds.Format(median(slowest, "latency_p99")))
}
