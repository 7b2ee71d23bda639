package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/etcdlab/etcdlab/internal/tether"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"

	"github.com/etcdlab/etcdlab/internal/clock"
)

const tokenVariable = "ETCDLAB_TOKEN"

const (
	// deadlineTick is how often the job's guard is told how long the session can be relied on.
	deadlineTick = 50 * time.Millisecond
	// lastWords is the time between SIGTERM and SIGKILL when the lock has been taken away without warning.
	lastWords = 100 * time.Millisecond
)

// job is the command that lock runs.
type job struct {
	args    []string
	signals chan os.Signal
}

// newJob listens from now on, so that no signal falls between the wait and the run.
func newJob(args []string) *job {
	j := &job{args: args, signals: make(chan os.Signal, 8)}
	signal.Notify(j.signals, interrupts()...)
	return j
}

// run returns once the job and its descendants are gone.
func (j *job) run(s *session.Session, held *locks.Held) error {
	if len(j.signals) > 0 {
		return exitError{exitInterrupted, "interrupted"}
	}
	signal.Notify(j.signals, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	safeUntil := func() clock.Instant { return clock.Now().Add(s.Remaining()) }
	command := tether.Command{
		Args: j.args, Env: append(os.Environ(), fmt.Sprintf("%s=%d", tokenVariable, held.Token())),
		Deadline: safeUntil(), Grace: s.TTL() / 10,
	}
	if _, err := foregroundGroup(); err == nil {
		command.Group = syscall.Getpgrp() // the terminal then treats the job as it treats us
	}
	family, err := tether.Start(command, os.Stdin, os.Stdout, os.Stderr)
	if err != nil {
		return exitError{exitCannotRun, err.Error()}
	}

	var lost error
	limit := clock.Instant(1<<63 - 1)
	exited, losing, ticks := family.Exited(), held.Context().Done(), time.Tick(deadlineTick)
	for {
		select {
		case <-ticks:
		case received := <-j.signals:
			if !typed(received) {
				_ = family.Signal(received.(syscall.Signal))
			}
		case <-losing:
			if losing, limit = nil, min(limit, clock.Now().Add(lastWords)); exited != nil {
				lost = held.Err()
			}
		case <-exited: // what it left behind gets one grace to finish by itself, and one after SIGTERM
			exited, limit = nil, min(limit, clock.Now().Add(2*command.Grace))
			lost = held.Err()
		case <-family.Gone():
			if exited != nil {
				lost = held.Err()
			}
			return jobOutcome(family.Exit(), lost)
		}
		family.SetDeadline(min(limit, safeUntil()))
	}
}

func jobOutcome(exit tether.Exit, lost error) error {
	switch {
	case lost != nil || exit.Overdue:
		cause := cmp.Or(lost, errors.New("its lease was not renewed in time"))
		return cannotMeasure(fmt.Errorf("the lock did not last until the command had finished: %w", cause))
	case exit.Status.Signaled():
		return jobExit(128 + exit.Status.Signal())
	default:
		return jobExit(exit.Status.ExitStatus())
	}
}

// typed reports whether a signal is one that the terminal sends to the job too. Many programs take
// a second Ctrl-C as the order to skip their clean-up.
func typed(received os.Signal) bool {
	group, err := foregroundGroup()
	return (received == syscall.SIGINT || received == syscall.SIGQUIT) && err == nil && group == syscall.Getpgrp()
}

// foregroundGroup fails if we have no terminal.
func foregroundGroup() (int, error) {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return 0, err
	}
	defer terminal.Close()
	return unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
}
