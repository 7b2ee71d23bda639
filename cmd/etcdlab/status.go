package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/etcdlab/etcdlab/cmd/etcdlab/status"
	"github.com/etcdlab/etcdlab/internal/bench/option"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status NAME",
		Short: "Show who holds a lock, and who is waiting for it",
		Long: "Show the holder of the lock NAME, and its waiters in order. It knows the locks of etcdlab lock,\n" +
			"of etcdlab's libraries, of etcdctl lock and of concurrency.Mutex. It writes nothing to etcd.",
		Example: "  etcdlab status --endpoints 127.0.0.1:2379 jobs/nightly",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return errors.New("want the lock's name: etcdlab status NAME")
			}
			return nil
		},
	}
	format := "table"
	cmd.Flags().SortFlags = false
	cmd.Flags().Var(option.OneOf("table", "json").One(&format), "format", "what to print: table or json")
	target := connectionFlags(cmd, "the `addresses` of the etcd that keeps the lock (required)")
	_ = cmd.MarkFlagRequired("endpoints")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		spec, err := target()
		if err != nil {
			return err
		}
		client, err := plainClient(cmd.Context(), spec)
		if err != nil {
			return err
		}
		defer client.Close()
		ctx, cancel := context.WithTimeout(cmd.Context(), answerLimit)
		defer cancel()
		found, err := status.Read(ctx, client, args[0])
		if err != nil {
			return unreachable(cmd.Context(), spec, err)
		}
		write := found.WriteTable
		if format == "json" {
			write = found.WriteJSON
		}
		if err := write(cmd.OutOrStdout()); err != nil {
			return cannotMeasure(err)
		}
		return nil
	}
	return cmd
}
