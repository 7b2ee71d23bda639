package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/etcdlab/etcdlab/internal/bench/option"
	"github.com/etcdlab/etcdlab/internal/lab"
)

func upCommand() *cobra.Command {
	config := lab.Config{Port: 2379, SurviveCrashes: true}
	cmd := &cobra.Command{
		Use:     "up",
		Short:   "Keep a throw-away etcd running on 127.0.0.1, and print its endpoints",
		Example: "  etcdlab up --port 0",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := config.Check(); err != nil {
				return err
			}
			warnOfIdlePeerDelay(cmd, config, config.Members > 1)
			l, err := openLab(cmd, config)
			if err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), strings.Join(l.Endpoints(), ","))
			cmd.PrintErrln("etcd is up. Ctrl-C stops it and deletes its data.")
			var lost error
			select {
			case <-cmd.Context().Done(): // the way that this command is meant to end
			case <-l.Healthy().Done():
				lost = context.Cause(l.Healthy())
			}
			if err := errors.Join(lost, l.Close()); err != nil {
				return cannotMeasure(err)
			}
			return nil
		},
	}
	cmd.Flags().Var(option.Between(0, 65535).One(&config.Port), "port", "give the first member this client port, and the others the next ones; 0 takes free ones")
	ownEtcdFlags(cmd, &config)
	return cmd
}
