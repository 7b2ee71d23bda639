package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/scenarios/check"
)

func checkCommand() *cobra.Command {
	checks, m := check.New(subject.BuiltIn()), &measurement{trials: 1}
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Find out whether a lock is safe, with known traps or with random faults",
		Long: "Run each subject through traps that recreate the ways in which locks, elections and service\n" +
			"discovery fail in production. etcd's own recipes have known flaws, which are shown and exit 0.\n" +
			"Any other failure exits 1.\n\n" +
			"To test your own lock, give --driver: a small program that acquires and releases when it is\n" +
			"told to (see docs/your-lock.md). If the lock is a command that runs its remaining arguments,\n" +
			"give --wrap. Give two of either to learn whether they exclude each other.\n\n" +
			"With --soak, strike random faults instead, on three members unless --members or --endpoints\n" +
			"says otherwise.",
		Example: "  etcdlab check\n" +
			"  etcdlab check --subject mutex --traps cut-off,deadline\n" +
			"  etcdlab check --driver 'python3 driver.py {endpoints} {ttl}'\n" +
			"  etcdlab check --soak 30s --subject queue\n" +
			"  etcdlab check --wrap 'etcdctl --endpoints={endpoints} lock --ttl {ttl} {name} --' \\\n" +
			"    --token-env ETCD_LOCK_REV",
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if seed, known := checks.Seed(); known && !cmd.Flags().Changed("seed") {
				if err := cmd.Flags().Set("seed", fmt.Sprint(seed)); err != nil {
					return err
				}
			}
			return m.run(cmd, checks.Study)
		},
	}
	checks.Flags(cmd.Flags())
	m.addFlags(cmd)
	return cmd
}
