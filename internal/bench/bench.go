// Package bench has what the experiments share: their type, flags, checks, figures and answers.
package bench

import (
	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
)

// Command is an experiment as the command line offers it.
type Command struct {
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

// Configure returns the experiment as these flags would set it up.
func (c Command) Configure(catalogue subject.Catalogue, args ...string) (runner.Experiment, error) {
	experiment, flags := c.New(catalogue), pflag.NewFlagSet(c.Name, pflag.ContinueOnError)
	experiment.Flags(flags)
	return experiment, flags.Parse(args)
}
