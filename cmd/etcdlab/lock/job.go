package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab/tether"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

// TokenVariable is where the command finds its fencing token.
const TokenVariable = "ETCDLAB_TOKEN"

const (
	// deadlineTick is how often the job's guard is told how long the session can be relied on.
	deadlineTick = 50 * time.Millisecond
	// shortGrace is the time between SIGTERM and SIGKILL when the lock has been taken away without warning.
	shortGrace = 100 * time.Millisecond
)

// grace is the time between SIGTERM and SIGKILL when the session is about to run out.
func grace(s *session.Session) time.Duration { return s.TTL() / 10 }

// runJob runs the user's command, and returns once it and its descendants are gone.
func runJob(guard *tether.Guard, args []string, s *session.Session, held *locks.Held, signals *Signals) (code int, _ error) {
	safeUntil := func() clock.Instant { return clock.Now().Add(s.Remaining()) }
	command := tether.Command{
		Args: args, Env: append(os.Environ(), fmt.Sprintf("%s=%d", TokenVariable, held.Token())),
		Deadline: safeUntil(), Grace: grace(s),
	}
	if _, err := foregroundGroup(); err == nil {
		command.Group = syscall.Getpgrp() // The terminal then treats the job as it treats us.
	}
	family, err := guard.Start(command)
	if errors.Is(err, tether.ErrTooLate) { // The machine was slow to start the guard, and the lease may well have been renewed since.
		if err := awaitTimeToRun(signals.first, s, held); err != nil {
			return 0, cmp.Or(context.Cause(signals.first), fmt.Errorf("the command was not started: %w", err))
		}
		return runJob(guard, args, s, held, signals)
	} else if errors.Is(err, tether.ErrGuardDied) {
		return 0, err
	} else if err != nil {
		return 0, StartError{err}
	}
	// The terminal cannot have sent the job a signal that came before the job existed.
	early := len(signals.all)

	var lost error
	var received []os.Signal
	limit := clock.Instant(math.MaxInt64)
	exited, losing, ticks := family.Exited(), held.Context().Done(), time.Tick(deadlineTick)
	for {
		select {
		case <-ticks:
		case next := <-signals.all:
			if received = append(received, next); len(received) <= early || !sentByTerminal(next) {
				_ = family.Signal(next.(syscall.Signal))
			}
		case <-losing:
			if losing, limit = nil, min(limit, clock.Now().Add(shortGrace)); exited != nil {
				lost = held.Err()
			}
		case <-exited: // What the job left behind gets one grace period to finish by itself, and another after SIGTERM.
			exited, limit = nil, min(limit, clock.Now().Add(2*command.Grace))
			lost = held.Err()
		case <-family.Gone():
			if err := family.Wait(); err != nil {
				return 0, err
			}
			if exited != nil {
				lost = held.Err()
			}
			signal.Stop(signals.all) // It returns once the signals that are under way have been delivered.
			for len(signals.all) > 0 {
				received = append(received, <-signals.all)
			}
			return jobOutcome(family.Exit(), lost, received)
		}
		family.SetDeadline(min(limit, safeUntil()))
	}
}

// jobOutcome passes on the job's exit code. If a signal that we received ended the job, it ends us too.
func jobOutcome(exit tether.Exit, lost error, received []os.Signal) (code int, _ error) {
	if lost != nil || exit.Overdue {
		cause := cmp.Or(lost, errors.New("its lease was not renewed in time"))
		return 0, fmt.Errorf("the lock did not last until the command had finished: %w", cause)
	}
	const signalBase = 128 // A shell adds it to the number of a fatal signal.
	code = exit.Status.ExitStatus()
	if exit.Status.Signaled() {
		code = signalBase + int(exit.Status.Signal())
	}
	if fatal := syscall.Signal(code - signalBase); slices.Contains(received, os.Signal(fatal)) {
		return 0, Signalled(fatal)
	}
	return code, nil
}
