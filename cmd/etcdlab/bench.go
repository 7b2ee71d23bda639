package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/scenarios"
)

func benchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "bench",
		Short:   "Run one experiment, with parameters of your own",
		Example: "  etcdlab bench locks --threads 50",
		// Without this, cobra answers an unknown experiment with the help and success.
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unknown command %q; %s --help lists the experiments", args[0], cmd.CommandPath())
			}
			return cmd.Help()
		},
	}
	for _, bench := range scenarios.Benches {
		cmd.AddCommand(scenarioCommand(bench))
	}
	return cmd
}

func scenarioCommand(bench bench.Command) *cobra.Command {
	scenario, m := bench.New(subject.BuiltIn()), &measurement{trials: bench.Trials, target: lab.Config{Members: bench.Members}}
	cmd := &cobra.Command{
		Use:     bench.Name,
		Short:   bench.Summary,
		Long:    bench.Summary + ".\nFlags that take a comma list run every combination.",
		Example: "  " + bench.Example,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return m.run(cmd, scenario.Study) },
	}
	scenario.Flags(cmd.Flags())
	if bench.ManyHosts {
		m.meeting.addFlags(cmd)
	}
	m.addFlags(cmd)
	return cmd
}
