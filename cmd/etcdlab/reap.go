package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/spf13/cobra"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/cmd/etcdlab/reap"
	"github.com/etcdlab/etcdlab/internal/bench/option"
	"github.com/etcdlab/etcdlab/internal/client/leasefile"
)

func reapCommand() *cobra.Command {
	var request reap.Request
	cmd := &cobra.Command{
		Use:   "reap DIR",
		Short: "Free the locks of this host's dead processes at once, without waiting for the TTL",
		Long: "Revoke the lease of each DIR/*.lease as soon as nobody has that file locked, and remove the file.\n" +
			"It runs until it is stopped, and waits through outages of etcd. docs/reap.md has the file's format.",
		Example: "  etcdlab reap --endpoints 127.0.0.1:2379 /run/myapp/leases",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return errors.New("give the folder of the lease files: etcdlab reap DIR")
			}
			return nil
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().Var(option.UpTo(time.Hour).One(&request.Delay), "delay", "wait this long after a death, for last writes to a resource that cannot fence")
	target := connectionFlags(cmd, "revoke the leases in the etcd at these `addresses` (required)")
	_ = cmd.MarkFlagRequired("endpoints")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		spec, err := target()
		if err != nil {
			return err
		}
		if request.Folder, err = leasefile.OpenFolder(args[0]); err != nil {
			return err
		}
		request.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
		request.Connect = func(ctx context.Context) (*clientv3.Client, error) { return newPlainClient(ctx, spec) }
		request.Explain = func(err error) error { return unreachable(cmd.Context(), spec, err) }
		return request.Run(cmd.Context())
	}
	return cmd
}
