package proc_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/etcdlab/etcdlab/internal/lab/proc"
)

func TestMain(m *testing.M) {
	if !proc.IsHelper() {
		os.Exit(m.Run())
	}
	if err := proc.RunHelper(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func start(t *testing.T, script string) (*proc.Workspace, *proc.Process) {
	t.Helper()
	workspace, err := proc.NewWorkspace()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = workspace.Close() })
	p, err := workspace.Start(proc.Command{Name: "the child", Args: []string{"sh", "-c", script}})
	if err != nil {
		t.Fatal(err)
	}
	return workspace, p
}

func TestWaitFindsTheCauseAboveAStackTrace(t *testing.T) {
	for script, want := range map[string]string{
		`echo one; echo two; exit 3`: `status 3, saying "two"`,
		`echo '{"level":"fatal","msg":"failed to save","error":"no space left on device"}'; echo main.go:1; exit 1`: `"failed to save: no space left on device"; the disk is full`,
		`echo 'fatal error: runtime: out of memory'; echo main.go:1; exit 2`:                                        `out of memory"; it ran out of memory`,
		`echo 'panic: open: too many open files'; echo main.go:1; exit 2`:                                           "ulimit -n",
		`kill -9 $$`: "which etcdlab did not send",
	} {
		_, p := start(t, script)
		if err := p.Wait(); !strings.Contains(err.Error(), want) || !p.Crashed() {
			t.Errorf("%s: got %q, want %q", script, err, want)
		}
	}
}

func TestClosingTheWorkspaceLeavesNothing(t *testing.T) {
	workspace, p := start(t, "exec sleep 60")
	if err := workspace.Close(); err != nil {
		t.Fatal(err)
	}
	if err := p.Wait(); !strings.Contains(err.Error(), "killed") {
		t.Errorf("got %q", err)
	}
	if _, err := os.Stat(workspace.Folder); !os.IsNotExist(err) {
		t.Errorf("the folder is still there: %v", err)
	}
}

func TestAProcessThatWeEndedHasNotCrashed(t *testing.T) {
	_, p := start(t, "exec sleep 60")
	if _, err := p.Terminate(t.Context()); err != nil || !p.Ended() || p.Crashed() {
		t.Errorf("error %v, ended %v, crashed %v", err, p.Ended(), p.Crashed())
	}
}
