package tether

import (
	"encoding/gob"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
)

const (
	guardCommand = "__guard"
	// guardName differs from the program's name, so that killing the program by name spares the guard.
	guardName = "tether"
)

// IsGuard reports whether Start started this process. If so, main must call RunGuard and no more.
func IsGuard() bool { return len(os.Args) == 3 && os.Args[1] == guardCommand }

// RunGuard starts the command, and returns once its whole family has ended.
func RunGuard() error {
	fd, err := strconv.Atoi(os.Args[2])
	if err != nil {
		return err
	}
	syscall.CloseOnExec(fd)
	socket := os.NewFile(uintptr(fd), "parent")
	fromParent, toParent := gob.NewDecoder(socket), gob.NewEncoder(socket)
	surviveSignals()
	var lease *Lease
	gone := make(chan struct{})
	for {
		var next order
		switch err := fromParent.Decode(&next); {
		case err != nil: // The parent died while it waited, so nothing runs under its lease.
			close(gone)
			closeStandardFiles()
			lease.revokeAfter(gone)
			return nil
		case next.Command == nil:
			lease = next.Lease
		case next.Command.Deadline != 0 && clock.Now() >= next.Command.Deadline.Add(-next.Command.Grace):
			_ = toParent.Encode(launch{TooLate: true})
		case seesWholeFamily:
			return watchOver(*next.Command, lease, fromParent, toParent)
		default:
			return watchOver(*next.Command, nil, fromParent, toParent)
		}
	}
}

// closeStandardFiles spares a pipeline the wait for etcd.
func closeStandardFiles() { _, _, _ = os.Stdin.Close(), os.Stdout.Close(), os.Stderr.Close() }

// watchOver runs the command. If the parent dies, it kills the family, and only then revokes the lease, if there is one.
func watchOver(command Command, lease *Lease, fromParent *gob.Decoder, toParent *gob.Encoder) error {
	pid, err := command.start()
	if err != nil {
		return toParent.Encode(launch{Failure: err.Error()})
	}
	_ = os.Stdout.Close()                 // Otherwise its reader could not tell that the command has closed it.
	_ = toParent.Encode(launch{PID: pid}) // If the parent is gone, the next read from it fails.

	reaped := make(chan struct{})
	g := &guard{tree: tree{guard: os.Getpid(), command: pid, reaped: reaped}}
	deadlines := make(chan clock.Instant)
	killing, gone, parentLives, parentGone := make(chan struct{}), make(chan struct{}), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(parentGone)
		defer close(deadlines)
		for deadline := clock.Instant(0); fromParent.Decode(&deadline) == nil; {
			if deadline == outlived {
				close(parentLives)
				continue
			}
			select {
			case deadlines <- deadline:
			case <-killing:
			}
		}
	}()
	go func() {
		g.await(command.Deadline, command.Grace, deadlines)
		close(killing)
		if seesWholeFamily && !await.Closed(reaped) { // Usually that is everybody, and much quicker than reading the process table.
			_, _ = syscall.Kill(-pid, syscall.SIGKILL), syscall.Kill(pid, syscall.SIGKILL)
		}
		g.tree.kill()
	}()
	revoked := make(chan struct{})
	go func() {
		defer close(revoked)
		<-parentGone
		lease.revokeAfter(gone)
	}()
	g.reap(func(status syscall.WaitStatus) {
		close(reaped)
		_ = toParent.Encode(Exit{Status: status, Overdue: g.overdue.Load()})
	})
	_ = toParent.Encode(allGone(true))
	if close(gone); lease == nil {
		return nil
	}
	select { // One signal may have killed both, and the command's end may be the first to show.
	case <-parentLives:
	case <-parentGone:
	}
	if await.Closed(parentGone) {
		closeStandardFiles()
		<-revoked
	}
	return nil
}

// surviveSignals keeps signals from ending the guard. It catches them, since the command would inherit ignored ones.
func surviveSignals() {
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM} {
		if !signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
}

func (c Command) start() (pid int, err error) {
	attributes := &syscall.SysProcAttr{Setpgid: true, Pgid: c.Group}
	if err := bindFamily(attributes); err != nil {
		return 0, err
	}
	cmd := exec.Command(c.Args[0], c.Args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env, cmd.SysProcAttr = c.Env, attributes
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	return cmd.Process.Pid, nil
}

type guard struct {
	tree    tree
	overdue atomic.Bool
}

// await returns when it is time to kill.
func (g *guard) await(deadline clock.Instant, grace time.Duration, deadlines <-chan clock.Instant) {
	for {
		var due <-chan time.Time
		if deadline != 0 {
			left := deadline.Sub(clock.Now())
			if left <= grace && !g.overdue.Swap(true) {
				g.tree.signal(syscall.SIGTERM)
				continue
			}
			if left <= 0 {
				return
			}
			if !g.overdue.Load() {
				left -= grace
			}
			due = time.After(left)
		}
		select {
		case <-due:
		case next, open := <-deadlines:
			if !open {
				return
			}
			if !g.overdue.Load() || next < deadline {
				deadline = next
			}
		}
	}
}

// reap collects the command, and the orphans that fall to us, until nobody is left.
func (g *guard) reap(exited func(syscall.WaitStatus)) {
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, 0, nil); {
		case pid == g.tree.command && !await.Closed(g.tree.reaped):
			exited(status)
		case !errors.Is(err, syscall.ECHILD):
		case seesWholeFamily, len(g.tree.members()) == 0:
			return
		default:
			time.Sleep(pollPause) // macOS gives orphans to launchd
		}
	}
}
