package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/scenarios/reproduce"
)

func reproduceCommand() *cobra.Command {
	m := &measurement{trials: 5}
	cmd := &cobra.Command{
		Use:   "reproduce",
		Short: "Run the article's experiments, and show its figures beside ours",
		Long: "Run the experiments of the article that this project began from, with its parameters, and say\n" +
			"which of its claims are reproduced. The article is\n\n  " + strings.Replace(reproduce.Article, ", ", ",\n  ", 1) + "\n\n" +
			"Only claims that depend neither on the hardware nor on parameters that it leaves out decide\n" +
			"the exit code. The locks run once, as in the article, unless --trials is given.",
		Example: "  etcdlab reproduce --out run.json",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			lockTrials := 1
			if cmd.Flags().Changed("trials") {
				lockTrials = m.trials
			}
			return m.run(cmd, func(ctx context.Context, setup runner.Setup) (runner.Study, error) {
				return reproduce.Study(ctx, setup, subject.BuiltIn(), lockTrials)
			})
		},
	}
	m.addFlags(cmd)
	return cmd
}
