package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/scenarios/explain"
)

func explainCommand() *cobra.Command {
	var target lab.Config
	var stepwise bool
	var names []string
	for _, topic := range explain.Topics {
		names = append(names, topic.Name)
	}
	topics := "Show step by step, on a live etcd, how it works. The topics are:\n\n" + explain.List()
	cmd := &cobra.Command{
		Use:       "explain [TOPIC]",
		Short:     "Show step by step, on a live etcd, how it works",
		Long:      topics,
		Example:   "  etcdlab explain revisions --step",
		Args:      arguments(0, 1),
		ValidArgs: names,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s\nEach builds on those above it. Start with:\n\n%s\n", topics, cmd.Example)
				return err
			}
			i := slices.Index(names, args[0])
			if i < 0 {
				return fmt.Errorf("no topic is named %q; give one of %s", args[0], strings.Join(names, ", "))
			}
			topic := explain.Topics[i]
			if topic.Members > 0 {
				if cmd.Flags().Changed("members") && target.Members != topic.Members {
					return fmt.Errorf("%s is about %d members; leave out --members", topic.Name, topic.Members)
				}
				target.Members, target.Partitions = topic.Members, true
			}
			if err := target.Check(); err != nil {
				return err
			}
			pause := func(context.Context) error { return nil }
			if stepwise {
				pause = awaitEnter(cmd)
			}
			return play(cmd, topic, target, pause)
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().BoolVar(&stepwise, "step", false, "wait for Enter after each step")
	targetFlags(cmd, &target)
	return cmd
}

func play(cmd *cobra.Command, topic explain.Topic, target lab.Config, pause func(context.Context) error) error {
	l, err := openLab(cmd, target)
	if err != nil {
		return err
	}
	paused := runner.WatchPauses(cmd.Context())
	switch err = topic.Play(cmd.Context(), l, cmd.OutOrStdout(), pause); {
	case errors.Is(err, syscall.EPIPE):
		err = nil
	case err != nil && paused() != nil:
		err = fmt.Errorf("%w\n%w, which can cost a demonstration its leases; run it again", err, paused())
	}
	if err := errors.Join(err, l.Close()); err != nil {
		return cannotMeasure(err)
	}
	return nil
}

// awaitEnter stops waiting once the input has ended.
func awaitEnter(cmd *cobra.Command) func(context.Context) error {
	entered := make(chan struct{})
	go func() {
		defer close(entered)
		for lines := bufio.NewScanner(cmd.InOrStdin()); lines.Scan(); {
			entered <- struct{}{}
		}
	}()
	return func(ctx context.Context) error {
		cmd.PrintErr("\n[Enter for the next step] ")
		_, err := await.Receive(ctx, entered)
		return err
	}
}
