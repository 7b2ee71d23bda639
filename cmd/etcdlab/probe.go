package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/etcdlab/etcdlab/scenarios/probe"
)

func probeCommand() *cobra.Command {
	m := &measurement{trials: 1}
	cmd := &cobra.Command{
		Use:   "probe",
		Short: "Measure a cluster's delays gently, and print the flags that imitate it",
		Long: "Send a few hundred small requests to a cluster, and estimate its round trips, its fsync and its\n" +
			"election timeout. The last line has the flags that give an etcd on this machine similar delays.\n" +
			"Give those flags in place of --endpoints to probe that twin.",
		Example: "  etcdlab probe --endpoints etcd-1:2379,etcd-2:2379,etcd-3:2379",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if len(m.target.Endpoints) == 0 && !cmd.Flags().Changed("members") {
				return errors.New("name the cluster to probe with --endpoints, or start a twin with --members and its other flags")
			}
			return m.run(cmd, probe.Study)
		},
	}
	m.addFlags(cmd)
	return cmd
}
