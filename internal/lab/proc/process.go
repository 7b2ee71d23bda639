// Package proc starts, freezes and kills child processes, and can slow down their disks. No child
// and none of its files outlive the program, even if that is killed.
package proc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
)

// Command describes a child to start.
type Command struct {
	// Name is what messages call the child.
	Name string
	Args []string
	// Files become its descriptors from 3 upwards.
	Files []*os.File
	// Disk, if set, decides when each of its fsync calls may proceed.
	Disk *Disk
}

// Process is a child in a process group of its own. Kill and Freeze return only once the kernel has
// confirmed their effect, so a fault that missed is an error.
type Process struct {
	name    string
	pid     int
	log     string
	stopped chan struct{}
	ended   chan struct{}
	status  syscall.WaitStatus // set before ended is closed
	// askedToEnd is set once we have asked the process to end.
	askedToEnd atomic.Bool
}

// forking lets one child start at a time. Each start holds one of Go's processors until the child has
// been given a core, so several at once would bring all of etcdlab to a halt.
var forking sync.Mutex

// Start runs a program, with its output in a file of the workspace.
func (w *Workspace) Start(command Command) (*Process, error) {
	if command.Disk != nil {
		return w.startOnDisk(command)
	}
	log, err := os.CreateTemp(w.Folder, "*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(command.Args[0], command.Args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, command.Files
	cmd.SysProcAttr = childAttributes()
	// etcd and its client take settings from ETCD_* variables, which were not meant for our children.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "ETCD") })
	forking.Lock()
	err = cmd.Start()
	forking.Unlock()
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", command.Name, err)
	}
	p := &Process{
		name: command.Name, pid: cmd.Process.Pid, log: log.Name(),
		stopped: make(chan struct{}, 1), ended: make(chan struct{}),
	}
	w.tellJanitor(p.pid)
	go func() {
		p.reap()
		w.tellJanitor(-p.pid)
		_ = cmd.Process.Release()
		close(p.ended)
	}()
	return p, nil
}

// reap is exec.Cmd.Wait, except that it also hears when the process stops.
func (p *Process) reap() {
	for {
		_, err := syscall.Wait4(p.pid, &p.status, syscall.WUNTRACED, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil, p.status.Exited(), p.status.Signaled():
			return
		default:
			select {
			case p.stopped <- struct{}{}:
			default:
			}
		}
	}
}

// PID returns the process ID.
func (p *Process) PID() int { return p.pid }

// Kill sends SIGKILL, and returns the moment just before it did.
func (p *Process) Kill() (clock.Instant, error) {
	at, err := p.signal(syscall.SIGKILL)
	if err != nil {
		return 0, err
	}
	<-p.ended
	if p.status.Signal() != syscall.SIGKILL {
		return 0, p.Wait()
	}
	return at, nil
}

// Terminate sends SIGTERM, waits for the process to end, and returns the moment just before the signal.
func (p *Process) Terminate(ctx context.Context) (clock.Instant, error) {
	at, err := p.signal(syscall.SIGTERM)
	if err == nil {
		_, err = await.Receive(ctx, p.ended)
	}
	return at, err
}

// Freeze sends SIGSTOP to a running process, and returns the moment just before it did.
func (p *Process) Freeze() (clock.Instant, error) {
	at, err := p.signal(syscall.SIGSTOP)
	if err != nil {
		return 0, err
	}
	select {
	case <-p.stopped:
		return at, nil
	case <-p.ended:
		return 0, p.Wait()
	}
}

// Thaw sends SIGCONT, and returns the moment just before it did.
func (p *Process) Thaw() (clock.Instant, error) { return p.signal(syscall.SIGCONT) }

func (p *Process) signal(signal syscall.Signal) (clock.Instant, error) {
	if p.Ended() { // another process may have its ID by now
		return 0, p.Wait()
	}
	if signal == syscall.SIGKILL || signal == syscall.SIGTERM {
		p.askedToEnd.Store(true)
	}
	at := clock.Now()
	if err := syscall.Kill(-p.pid, signal); err != nil {
		return 0, fmt.Errorf("signalling %s: %w", p.name, err)
	}
	return at, nil
}

// Ended reports whether the process is gone.
func (p *Process) Ended() bool { return await.Closed(p.ended) }

// Crashed reports whether the process ended although we had not asked it to.
func (p *Process) Crashed() bool { return p.Ended() && !p.askedToEnd.Load() }

// Close makes sure that the process is gone.
func (p *Process) Close() {
	_, _ = p.signal(syscall.SIGKILL)
	<-p.ended
}
