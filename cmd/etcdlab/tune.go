package main

import (
	"github.com/spf13/cobra"

	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/scenarios/tune"
)

func tuneCommand() *cobra.Command {
	tuning, m := tune.New(subject.BuiltIn()), &measurement{trials: 20}
	cmd := &cobra.Command{
		Use:   "tune",
		Short: "Find the longest TTL whose worst failover fits your budget",
		Long: "Measure candidate TTLs side by side, and recommend the longest whose worst failover after a\n" +
			"crash fits the budget.\n\n" +
			"With --members 3 or 5, the failover has to fit also when etcd's leader dies too, and the TTL has\n" +
			"to be long enough for a healthy leader to outlast etcd's election. Both assume an unlucky election.\n" +
			"With --endpoints no member is struck, and the report ends with the command that covers that on a\n" +
			"local cluster with similar delays.\n\n" +
			"It takes about a minute, and longer for a long budget. It exits 1 if no TTL will do.",
		Example: "  etcdlab tune --under 5s --survive 2s\n" +
			"  etcdlab tune --under 20s --members 3 --election-timeout 2500ms",
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return m.run(cmd, tuning.Study) },
	}
	tuning.Flags(cmd.Flags())
	m.addFlags(cmd)
	return cmd
}
