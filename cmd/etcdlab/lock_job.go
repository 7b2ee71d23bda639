package main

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

const tokenVariable = "ETCDLAB_TOKEN"

const (
	// deadlineTick is how often the job's guard is told how long the session can be relied on.
	deadlineTick = 50 * time.Millisecond
	// shortGrace is the time between SIGTERM and SIGKILL when the lock has been taken away without warning.
	shortGrace = 100 * time.Millisecond
)

// grace is the time between SIGTERM and SIGKILL when the session is about to run out.
func grace(s *session.Session) time.Duration { return s.TTL() / 10 }

// runJob runs the user's command, and returns once it and its descendants are gone.
func runJob(args []string, s *session.Session, held *locks.Held, signals *caughtSignals) error {
	safeUntil := func() clock.Instant { return clock.Now().Add(s.Remaining()) }
	command := tether.Command{
		Args: args, Env: append(os.Environ(), fmt.Sprintf("%s=%d", tokenVariable, held.Token())),
		Deadline: safeUntil(), Grace: grace(s),
	}
	if _, err := foregroundGroup(); err == nil {
		command.Group = syscall.Getpgrp() // The terminal then treats the job as it treats us.
	}
	family, err := tether.Start(command, os.Stdin, os.Stdout, os.Stderr)
	if errors.Is(err, tether.ErrTooLate) { // The machine was slow to start the guard, and the lease may well have been renewed since.
		if err := awaitTimeToRun(signals.first, s, held); err != nil {
			return cmp.Or(context.Cause(signals.first), cannotMeasure(fmt.Errorf("the command was not started: %w", err)))
		}
		return runJob(args, s, held, signals)
	} else if err != nil {
		return exitError{exitCannotRun, err.Error()}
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
			if received = append(received, next); len(received) <= early || !typed(next) {
				_ = family.Signal(next.(syscall.Signal))
			}
		case <-losing:
			if losing, limit = nil, min(limit, clock.Now().Add(shortGrace)); exited != nil {
				lost = held.Err()
			}
		case <-exited: // What the job left behind gets one grace to finish by itself, and one after SIGTERM.
			exited, limit = nil, min(limit, clock.Now().Add(2*command.Grace))
			lost = held.Err()
		case <-family.Gone():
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
func jobOutcome(exit tether.Exit, lost error, received []os.Signal) error {
	if lost != nil || exit.Overdue {
		cause := cmp.Or(lost, errors.New("its lease was not renewed in time"))
		return cannotMeasure(fmt.Errorf("the lock did not last until the command had finished: %w", cause))
	}
	code := exitCode(exit.Status.ExitStatus())
	if exit.Status.Signaled() {
		code = signalCode(exit.Status.Signal())
	}
	if fatal := syscall.Signal(code - signalCode(0)); slices.Contains(received, os.Signal(fatal)) {
		return signalExit(fatal)
	}
	return exitError{code: code}
}
