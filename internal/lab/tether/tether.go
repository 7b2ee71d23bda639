// Package tether runs a command that cannot outlive us, and nor can anything that it forks.
//
// The command's parent is a guard: our own binary again, in a process group of its own. The guard
// kills the whole family when our end of its socket closes, which even SIGKILL brings about, or
// when a deadline passes, which it does even if we are frozen.
package tether

import (
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
)

// Command says what to run.
type Command struct {
	Args, Env []string
	// Group is a process group to join. With 0 the command leads a new one.
	Group int
	// Deadline, if set, is when the family gets SIGKILL. SIGTERM comes Grace earlier.
	Deadline clock.Instant
	Grace    time.Duration
}

// Exit is how the command ended.
type Exit struct {
	Status syscall.WaitStatus
	// Overdue says that it was stopped for its deadline.
	Overdue bool
}

// launch is the guard's first report.
type launch struct {
	PID     int
	Failure string
	TooLate bool
}

// allGone is the guard's last report, which follows the Exit once the whole family has ended.
type allGone bool

// Family is a running command, and its descendants.
type Family struct {
	tree      tree
	conn      *net.UnixConn
	deadlines *gob.Encoder
	exited    chan struct{}
	exit      Exit // set before exited is closed
	gone      chan struct{}
	err       error // set before gone is closed
}

// outlived is sent in place of a deadline, to tell the guard that we did not die together with the command.
const outlived clock.Instant = -1

// confirmLimit is how long the kernel may take to stop or end a process.
const confirmLimit = 10 * time.Second

// ErrTooLate means that the command was not started, because its deadline was too near.
var ErrTooLate = errors.New("its time was up before it could start")

// ErrGuardDied means that descendants of the command may run on, since only the guard could find them all.
var ErrGuardDied = errors.New("the command's guard died, so what the command started may still be running")

// Start returns once the command runs.
func Start(command Command, stdin, stdout, stderr *os.File) (*Family, error) {
	g, err := NewGuard(stdin, stdout, stderr)
	if err != nil {
		return nil, err
	}
	defer g.Dismiss()
	return g.Start(command)
}

// A Guard is a guard process that has yet to start its command.
type Guard struct {
	process *os.Process
	conn    *net.UnixConn
	orders  *gob.Encoder
	reports *gob.Decoder
	started bool
}

// order is what a guard is told until its command runs. One of the fields is set.
type order struct {
	Lease   *Lease
	Command *Command
}

// NewGuard starts a guard ahead of its command, which gets these files. The caller has to dismiss it.
func NewGuard(stdin, stdout, stderr *os.File) (*Guard, error) {
	process, conn, err := startGuard(stdin, stdout, stderr)
	if err != nil {
		return nil, fmt.Errorf("starting a guard: %w", err)
	}
	return &Guard{process: process, conn: conn, orders: gob.NewEncoder(conn), reports: gob.NewDecoder(conn)}, nil
}

// SetLease names the lease to revoke if we die. If the guard is gone, Start says so.
func (g *Guard) SetLease(lease Lease) { _ = g.orders.Encode(order{Lease: &lease}) }

// Dismiss ends the guard, unless it has started its command.
func (g *Guard) Dismiss() {
	if !g.started {
		_ = g.process.Kill()
		_, _ = g.process.Wait()
		_ = g.conn.Close()
	}
}

// Start returns once the command runs. After ErrTooLate it may be called again.
func (g *Guard) Start(command Command) (*Family, error) {
	var launched launch
	if err := g.orders.Encode(order{Command: &command}); err != nil {
		return nil, fmt.Errorf("its guard has ended: %w", err)
	}
	switch err := g.reports.Decode(&launched); {
	case err != nil: // It may have started the command first.
		return nil, ErrGuardDied
	case launched.Failure != "":
		return nil, errors.New(launched.Failure)
	case launched.TooLate:
		return nil, ErrTooLate
	}
	g.started = true
	f := &Family{conn: g.conn, deadlines: g.orders, exited: make(chan struct{}), gone: make(chan struct{})}
	f.tree = tree{guard: g.process.Pid, command: launched.PID, reaped: f.exited}
	go func() {
		defer close(f.gone)
		defer g.conn.Close()
		if g.reports.Decode(&f.exit) != nil { // somebody killed the guard, so its work falls to us
			f.exit = Exit{Status: syscall.WaitStatus(syscall.SIGKILL)}
			f.tree.kill()
		}
		f.SetDeadline(outlived)
		close(f.exited)
		if g.reports.Decode(new(allGone)) != nil {
			f.err = ErrGuardDied
			f.tree.kill() // Until the guard is waited for, no other process can have its PID.
		}
		_, _ = g.process.Wait()
	}()
	return f, nil
}

