package main

import (
	"github.com/spf13/cobra"

	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/scenarios"
)

func checkCommand() *cobra.Command {
	check, m := scenarios.NewCheck(subject.BuiltIn()), &measurement{trials: 1}
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Ask whether a lock is safe: spring known traps on it, or soak it in random faults",
		Long: "Spring the known traps of locks and elections on each subject, and print the matrix.\n" +
			"The known flaws of etcd's own recipes, and the control's, are expected and exit 0.\n\n" +
			"With --soak, strike a seeded random schedule of faults instead, on three members unless\n" +
			"--members or --endpoints says otherwise.\n\n" +
			"With --wrap, test a lock in any language: a command that takes it, runs its remaining\n" +
			"arguments, and releases. Give two to learn whether they exclude each other.",
		Example: "  etcdlab check\n" +
			"  etcdlab check --subject mutex --traps cut-off,deadline\n" +
			"  etcdlab check --soak 30s --subject handoff\n" +
			"  etcdlab check --wrap 'etcdctl --endpoints={endpoints} lock --ttl {ttl} {name} --' \\\n" +
			"    --token-env ETCD_LOCK_REV",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if check.Soaks() && !cmd.Flags().Changed("members") && !cmd.Flags().Changed("endpoints") {
				m.target.Members = 3
			}
			return m.run(cmd, check.Study)
		},
	}
	check.Flags(cmd.Flags())
	m.addFlags(cmd)
	return cmd
}
