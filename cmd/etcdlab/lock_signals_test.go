package main

import (
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

// If the tests were started with a signal ignored, their children would inherit that unless it is caught.
func init() {
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGHUP} {
		if os.Getenv(asProgram) == "" && !lab.IsChild() && signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
}

func (p *program) expectDeath(want syscall.Signal) {
	p.t.Helper()
	_ = p.Wait()
	status := p.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signal() != want && (runtime.GOOS == "linux" || status.ExitStatus() != int(signalCode(want))) {
		p.t.Errorf("got %v, want death by %v\n%s", p.ProcessState, want, &p.stderr)
	}
}

// startInShell runs a script as a terminal would, in a process group of its own. In the script,
// "$@" is an etcdlab lock that lacks only its command.
func (l testLock) startInShell(script string) *program {
	p := &program{t: l.t, temp: l.t.TempDir(), Cmd: exec.CommandContext(labtest.Context(l.t),
		"bash", "-c", script, "bash", must.Get(os.Executable()), "lock", "--endpoints", l.endpoint, l.name, "--")}
	p.Env = append(os.Environ(), asProgram+"=1", "GORACE=atexit_sleep_ms=0")
	p.Stdout, p.Stderr, p.SysProcAttr = &p.stdout, &p.stderr, &syscall.SysProcAttr{Setsid: true}
	return must.Get(p, p.Start())
}

func TestSignalWhileWaitingLeavesTheQueueAndKillsQuietly(t *testing.T) {
	t.Parallel()
	l := newTestLock(t)
	defer l.hold().release()
	for _, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGUSR1} {
		p := l.queue("true", "--ttl=600")
		_ = p.Process.Signal(s)
		if p.expectDeath(s); l.keys() != 1 || strings.Count(p.stderr.String(), "\n") != 1 {
			t.Errorf("%v left %d keys, and said:\n%s", s, l.keys(), &p.stderr)
		}
	}
}

func TestCtrlCStopsAShellLoop(t *testing.T) {
	t.Parallel()
	for _, job := range []string{`echo started >&2; exec sleep 30`, `trap "exit 130" INT; echo started >&2; while :; do sleep 0.1; done`} {
		l := newTestLock(t)
		p := l.startInShell(`for i in 1 2; do "$@" sh -c '` + job + `'; done`)
		p.awaitMessage("started")
		_ = syscall.Kill(-p.Process.Pid, syscall.SIGINT)
		if p.expectDeath(syscall.SIGINT); p.stderr.String() != "started\n" || l.keys() != 0 {
			t.Errorf("left %d keys, and said %q", l.keys(), &p.stderr)
		}
	}
}

func TestJobThatDiesOfItsOwnSignalGivesAnExitCode(t *testing.T) {
	t.Parallel()
	newTestLock(t).start("kill -TERM $$").expect(143)
}

func TestIgnoredSignalsStayIgnored(t *testing.T) {
	t.Parallel()
	newTestLock(t).startInShell(`trap "" INT HUP; exec "$@" sh -c "kill -INT $$ \$\$; kill -HUP $$ \$\$; sleep 0.2; exit 7"`).expect(7)
}
