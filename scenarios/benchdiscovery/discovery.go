package benchdiscovery

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/bench/option"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// Command is "etcdlab bench discovery".
var Command = bench.Command{
	Name:    "discovery",
	Summary: "Time how soon every watcher sees an instance start, stop and crash",
	Example: "etcdlab bench discovery --instances 1000 --watchers 100 --ttl 5s",
	Trials:  3,
	New: func(c subject.Catalogue) runner.Experiment {
		return &experiment{registry: c.Named("discovery"), instances: []int{20}, watchers: []int{5}, ttls: bench.DefaultTTLs(2 * time.Second)}
	},
}

const (
	maxInstances = 5000
)

type experiment struct {
	registry            subject.Subject
	instances, watchers []int
	ttls                bench.TTLs
}

func (e *experiment) Flags(flags *pflag.FlagSet) {
	flags.Var(option.Between(1, maxInstances).List(&e.instances), "instances", "keep this many instances up throughout, each on its own lease")
	flags.Var(option.Between(1, bench.MaxConnections).List(&e.watchers), "watchers", "follow the service with this many watchers, each on its own connection")
	e.ttls.Bind(flags)
}

func (e *experiment) Study(ctx context.Context, setup runner.Setup) (runner.Study, error) {
	ttls, err := e.ttls.Resolve(ctx, setup)
	if err != nil {
		return runner.Study{}, err
	}
	plan := runner.Plan{Section: discoverySection, Trials: setup.Trials, Answer: answerDiscovery}
	conditions := setup.Target.Conditions
	for _, ttl := range ttls {
		for _, instances := range e.instances {
			for _, watchers := range e.watchers {
				script := Script{Registry: e.registry, Instances: instances, Watchers: watchers, TTL: ttl, DeliveryLimit: conditions.Scale(bench.DeliveryLimit)}
				plan.Cases = append(plan.Cases, script.Case(conditions))
			}
		}
	}
	return runner.Study{Plans: []runner.Plan{plan}}, nil
}

var discoverySection = report.Section{
	Scenario: "discovery",
	Title:    "Service discovery",
	About:    "Each time runs from an instance's start, clean exit or SIGKILL until the last watcher knows.",
	Params:   []string{"instances", "watchers", "ttl"},
	Tables: []report.Table{{Columns: []report.Column{
		{Heading: "trials", Metric: "crash_removal", Stat: report.Trials},
		{Heading: "start", Metric: "appear"},
		{Heading: "clean exit", Metric: "leave"},
		{Heading: "crash min", Metric: "crash_removal", Stat: report.Min},
		{Heading: "crash median", Metric: "crash_removal"},
		{Heading: "crash max", Metric: "crash_removal", Stat: report.Max},
		{Heading: "views true", Check: bench.Converges.Name, Explain: "After every change, each watcher came to list exactly the instances that were up."},
	}}},
	Charts: []report.Chart{{Kind: report.Dots, Title: "Removal after a crash", Of: "crash_removal", Against: "ttl"}},
}

func answerDiscovery(results []report.Result) string {
	return fmt.Sprintf("Every watcher saw a start after %s, and a clean exit after %s. An instance that crashed stayed listed for %s.",
		bench.Extent(report.Seconds, bench.Pool(results, "appear")), bench.Extent(report.Seconds, bench.Pool(results, "leave")), bench.ExtentByTTL(results, "crash_removal"))
}
