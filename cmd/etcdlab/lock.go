package main

import (
	"context"
	"errors"
	"io/fs"
	"os/exec"
	"time"

	"github.com/spf13/cobra"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/cmd/etcdlab/lock"
	"github.com/etcdlab/etcdlab/internal/bench/option"
)

// forever is the longest --wait, and its default.
const forever = 1_000_000 * time.Hour

func lockCommand() *cobra.Command {
	request := lock.Request{TTL: 10 * time.Second}
	cmd := &cobra.Command{
		Use:   "lock NAME -- COMMAND [ARGUMENT...]",
		Short: "Run a command under a lock, and stop it before the lock can pass on",
		Long: "Wait for the queue lock NAME, run COMMAND with its fencing token in " + lock.TokenVariable + ", and release.\n" +
			"Signals and the exit code are passed on. If the lease cannot be renewed, or etcdlab is killed,\n" +
			"COMMAND and all that it started are stopped.\n\n" +
			"It exits 75 if the lock was busy, and 3 if the lock was lost or etcd could not be reached.",
		Example: "  etcdlab lock --endpoints 127.0.0.1:2379 jobs/nightly -- ./backup.sh --full\n" +
			"  etcdlab lock --endpoints 127.0.0.1:2379 --no-wait jobs/nightly -- ./backup.sh",
		Annotations: map[string]string{ownSignals: "yes"},
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 1 || len(args) < 2 || args[0] == "" {
				return errors.New("give the lock's name, then --, then the command: etcdlab lock NAME -- COMMAND")
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	noWait := flags.Bool("no-wait", false, "exit 75 at once if the lock is busy")
	flags.Var(option.UpTo(forever).One(&request.Wait), "wait", "exit 75 if the lock is still busy after this long; COMMAND may take longer")
	cmd.PreRunE = func(*cobra.Command, []string) error { return notBoth(cmd, "no-wait", "wait") }
	flags.Var(option.TTL.One(&request.TTL), "ttl", "let the lock outlive by this long a holder whose host dies or is cut off")
	flags.BoolVar(&request.Reap, "reap", true, "if etcdlab is killed, release as soon as COMMAND is gone; --reap=false waits for the TTL")
	target := connectionFlags(cmd, "keep the lock in the etcd at these `addresses` (required)")
	_ = cmd.MarkFlagRequired("endpoints")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request.Name, request.Command, request.Messages = args[0], args[1:], cmd.ErrOrStderr()
		if !*noWait && !flags.Changed("wait") {
			request.Wait = forever
		}
		signals := lock.CatchSignals()
		ctx := signals.Context()
		cmd.SetContext(ctx)
		spec, err := target()
		if err != nil {
			return orSignal(ctx, err)
		}
		if _, err := exec.LookPath(args[1]); errors.Is(err, fs.ErrPermission) {
			return exitError{exitCannotRun, err.Error()}
		} else if err != nil {
			return exitError{exitNotFound, err.Error()}
		}
		client, err := plainClient(ctx, spec)
		if err != nil {
			return orSignal(ctx, err)
		}
		defer client.Close()
		request.Etcd = spec
		code, err := request.Run(client, signals)
		return lockExit(ctx, spec, code, err)
	}
	return cmd
}

// lockExit turns the end of lock.Run into an exit code.
func lockExit(ctx context.Context, spec clientv3.ConfigSpec, code int, err error) error {
	if fatal, ok := errors.AsType[lock.Signalled](err); ok {
		return signalExit(fatal)
	}
	if failed, ok := errors.AsType[lock.ConnectError](err); ok {
		return orSignal(ctx, unreachable(ctx, spec, failed.Err))
	}
	if _, ok := errors.AsType[lock.BusyError](err); ok {
		return exitError{exitBusy, err.Error()}
	}
	if _, ok := errors.AsType[lock.StartError](err); ok {
		return exitError{exitCannotRun, err.Error()}
	}
	if err != nil {
		return cannotMeasure(err)
	}
	return exitError{code: exitCode(code)}
}

// orSignal ends the program by the signal that has ended ctx, if one has, since that has caused the error.
func orSignal(ctx context.Context, err error) error {
	if fatal, ok := errors.AsType[lock.Signalled](context.Cause(ctx)); ok {
		return signalExit(fatal)
	}
	return err
}
