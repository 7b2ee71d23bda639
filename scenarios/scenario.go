// Package scenarios holds the experiments.
package scenarios

import "github.com/etcdlab/etcdlab/internal/runner"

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
	New func() runner.Experiment
}
