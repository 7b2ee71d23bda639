package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"strings"
	"time"

	"github.com/spf13/cobra"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/option"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

// answerLimit is how long lock waits for etcd to open a session, or to close one.
const answerLimit = 5 * time.Second

func lockCommand() *cobra.Command {
	ttl := 10 * time.Second
	cmd := &cobra.Command{
		Use:   "lock NAME -- COMMAND [ARGUMENT...]",
		Short: "Run a command under a lock, and stop it before the lock can pass on",
		Long: "Wait for the queue lock NAME, run COMMAND with its fencing token in " + tokenVariable + ", and release.\n" +
			"Signals and the exit code are passed on. If the lease cannot be renewed, or etcdlab is killed,\n" +
			"COMMAND and all that it started are stopped. A lock that was lost, or never won, exits 3.",
		Example: "  etcdlab lock --endpoints 127.0.0.1:2379 jobs/nightly -- ./backup.sh --full",
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 1 || len(args) < 2 || args[0] == "" {
				return errors.New("want the lock's name, then --, then the command: etcdlab lock NAME -- COMMAND")
			}
			return nil
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().Var(option.TTL.One(&ttl), "ttl", "how long the lock outlives a holder that dies")
	target := connectionFlags(cmd, "the `addresses` of the etcd that keeps the lock (required)")
	_ = cmd.MarkFlagRequired("endpoints")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		spec, err := target()
		if err != nil {
			return err
		}
		if _, err := exec.LookPath(args[1]); errors.Is(err, fs.ErrPermission) {
			return exitError{exitCannotRun, err.Error()}
		} else if err != nil {
			return exitError{exitNotFound, err.Error()}
		}
		return runLocked(cmd, spec, ttl, args[0], args[1:])
	}
	return cmd
}

func runLocked(cmd *cobra.Command, spec clientv3.ConfigSpec, ttl time.Duration, name string, args []string) error {
	spec.DialTimeout = answerLimit
	config, err := clientv3.NewClientConfig(&spec, zap.NewNop())
	if err != nil {
		return err
	}
	config.Logger = zap.NewNop()
	client, err := clientv3.New(*config)
	if err != nil {
		return unreachable(cmd, spec, err)
	}
	defer client.Close()

	opening, cancel := context.WithTimeout(cmd.Context(), answerLimit)
	defer cancel()
	s, err := session.NewKeeper(client).Open(opening, ttl)
	if err != nil {
		return unreachable(cmd, spec, err)
	}
	job := newJob(args)
	held, err := locks.NewQueue(s, name).Acquire(cmd.Context())
	if err != nil {
		err = cannotMeasure(err)
	} else {
		err = job.run(s, held)
	}

	closing, cancel := context.WithTimeout(context.Background(), min(answerLimit, max(s.Remaining(), time.Second)))
	defer cancel()
	if s.Close(closing) != nil {
		cmd.PrintErrln("etcdlab: etcd did not confirm the release; the lock is free once its TTL has passed")
	}
	return err
}

func unreachable(cmd *cobra.Command, spec clientv3.ConfigSpec, err error) error {
	if cmd.Context().Err() == nil {
		err = lab.Diagnose(cmd.Context(), spec, err)
	}
	return cannotMeasure(fmt.Errorf("%s: %w", strings.Join(spec.Endpoints, ","), err))
}
