package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

// asProgram makes the test binary behave as etcdlab.
const asProgram = "TEST_AS_ETCDLAB"

func TestMain(m *testing.M) {
	if len(os.Args) == 5 && os.Args[1] == asDriver {
		must.Do(serveDriver(os.Args[2], os.Args[3], os.Args[4]))
		return
	}
	if labtest.UsePlainServer(); os.Getenv(asProgram) != "" {
		main()
		return
	}
	labtest.Main(m)
}

// skipIfShort is for a test that is slow by nature.
func skipIfShort(t *testing.T, why string) {
	t.Helper()
	if testing.Short() {
		t.Skip(why)
	}
}

// program is a run of etcdlab, with a temporary folder of its own.
type program struct {
	*exec.Cmd
	t              *testing.T
	temp           string
	stdout, stderr output
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// shortTempDir stands in for t.TempDir, which has the test's name in it and can be too long for a socket's path.
func shortTempDir(t *testing.T) string {
	temp := must.Get(os.MkdirTemp("", "cmd"))
	t.Cleanup(func() { _ = os.RemoveAll(temp) })
	return temp
}

func start(t *testing.T, args ...string) *program { return startIn(t, shortTempDir(t), args...) }

func startIn(t *testing.T, temp string, args ...string) *program {
	t.Helper()
	return startCommand(t, temp, append([]string{programFor(args)}, args...))
}

// startCommand runs a command line that is, or that starts, etcdlab.
func startCommand(t *testing.T, temp string, command []string) *program {
	t.Helper()
	p := &program{Cmd: exec.CommandContext(programContext(t), command[0], command[1:]...), t: t, temp: temp}
	p.Env = append(os.Environ(), asProgram+"=1", "TMPDIR="+temp, "GORACE=atexit_sleep_ms=0",
		"ETCDCTL_ENDPOINTS=127.0.0.1:1", "ETCD_NAME=inherited") // neither may have any effect
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	return p
}

// programFor returns the plain build, if there is one, for every command but lock. The packages
// beneath the others meet the race detector in their own tests.
func programFor(args []string) string {
	if len(args) > 0 && args[0] == "lock" {
		return must.Get(os.Executable())
	}
	return cmp.Or(os.Getenv("LABTEST_PLAIN"), must.Get(os.Executable()))
}

// programContext ends a run that has evidently hung. A run may have to repeat its trials on a busy machine.
func programContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// expect waits for the end, and checks the exit code, the messages, and that no data is left.
func (p *program) expect(code exitCode, messages ...string) *program {
	p.t.Helper()
	_ = p.Wait()
	if got := p.ProcessState.ExitCode(); got != int(code) {
		p.t.Fatalf("%v: exit %d, want %d\n%s\n%s", p.Args[1:], got, code, &p.stdout, &p.stderr)
	}
	for _, message := range messages {
		if !strings.Contains(p.stderr.String(), message) {
			p.t.Errorf("%v: no %q in:\n%s", p.Args[1:], message, &p.stderr)
		}
	}
	if left := p.leftovers(); len(left) > 0 {
		p.t.Errorf("%v left %v", p.Args[1:], left)
	}
	return p
}

func (p *program) leftovers() []string { return must.Get(filepath.Glob(filepath.Join(p.temp, "*"))) }

func (p *program) awaitMessage(message string) {
	p.t.Helper()
	labtest.Eventually(p.t, "etcdlab says "+message, func() bool { return strings.Contains(p.stderr.String(), message) })
}

type process struct {
	pid, parent    int
	state, command string
}

// processes lists those that are alive and match.
func processes(match func(process) bool) []process {
	time.Sleep(50 * time.Millisecond) // Tests call this in a loop, and listing processes is costly.
	var all []process
	for line := range strings.Lines(string(must.Get(exec.Command("ps", "-A", "-ww", "-o", "pid=,ppid=,state=,command=").Output()))) {
		p := process{command: line}
		must.Get(fmt.Sscan(line, &p.pid, &p.parent, &p.state))
		all = append(all, p)
	}
	return slices.DeleteFunc(all, func(p process) bool { return p.state[0] == 'Z' || !match(p) })
}

func (p *program) children(part string) []process {
	return processes(func(c process) bool { return c.parent == p.Process.Pid && strings.Contains(c.command, part) })
}
