package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os/exec"
	"time"

	"github.com/spf13/cobra"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/bench/option"
	"github.com/etcdlab/etcdlab/session"
)

// forever is the longest --wait, and its default.
const forever = 1_000_000 * time.Hour

// lockRequest is what the user asked lock for.
type lockRequest struct {
	name    string
	command []string
	ttl     time.Duration
	wait    time.Duration
}

func lockCommand() *cobra.Command {
	request := lockRequest{ttl: 10 * time.Second}
	cmd := &cobra.Command{
		Use:   "lock NAME -- COMMAND [ARGUMENT...]",
		Short: "Run a command under a lock, and stop it before the lock can pass on",
		Long: "Wait for the queue lock NAME, run COMMAND with its fencing token in " + tokenVariable + ", and release.\n" +
			"Signals and the exit code are passed on. If the lease cannot be renewed, or etcdlab is killed,\n" +
			"COMMAND and all that it started are stopped.\n\n" +
			"It exits 75 if the lock was busy, and 3 if the lock was lost or etcd could not be reached.",
		Example: "  etcdlab lock --endpoints 127.0.0.1:2379 jobs/nightly -- ./backup.sh --full\n" +
			"  etcdlab lock --endpoints 127.0.0.1:2379 --no-wait jobs/nightly -- ./backup.sh",
		Annotations: map[string]string{ownSignals: "yes"},
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 1 || len(args) < 2 || args[0] == "" {
				return errors.New("want the lock's name, then --, then the command: etcdlab lock NAME -- COMMAND")
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	noWait := flags.Bool("no-wait", false, "exit 75 at once if the lock is busy")
	flags.Var(option.UpTo(forever).One(&request.wait), "wait", "exit 75 if the lock is still busy after this long; COMMAND may take longer")
	cmd.MarkFlagsMutuallyExclusive("no-wait", "wait")
	flags.Var(option.TTL.One(&request.ttl), "ttl", "how long the lock outlives a holder that dies")
	target := connectionFlags(cmd, "the `addresses` of the etcd that keeps the lock (required)")
	_ = cmd.MarkFlagRequired("endpoints")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request.name, request.command = args[0], args[1:]
		if !*noWait && !flags.Changed("wait") {
			request.wait = forever
		}
		signals := catchSignals()
		cmd.SetContext(signals.first)
		spec, err := target()
		if err != nil {
			return cmp.Or(context.Cause(signals.first), err)
		}
		if _, err := exec.LookPath(args[1]); errors.Is(err, fs.ErrPermission) {
			return exitError{exitCannotRun, err.Error()}
		} else if err != nil {
			return exitError{exitNotFound, err.Error()}
		}
		return request.run(cmd, spec, signals)
	}
	return cmd
}

func (r lockRequest) run(cmd *cobra.Command, spec clientv3.ConfigSpec, signals *caughtSignals) error {
	ctx := signals.first
	w := newWaiter(r, spec, cmd.ErrOrStderr())
	client, err := plainClient(ctx, spec)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer client.Close()

	s, held, err := w.acquire(ctx, client)
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		if s != nil {
			_ = closeSession(s, lookLimit) // If this fails, the key goes when its lease expires.
		}
		return err
	}
	err = runJob(r.command, s, held, signals)
	if closeSession(s, min(answerLimit, max(s.Remaining(), time.Second))) != nil {
		cmd.PrintErrln("etcdlab: etcd did not confirm the release; the lock is free once its TTL has passed")
	}
	return err
}

func closeSession(s *session.Session, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return s.Close(ctx)
}