func startGuard(stdin, stdout, stderr *os.File) (*os.Process, *net.UnixConn, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	conn, theirs, err := SocketPair()
	if err != nil {
		return nil, nil, err
	}
	defer theirs.Close()

	// The socket must not take the place of a descriptor that the user meant for the command.
	files := []uintptr{stdin.Fd(), stdout.Fd(), stderr.Fd()}
	for inherited(len(files)) {
		files = append(files, uintptr(len(files)))
	}
	pid, err := syscall.ForkExec(self, []string{guardName, guardCommand, strconv.Itoa(len(files))}, &syscall.ProcAttr{
		// A race-detector build would otherwise linger for a second on its way out.
		Env:   []string{"PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"},
		Files: append(files, theirs.Fd()), Sys: &syscall.SysProcAttr{Setpgid: true},
	})
	if err != nil {
		return nil, nil, errors.Join(err, conn.Close())
	}
	guard, err := os.FindProcess(pid)
	return guard, conn.(*net.UnixConn), err
}

func inherited(fd int) bool {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	return err == nil && flags&unix.FD_CLOEXEC == 0
}

// Exited is closed once the command itself has ended.
func (f *Family) Exited() <-chan struct{} { return f.exited }

// Exit waits for the command itself.
func (f *Family) Exit() Exit {
	<-f.exited
	return f.exit
}

// Gone is closed once the whole family has ended, or all of it that could be found without the guard.
func (f *Family) Gone() <-chan struct{} { return f.gone }

// Wait waits for Gone, and returns ErrGuardDied unless the guard saw the whole family end.
func (f *Family) Wait() error {
	<-f.gone
	return f.err
}

// SetDeadline moves the deadline. Once SIGTERM has been sent, it can only be brought forward.
func (f *Family) SetDeadline(deadline clock.Instant) { _ = f.deadlines.Encode(deadline) }

// Close kills whatever is left, and waits for it.
func (f *Family) Close() error {
	_ = f.conn.CloseWrite()
	select {
	case <-f.gone:
		return nil
	case <-time.After(confirmLimit):
		return errors.New("a process that the command started could not be killed")
	}
}

// ErrEnded means that a signal found nobody to go to.
var ErrEnded = errors.New("the command had ended")

// Signal signals the command alone.
func (f *Family) Signal(signal syscall.Signal) error { return f.signal(f.tree.command, signal) }

// SignalGroup signals the process group that the command leads.
func (f *Family) SignalGroup(signal syscall.Signal) error { return f.signal(-f.tree.command, signal) }

func (f *Family) signal(target int, signal syscall.Signal) error {
	if await.Closed(f.exited) { // Another process may have its PID by now.
		return ErrEnded
	}
	return syscall.Kill(target, signal)
}

// Freeze returns once the kernel shows the whole family as stopped.
func (f *Family) Freeze() error {
	return f.freeze(func() []process { return f.tree.signal(syscall.SIGSTOP) })
}

// FreezeCommand is Freeze for the command alone.
func (f *Family) FreezeCommand() error {
	if err := f.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	return f.freeze(func() []process {
		return slices.DeleteFunc(f.tree.members(), func(p process) bool { return p.pid != f.tree.command })
	})
}

// freeze returns once all the processes that stop returns have stopped.
func (f *Family) freeze(stop func() []process) error {
	for deadline := time.Now().Add(confirmLimit); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if await.Closed(f.gone) {
			return ErrEnded
		}
		members := stop()
		if len(members) > 0 && !slices.ContainsFunc(members, func(p process) bool { return !p.stopped }) {
			return nil
		}
	}
	return errors.New("a process that the command started could not be frozen")
}

// Thaw undoes Freeze.
func (f *Family) Thaw() {
	if !await.Closed(f.gone) {
		f.tree.signal(syscall.SIGCONT)
	}
}
