// Package lock runs a command under a lock, and stops it before the lock can pass on, for "etcdlab lock".
package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/lab/tether"
	"github.com/etcdlab/etcdlab/session"
)

// Request says what to run, and under which lock.
type Request struct {
	Name    string
	Command []string
	TTL     time.Duration
	// Wait is how long the lock may be busy. With 0 it is tried once.
	Wait time.Duration
	// Reap has the command's guard release the lock if we are killed. It reaches etcd as Etcd says.
	Reap bool
	Etcd clientv3.ConfigSpec
	// Messages gets a line for each thing that the user should know of meanwhile.
	Messages io.Writer
}

// BusyError means that somebody else had the lock, and the command was not run.
type BusyError struct{ error }

// StartError means that the command could not be started.
type StartError struct{ error }

// ConnectError means that the first request to etcd failed.
type ConnectError struct{ Err error }

func (e ConnectError) Error() string { return e.Err.Error() }

// Run takes the lock, runs the command, releases, and returns the command's exit code as a shell would.
// The error is Signalled if one of the signals ended the wait or the command.
func (r Request) Run(client *clientv3.Client, signals *Signals) (code int, err error) {
	ctx := signals.Context()
	// The guard starts now, so that it also takes a killed waiter out of the queue, and is ready when our turn comes.
	guard, err := tether.NewGuard(os.Stdin, os.Stdout, os.Stderr)
	if err != nil {
		return 0, StartError{err}
	}
	defer guard.Dismiss()
	s, held, err := newWaiter(r, guard).acquire(ctx, client)
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		if s != nil {
			_ = closeSession(s, briefLimit) // If this fails, the key goes when its lease expires.
		}
		return 0, err
	}
	code, err = runJob(guard, r.Command, s, held, signals)
	if errors.Is(err, tether.ErrGuardDied) {
		return 0, fmt.Errorf("%w; the lock is kept until its TTL has passed", err)
	}
	if closeSession(s, min(answerLimit, max(s.Remaining(), time.Second))) != nil {
		fmt.Fprintln(r.Messages, "etcdlab: etcd did not confirm the release; the lock is free once its TTL has passed")
	}
	return code, err
}

func closeSession(s *session.Session, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return s.Close(ctx)
}
