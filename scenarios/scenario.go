// Package scenarios holds the experiments.
package scenarios

import (
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
)

// Benches are the subcommands of "etcdlab bench".
var Benches = []Bench{locksBench, crashBench, fencingBench, failoverBench, raftBench, discoveryBench, watchBench, kvBench}

// Bench is an experiment as the command line offers it.
type Bench struct {
	Name    string
	Summary string
	Example string
	// Trials is the default for --trials.
	Trials int
	// Members is the default for --members, if that is not 1.
	Members int
	// ManyHosts offers --workers, for an experiment whose trials meet the other workers.
	ManyHosts bool
	// New returns the experiment with its default parameters. It takes its subjects from the catalogue.
	New func(subject.Catalogue) runner.Experiment
}
