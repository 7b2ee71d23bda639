package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/etcdlab/etcdlab/internal/await"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// Process is a child in a process group of its own. Its faults return only once the kernel has
// confirmed them, so a fault that missed is an error.
type Process struct {
	name    string
	pid     int
	log     string
	stopped chan struct{}
	ended   chan struct{}
	status  syscall.WaitStatus // set before ended is closed
}

// start runs a program. Files are its descriptors from 3 upwards.
func (w *workspace) start(name string, args []string, files ...*os.File) (*Process, error) {
	log, err := os.CreateTemp(w.folder, "*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, files
	cmd.SysProcAttr = childAttributes()
	// etcd and its client take settings from ETCD_*, which were not meant for ours.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "ETCD") })
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	p := &Process{
		name: name, pid: cmd.Process.Pid, log: log.Name(),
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

// Kill sends SIGKILL, and returns the moment just before it did.
func (p *Process) Kill() (clock.Instant, error) {
	at, err := p.signal(syscall.SIGKILL)
	if err != nil {
		return 0, err
	}
	<-p.ended
	if p.status.Signal() != syscall.SIGKILL {
		return 0, p.exitError()
	}
	return at, nil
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
		return 0, p.exitError()
	}
}

// Thaw sends SIGCONT, and returns the moment just before it did.
func (p *Process) Thaw() (clock.Instant, error) { return p.signal(syscall.SIGCONT) }

func (p *Process) signal(signal syscall.Signal) (clock.Instant, error) {
	if p.hasEnded() { // its number may be somebody else's by now
		return 0, p.exitError()
	}
	at := clock.Now()
	if err := syscall.Kill(-p.pid, signal); err != nil {
		return 0, fmt.Errorf("signalling %s: %w", p.name, err)
	}
	return at, nil
}

func (p *Process) hasEnded() bool { return await.Closed(p.ended) }

// end makes sure that the process is gone.
func (p *Process) end() {
	_, _ = p.signal(syscall.SIGKILL)
	<-p.ended
}

func (p *Process) awaitExit() error {
	<-p.ended
	return p.exitError()
}

// exitError describes an end that we did not ask for, with the last words of the process.
func (p *Process) exitError() error {
	if p.status.Signaled() {
		return fmt.Errorf("%s ended by the signal %q", p.name, p.status.Signal())
	}
	output, _ := os.ReadFile(p.log)
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	// A Go program that panics ends with a stack trace; the cause stands above it.
	cause := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "panic: ") })
	if cause < 0 {
		cause = len(lines) - 1
	}
	lastWords := strings.ReplaceAll(lines[cause], filepath.Dir(p.log), "") // result files hold no local path
	return fmt.Errorf("%s exited with status %d, saying %.400q", p.name, p.status.ExitStatus(), lastWords)
}
