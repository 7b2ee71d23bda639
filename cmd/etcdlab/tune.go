package main

import (
	"github.com/spf13/cobra"

	"github.com/etcdlab/etcdlab/scenarios"
)

func tuneCommand() *cobra.Command {
	tuning, m := scenarios.NewTuning(), &measurement{trials: 20}
	cmd := &cobra.Command{
		Use:   "tune",
		Short: "Find the longest TTL whose worst failover fits your budget",
		Long: "Measure candidate TTLs side by side, and recommend the longest whose worst failover after a\n" +
			"crash fits. With --members 3 or 5, also show the failover when etcd's leader dies too.\n" +
			"Exits with 1 if no TTL fits.",
		Example: "  etcdlab tune --under 5s --survive 2s",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return m.run(cmd, tuning.Study) },
	}
	tuning.Flags(cmd.Flags())
	m.addFlags(cmd)
	return cmd
}
