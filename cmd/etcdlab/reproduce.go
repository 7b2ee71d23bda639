package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/scenarios"
)

func reproduceCommand() *cobra.Command {
	m := &measurement{trials: 5}
	cmd := &cobra.Command{
		Use:   "reproduce",
		Short: "Run the article's experiments, and show its figures beside ours",
		Long: "Run the experiments of the article \"etcd transactions and leader election\" with its\n" +
			"parameters, and say which of its claims are reproduced. Only claims that depend neither on\n" +
			"the hardware nor on parameters that it leaves out decide the exit code.\n" +
			"The locks run once, as in the article, unless --trials is given.",
		Example: "  etcdlab reproduce --out run.json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			lockTrials := 1
			if cmd.Flags().Changed("trials") {
				lockTrials = m.trials
			}
			return m.run(cmd, func(context.Context, runner.Setup) (runner.Study, error) {
				return scenarios.Reproduce(lockTrials, m.trials)
			})
		},
	}
	m.addFlags(cmd)
	return cmd
}
