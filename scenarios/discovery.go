package scenarios

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/option"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"
)

var discoveryBench = Bench{
	Name:    "discovery",
	Summary: "Time how soon every watcher sees an instance start, stop and crash",
	Example: "etcdlab bench discovery --instances 1000 --watchers 100 --ttl 5s",
	Trials:  3,
	New: func() runner.Experiment {
		return &discoveryScenario{instances: []int{20}, watchers: []int{5}, ttls: []time.Duration{2 * time.Second}}
	},
}

const (
	maxInstances = 5000
	// visits is how often an instance starts and stops in a trial, which reports their median.
	visits = 11
	// newsLimit is how late news may reach a watcher before it counts as lost.
	newsLimit = 10 * time.Second
)

type discoveryScenario struct {
	instances, watchers []int
	ttls                []time.Duration
}

func (s *discoveryScenario) Flags(flags *pflag.FlagSet) {
	flags.Var(option.Between(1, maxInstances).List(&s.instances), "instances", "instances that stay up throughout, each on its own lease")
	flags.Var(option.Between(1, maxConnections).List(&s.watchers), "watchers", "followers of the service, each on its own connection")
	ttlFlag(flags, &s.ttls)
}

func (s *discoveryScenario) Study(_ context.Context, setup runner.Setup) (runner.Study, error) {
	plan, err := s.Plan(setup.Trials)
	return runner.Study{Plans: []runner.Plan{plan}}, err
}

func (s *discoveryScenario) Plan(trials int) (runner.Plan, error) {
	plan := runner.Plan{Section: discoverySection, Trials: trials, Answer: concludeDiscovery}
	for _, ttl := range s.ttls {
		for _, instances := range s.instances {
			for _, watchers := range s.watchers {
				plan.Cases = append(plan.Cases, fleet{ourRegistry, instances, watchers, ttl, newsLimit}.asCase())
			}
		}
	}
	return plan, nil
}

// fleet is a service with some standing instances, and those who watch it.
type fleet struct {
	registry
	instances, watchers int
	ttl, newsLimit      time.Duration
}

func (f fleet) asCase() runner.Case {
	return runner.Case{
		Params: report.Params{"instances": strconv.Itoa(f.instances), "watchers": strconv.Itoa(f.watchers), "ttl": f.ttl.String()},
		TTL:    f.ttl, Limit: successionLimit(f.ttl) + 2*time.Minute, Processes: 1,
		Run: func(ctx context.Context, t *runner.Trial) error {
			service := &watchedService{fleet: f, name: t.Prefix + "service"}
			err := service.exercise(ctx, t)
			if err == nil || errors.Is(err, errDiverged) {
				t.Check(runner.Property{Name: "converges"}, report.Held, service.judgement)
				return nil
			}
			return err
		},
	}
}

var discoverySection = report.Section{
	Scenario: "discovery",
	Title:    "Service discovery",
	About:    "The time from an instance's start, clean exit or SIGKILL until the last watcher knows.",
	Params:   []string{"instances", "watchers", "ttl"},
	Tables: []report.Table{{Columns: []report.Column{
		{Heading: "trials", Metric: "crash_removal", Stat: report.Trials},
		{Heading: "start", Metric: "appear"},
		{Heading: "clean exit", Metric: "leave"},
		{Heading: "crash min", Metric: "crash_removal", Stat: report.Min},
		{Heading: "median", Metric: "crash_removal"},
		{Heading: "max", Metric: "crash_removal", Stat: report.Max},
		{Heading: "views true", Check: "converges"},
	}}},
	Charts: []report.Chart{{Kind: report.Dots, Title: "Removal after a crash", Of: "crash_removal", Against: "ttl"}},
}

func concludeDiscovery(results []report.Result) string {
	return fmt.Sprintf("Every watcher saw a start after %s, a clean exit after %s, and a crash after %s.",
		extent(report.Seconds, pool(results, "appear")), extent(report.Seconds, pool(results, "leave")), extentByTTL(results, "crash_removal"))
}
