package scenarios

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/option"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"
)

var kvBench = Bench{
	Name:    "kv",
	Summary: "Measure throughput and latency of put, get, delete and compare-and-swap",
	Example: "etcdlab bench kv --op put,get --threads 1,10,100,1000 --duration 5s",
	Trials:  1,
	New: func() runner.Experiment {
		return &kvScenario{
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

type kvScenario struct {
	kvLoad
	ops     []operationName
	threads []int
}

// kvLoad is what all cases have in common.
type kvLoad struct {
	connections, keys, valueSize int
	duration                     time.Duration
}

func (s *kvScenario) Flags(flags *pflag.FlagSet) {
	flags.Var(option.OneOf(operationNames()...).List(&s.ops), "op", "requests to measure; txn is a compare-and-swap")
	flags.Var(option.Between(1, maxKVThreads).List(&s.threads), "threads", "callers, each with one request under way")
	flags.Var(option.UpTo(10*time.Minute).One(&s.duration), "duration", "time for which each trial is measured")
	flags.Var(option.Between(0, maxValueSize).One(&s.valueSize), "value-size", "bytes in a value")
	flags.Var(option.Between(1, maxConnections).One(&s.connections), "connections", "clients that the threads share")
}

func (s *kvScenario) Study(_ context.Context, setup runner.Setup) (runner.Study, error) {
	plan, err := s.Plan(setup.Trials)
	return runner.Study{Plans: []runner.Plan{plan}}, err
}

func (s *kvScenario) Plan(trials int) (runner.Plan, error) {
	if s.duration < shortestLoad {
		return runner.Plan{}, errors.New("so short a trial proves nothing; use --duration 100ms or more")
	}
	plan := runner.Plan{Section: s.section(), Trials: trials, Answer: concludeKV}
	for _, name := range s.ops {
		for _, threads := range s.threads {
			plan.Cases = append(plan.Cases, s.asCase(operations[slices.Index(operationNames(), name)], threads))
		}
	}
	return plan, nil
}

func (l kvLoad) asCase(op operation, threads int) runner.Case {
	return runner.Case{
		Params: report.Params{
			"op": string(op.name), "threads": strconv.Itoa(threads), "duration": l.duration.String(),
			"value_size": strconv.Itoa(l.valueSize), "connections": strconv.Itoa(l.connections),
		},
		Limit: 3*l.duration + 2*time.Minute,
		Run: func(ctx context.Context, t *runner.Trial) error {
			keys, err := l.newKeyspace(ctx, t, threads)
			if err != nil {
				return err
			}
			if _, err := keys.load(ctx, op, l.duration/10); err != nil {
				return fmt.Errorf("warming up: %w", err)
			}
			served, err := keys.load(ctx, op, l.duration)
			if err != nil {
				return err
			}
			judgement, err := keys.audit(ctx)
			if err != nil {
				return err
			}
			t.Check(runner.Property{Name: "replies_true"}, report.Held, judgement)
			t.Measure(runner.Higher("requests", report.Count), float64(served.requests.Load()))
			t.Measure(runner.Higher("throughput", report.PerSecond).Gated(), float64(served.requests.Load())/served.elapsed.Seconds())
			return t.Distribute("latency", served.latency)
		},
	}
}

func (s *kvScenario) section() report.Section {
	section := report.Section{
		Scenario: "kv",
		Title:    "Keys and values",
		About:    "Each thread sends one request after another, to keys of its own.",
		Params:   []string{"op", "threads", "duration", "value_size", "connections"},
		Tables: []report.Table{{Columns: []report.Column{
			{Heading: "requests", Metric: "requests"},
			{Heading: "rate", Metric: "throughput"},
			{Heading: "latency p50", Metric: "latency_p50"},
			{Heading: "p99", Metric: "latency_p99"},
			{Heading: "max", Metric: "latency_max", Stat: report.Max},
			{Heading: "replies true", Check: "replies_true"},
		}}},
		Charts: []report.Chart{{Kind: report.Percentiles, Title: "Latency of a request", Of: "latency"}},
	}
	if len(s.threads) > 1 {
		section.Charts = slices.Insert(section.Charts, 0,
			report.Chart{Kind: report.Lines, Title: "Requests a second", Of: "throughput", Against: "threads"})
	}
	return section
}

func concludeKV(results []report.Result) string {
	results = withMost(results, "threads")
	threads := results[0].Params["threads"]
	slices.SortFunc(results, byMedian("throughput"))
	rate := func(result report.Result) string {
		return fmt.Sprintf("%s for %s", report.PerSecond.Format(median(result, "throughput")), result.Params["op"])
	}
	if len(results) == 1 {
		return fmt.Sprintf("At --threads %s the rate was %s.", threads, rate(results[0]))
	}
	return fmt.Sprintf("At --threads %s the rates ran from %s to %s.", threads, rate(results[0]), rate(results[len(results)-1]))
}
