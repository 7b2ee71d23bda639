// Package scenarios holds the experiments, one to a file, and runs them on a lab.
package scenarios

import (
	"context"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/report"
)

// Benches are the subcommands of "etcdlab bench".
var Benches = []Bench{locksBench, crashBench, fencingBench, failoverBench, raftBench, discoveryBench, watchBench, kvBench}

// Bench is a scenario as the command line offers it.
type Bench struct {
	Name    string
	Summary string
	Example string
	// Trials is the default for --trials.
	Trials int
	// Members is the default for --members, if that is not 1.
	Members int
	// New returns the scenario with its default parameters.
	New func() Scenario
}

// Scenario is an experiment and its parameters.
type Scenario interface {
	// Flags binds the parameters. Each flag refuses the values that are wrong on their own.
	Flags(*pflag.FlagSet)
	// Plan fails if the parameters make no sense together. It starts nothing.
	Plan(trials int) (Plan, error)
}

// Plan is what a scenario wants run, and how to show it.
type Plan struct {
	Section report.Section
	Cases   []Case
	Trials  int
	// SideBySide is for trials that mostly wait. Others run alone, so as not to measure each other.
	SideBySide bool
	// Fold names a parameter to drop. Cases that differ in nothing else become one result, with the checks of all.
	Fold string
	// Notice is what the owner of a cluster should know beyond the usual.
	Notice string
	// Rehearse, if set, runs before any trial. If it fails, nothing is measured.
	Rehearse func(context.Context, *lab.Lab) error
	// Conclude says in a sentence what the cases show. It is called only if all came out as expected.
	Conclude func([]report.Result) string
}

// membersParam is the one parameter that the runner fills in, for a section that lists it.
const membersParam = "members"

// Case is one combination of a scenario's parameters.
type Case struct {
	Params report.Params
	// TTL is what the case's leases ask for. The run is refused if etcd would grant another.
	TTL time.Duration
	// Limit is the time that one trial may take.
	Limit time.Duration
	// Actors is how many processes one trial starts.
	Actors int
	Harm   Harm
	// Members is the least size of the cluster that a harmful trial gets.
	Members int
	// Variants multiplies the trials, for a case that has several forms. Trial.index tells them apart.
	Variants int
	// Run performs one trial. If it fails, nothing that it recorded counts, except a violation.
	Run func(context.Context, *Trial) error
}

// Study is everything that one command measures.
type Study struct {
	Plans []Plan
	// Interpret, if set, adds to a file what its results mean together.
	Interpret func(*report.File)
}
