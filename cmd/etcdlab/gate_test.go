package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/etcdlab/etcdlab/internal/must"
)

func TestExampleRepositoryGatesSafetyAndSpeed(t *testing.T) {
	if testing.Short() {
		t.Skip("runs the matrix and sixteen benchmarks")
	}
	for name, change := range map[string]struct {
		// The change replaces from with to in the lock.
		from, to string
		flags    []string
		codes    []exitCode
		says     string
	}{
		// On a busy machine the comparison may be unable to tell, but the script must get that far.
		"none": {codes: []exitCode{exitOK, exitInconclusive}, says: "(?s)HTTP gateway.*throughput"},
		"flaw": {
			from: `self.if_created_at(self.revision, {"request_delete`, to: `self.if_created_at(self.holder(), {"request_delete`,
			flags: []string{"--traps=stale-release"}, codes: []exitCode{exitFinding}, says: "stale-release failed",
		},
		"slowdown": {
			from: "    def delete_key(self) -> bool:\n", to: "    def delete_key(self) -> bool:\n        time.sleep(0.25)\n",
			flags: []string{"--traps=stale-release"}, codes: []exitCode{exitFinding}, says: `(?i)throughput.*regress|regress.*throughput`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			repo, path := t.TempDir(), t.TempDir()
			must.Do(os.CopyFS(repo, os.DirFS("../../examples/your-repo")))
			must.Do(os.Symlink(must.Get(os.Executable()), filepath.Join(path, "etcdlab")))
			run := func(args ...string) (string, exitCode) {
				cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
				cmd.Dir = repo
				cmd.Env = append(os.Environ(), asProgram+"=1", "GORACE=atexit_sleep_ms=0", "PATH="+path+":"+os.Getenv("PATH"))
				out, _ := cmd.CombinedOutput()
				return string(out), exitCode(cmd.ProcessState.ExitCode())
			}
			base, code := run("sh", "-c", "git init -q 2>/dev/null && git add . && git write-tree")
			if code != exitOK {
				t.Fatal(base)
			}
			file := filepath.Join(repo, "lock.py")
			lock := string(must.Get(os.ReadFile(file)))
			if !strings.Contains(lock, change.from) {
				t.Fatalf("the lock has no %q", change.from)
			}
			must.Do(os.WriteFile(file, []byte(strings.Replace(lock, change.from, change.to, 1)), 0o600))

			out, code := run(append([]string{"./gate.sh", strings.TrimSpace(base)}, change.flags...)...)
			t.Log(out)
			if !slices.Contains(change.codes, code) || !regexp.MustCompile(change.says).MatchString(out) {
				t.Errorf("exit %d, want %v and %q", code, change.codes, change.says)
			}
		})
	}
}

func TestExampleWorkflowInstallsEtcdlab(t *testing.T) {
	if testing.Short() {
		t.Skip("builds etcdlab from a clone")
	}
	t.Parallel()
	source := must.Get(filepath.Abs("../.."))
	must.Have(t, exec.Command("git", "-C", source, "cat-file", "-e", "HEAD:go.mod").Run() == nil, "a git checkout")
	workflow := string(must.Get(os.ReadFile("../../examples/your-repo/.github/workflows/lock.yml")))
	script := regexp.MustCompile(`run: \|\n((?: {10}.*\n)+)`).FindStringSubmatch(workflow)[1]
	temp := t.TempDir()
	install := exec.CommandContext(t.Context(), "bash", "-ec", script+`"$GOBIN/etcdlab" version`)
	install.Dir, install.Env = temp, append(os.Environ(), "SOURCE="+source, "REF=", "RUNNER_TEMP="+temp, "GOBIN="+temp+"/bin")
	if out, err := install.CombinedOutput(); err != nil || !strings.Contains(string(out), "(etcd 3.") {
		t.Errorf("%v: %s", err, out)
	}
}
