// Package runner performs the trials of an experiment on a lab, repeats those that were disturbed,
// and gathers what they recorded into a result file.
package runner

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner/workers"
	"github.com/etcdlab/etcdlab/report"
)

// Experiment is what a measuring command runs.
type Experiment interface {
	// Flags binds the parameters. Each flag refuses the values that are wrong on their own.
	Flags(*pflag.FlagSet)
	// Study turns the parameters into cases. It fails if they make no sense together.
	Study(context.Context, Setup) (Study, error)
}

// Setup is what every command tells its experiment.
type Setup struct {
	Trials int
	// Workers is how many copies share the run, or 0 for a run in one process.
	Workers int
	Target  lab.Config
	// Lab opens the run's lab when it is first called. Most experiments need not ask etcd anything
	// to plan, so that wrong usage is refused before etcd is started.
	Lab func() (*lab.Lab, error)
}

// Study is everything that one command measures.
type Study struct {
	Plans []Plan
	// Interpret, if set, adds to a file what its results mean together.
	Interpret func(*report.File)
	// Group is set for a run from many hosts. Its trials cannot run side by side.
	Group *workers.Group
}

// Plan is the cases of one section of the report.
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
	// Answer says in a sentence or two what the cases show. It is called only if all came out as
	// expected, so that it cannot vouch for something that failed.
	Answer func([]report.Result) string
}

// LongestTrial bounds the time of one trial, and so any wait that it records.
const LongestTrial = 24 * time.Hour

// MembersParam is a parameter that the runner fills in, for a section that lists it.
const MembersParam = "members"

// Case is one combination of an experiment's parameters.
type Case struct {
	Params report.Params
	// TTL is what the case's leases ask for. The run is refused if etcd would grant another.
	TTL time.Duration
	// Limit is the time that one trial may take.
	Limit time.Duration
	// Processes is how many child processes one trial starts. Its other load is counted as a number of them too.
	Processes int
	// Connections is how many one trial opens to each member, if that is more than a dozen or so.
	// One that goes through a link counts as three.
	Connections int
	// OwnCluster is set by a case that harms etcd, and adjusts a copy of the run's settings. Each trial
	// then gets a fresh cluster, because the after-effects of a fault can outlast a trial.
	OwnCluster func(*lab.Config) error
	// Variants multiplies the trials, for a case that has several forms. Trial.Index tells them apart.
	Variants int
	// Control and LeftOut go into the result as they are.
	Control bool
	LeftOut map[string]string
	// Run performs one trial. If it fails, nothing that it recorded counts, except a violation.
	Run func(context.Context, *Trial) error
}

// Redundant is the OwnCluster of a case that takes a member away.
func Redundant(config *lab.Config) error {
	if config.Members < 3 {
		return fmt.Errorf("a cluster of %d cannot outlive a fault; use --members 3 or 5", max(config.Members, 1))
	}
	return nil
}

// Cluster returns the settings of the cluster that the case's trials run on, or says why the target will not do.
func (c Case) Cluster(target lab.Config) (lab.Config, error) {
	if c.OwnCluster == nil {
		return target, nil
	}
	if len(target.Endpoints) > 0 {
		return target, lab.ErrNotOurs
	}
	target.Port = 0
	if err := c.OwnCluster(&target); err != nil {
		return target, err
	}
	return target, target.Check()
}

// Check fails if the study may not, or cannot, be run on the target. It starts nothing.
func (s Study) Check(target lab.Config) error {
	for _, plan := range s.Plans {
		for _, c := range plan.Cases {
			cluster, err := c.Cluster(target)
			if err == nil {
				err = checkDescriptors(c.descriptors(cluster))
			}
			if err != nil {
				return fmt.Errorf("%s %s: %w", plan.Section.Scenario, c.Params, err)
			}
		}
	}
	return nil
}
