package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/etcdlab/etcdlab/internal/lab"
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
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := tuning.Check(); err != nil {
				return err
			}
			shortest, err := shortestTTL(cmd.Context(), m.target)
			if err != nil {
				return cannotMeasure(err)
			}
			return m.run(cmd, tuning.Study(m.trials, shortest, m.target.Members > 1))
		},
	}
	tuning.Flags(cmd.Flags())
	m.addFlags(cmd)
	return cmd
}

// shortestTTL asks etcd, since the least that it grants follows from its election timeout.
func shortestTTL(ctx context.Context, target lab.Config) (time.Duration, error) {
	target.Members = 1
	l, err := lab.Open(ctx, target)
	if err != nil {
		return 0, err
	}
	granted, err := l.ShortestTTL(ctx)
	return granted, errors.Join(err, l.Close())
}
