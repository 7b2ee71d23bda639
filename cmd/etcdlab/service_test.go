package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/report"
)

const (
	leadingFlag = "--leading=http://127.0.0.1:{port}/leader"
	named       = " --name {name}"
)

// exampleService builds examples/service, and returns its command.
func exampleService(t *testing.T) string {
	program := filepath.Join(t.TempDir(), "service")
	build := exec.Command("go", "build", "-ldflags=-s", "-o", program, "../../examples/service")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return program + " --etcd {endpoints} --ttl {ttl}s --listen 127.0.0.1:{port}"
}

// results waits for a run that prints JSON.
func (p *program) results(code exitCode) []report.Result {
	p.t.Helper()
	var file report.File
	must.Do(json.Unmarshal([]byte(p.expect(code).stdout.String()), &file))
	if left := processes(func(c process) bool { return strings.Contains(c.command, p.temp) }); len(left) > 0 {
		p.t.Errorf("left %v", left)
	}
	return file.Results
}

func TestServiceMeetsTheTraps(t *testing.T) {
	t.Parallel()
	service := exampleService(t)
	t.Run("a sound one passes", func(t *testing.T) {
		t.Parallel()
		expectVerdicts(t, exitOK, map[string]report.Verdict{"crash": report.Held, "pause": report.Held}, "--service", service+named, leadingFlag, "--traps=crash,pause")
	})
	t.Run("one that leads on after a loss fails, also without a name", func(t *testing.T) {
		t.Parallel()
		expectVerdicts(t, exitFinding, map[string]report.Verdict{"pause": report.Violated}, "--service", service+" --broken", leadingFlag, "--traps=pause")
	})
	t.Run("its shortest TTL is found", func(t *testing.T) {
		t.Parallel()
		picky := `sh -c '[ $0 -ge 4 ] && exec "$@"' {ttl} ` + service + named
		start(t, "bench", "crash", "--service", picky, leadingFlag, "--ttl=3s").expect(exitUsage, "use --ttl 4s or more")
	})
	t.Run("it never joins a real election", func(t *testing.T) {
		t.Parallel()
		theirs := "--endpoints=" + labtest.Shared().Endpoints()[0]
		start(t, "check", "--service", service, leadingFlag, theirs).expect(exitUsage, "without {name}")
		etcd := labtest.Client(t, labtest.Sandbox(t))
		writes := etcd.Watch(labtest.Context(t), "/real", clientv3.WithPrefix(), clientv3.WithRev(must.Get(etcd.Get(t.Context(), "/real")).Header.Revision))
		start(t, "check", "--service", "env UNUSED={name} "+service+" --name /real", leadingFlag, theirs).expect(exitInconclusive, "outside {name}")
		must.Get(etcd.Put(t.Context(), "/real-end", ""))
		if first := <-writes; len(first.Events) == 0 || string(first.Events[0].Kv.Key) != "/real-end" {
			t.Errorf("it wrote %v", first.Events)
		}
	})
}

func TestServiceIsSearchedSoakedTimedAndTuned(t *testing.T) {
	skipIfShort(t, "starts hundreds of processes")
	service := exampleService(t) + named
	run := func(code exitCode, flaw string, args ...string) []report.Result {
		return start(t, append(args, "--service", service+flaw, leadingFlag, "--format=json")...).results(code)
	}
	run(exitOK, "", "check", "--ttl=3s")
	run(exitOK, "", "check", "--ttl=3s", "--soak=20s")
	runnertest.ExpectCheck(t, run(exitFinding, " --broken", "check", "--replay=holder:A.hold.begins=stall")[0], "exclusion", report.Violated)
	run(exitOK, "", "tune", "--under=5s", "--trials=1")
	for _, result := range slices.Concat(
		run(exitOK, "", "bench", "failover", "--ttl=3s", "--trials=1", "--fault=crash,resign,cut-off,pause,crash-main,pause-main"),
		run(exitOK, "", "bench", "crash", "--ttl=3s", "--trials=1"),
	) {
		if !(bench.Median(result, "resolution") > 0) {
			t.Errorf("%s has no resolution: %+v", result.Params, result.Metrics)
		}
	}
	run(exitFinding, " --broken", "bench", "failover", "--ttl=3s", "--trials=1", "--fault=cut-off")
}

func TestPatroniFailsOverAfterItsTTLAndHasTwoPrimariesIfItsAgentDiesAlone(t *testing.T) {
	if os.Getenv("ETCDLAB_TEST_PATRONI") == "" {
		t.Skip("make test-patroni runs this")
	}
	t.Setenv("ETCDLAB", programFor(nil))
	run := func(code exitCode, args ...string) report.Result {
		temp := shortTempDir(t)
		must.Do(os.Chmod(temp, 0o711)) // Under root, PostgreSQL runs as another user.
		return startCommand(t, temp, slices.Concat([]string{"../../examples/patroni/etcdlab.sh"}, args, []string{"--ttl=10s", "--start-timeout=3m", "--format=json"})).results(code)[0]
	}
	crash := run(exitFinding, "check", "--traps=crash").Checks["crash"]
	if crash.Why != history.OrphanWork.Why || !strings.Contains(crash.Evidence, "the main process alone") || !strings.Contains(crash.Evidence, "1 of 2 trials") {
		t.Errorf("want two primaries only when the agent is killed alone, got %+v", crash)
	}
	// The lease has at least the TTL less one loop left.
	if failover := bench.Median(run(exitOK, "bench", "failover", "--fault=crash", "--trials=1", "--candidates=2"), "failover"); !(failover > 7) {
		t.Errorf("the failover took %g s at a TTL of 10 s", failover)
	}
}
