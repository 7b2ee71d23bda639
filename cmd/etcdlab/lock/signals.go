package lock

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// Signals are the signals that would kill flock. Before the job runs, one ends the wait and
// then the program. While the job runs, they are passed on to it.
type Signals struct {
	first context.Context
	all   chan os.Signal
}

// Signalled means that etcdlab has received this signal, and should die of it.
type Signalled syscall.Signal

func (s Signalled) Error() string { return syscall.Signal(s).String() }

// Context ends with the first signal. Its cause is a Signalled.
func (s *Signals) Context() context.Context { return s.first }

// CatchSignals starts catching them, for the rest of the program.
func CatchSignals() *Signals {
	ctx, end := context.WithCancelCause(context.Background())
	caught := &Signals{first: ctx, all: make(chan os.Signal, 8)}
	first := make(chan os.Signal, 1)
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM} {
		// What nohup or a script's & has us ignore stays ignored, for the job too.
		if !signal.Ignored(s) {
			signal.Notify(first, s)
			signal.Notify(caught.all, s)
		}
	}
	go func() { end(Signalled((<-first).(syscall.Signal))) }()
	// A message to a closed pipe must not kill us, or the key would stay in the queue.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return caught
}

// sentByTerminal reports whether a signal is one that the terminal sends to the job too. Many programs take
// a second Ctrl-C as the order to skip their clean-up.
func sentByTerminal(received os.Signal) bool {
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
