package main

import (
	"github.com/spf13/cobra"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/scenarios"
)

func benchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:                        "bench",
		Short:                      "Run one experiment, with parameters of your own",
		Example:                    "  etcdlab bench locks --threads 50",
		RunE:                       helpOrUnknown("experiment"),
		SuggestionsMinimumDistance: 2,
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
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return m.run(cmd, scenario.Study) },
	}
	scenario.Flags(cmd.Flags())
	if bench.ManyHosts {
		m.meeting.addFlags(cmd)
	}
	m.addFlags(cmd)
	return cmd
}
