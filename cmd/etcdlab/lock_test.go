package main

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

func startLock(t *testing.T, sandbox *lab.Sandbox, script string) *program {
	return start(t, "lock", "--endpoints", labtest.Shared().Endpoints()[0], sandbox.Prefix+"lock", "--", "sh", "-c", script)
}

// startWorker returns a job that has a child of its own, and a way to ask whether that still runs.
func startWorker(t *testing.T, sandbox *lab.Sandbox) (_ *program, working func() bool) {
	p := startLock(t, sandbox, `sleep 600 & echo $!; echo started >&2; wait`)
	p.awaitMessage("started")
	labtest.Eventually(t, "the child is named", func() bool { return p.stdout.String() != "" })
	child := must.Get(strconv.Atoi(strings.TrimSpace(p.stdout.String())))
	return p, func() bool { return len(processes(func(c process) bool { return c.pid == child })) > 0 }
}

func TestLockGivesGrowingTokensAndPassesOnTheExitCode(t *testing.T) {
	t.Parallel()
	sandbox := labtest.Sandbox(t)
	token := func() int {
		return must.Get(strconv.Atoi(strings.TrimSpace(startLock(t, sandbox, `echo $ETCDLAB_TOKEN; exit 7`).expect(7).stdout.String())))
	}
	if first, second := token(), token(); first <= 0 || second <= first {
		t.Errorf("tokens %d and %d", first, second)
	}
	if left := must.Get(labtest.Client(t, sandbox).Get(labtest.Context(t), sandbox.Prefix, clientv3.WithPrefix())).Kvs; len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestLockPassesOnSignals(t *testing.T) {
	t.Parallel()
	p := startLock(t, labtest.Sandbox(t), `trap 'exit 9' TERM; echo started >&2; while :; do sleep 0.1; done`)
	p.awaitMessage("started")
	_ = p.Process.Signal(syscall.SIGTERM)
	p.expect(9)
}

func TestLockThatIsKilledTakesItsJobDown(t *testing.T) {
	t.Parallel()
	p, working := startWorker(t, labtest.Sandbox(t))
	if !working() {
		t.Fatal("the job's child is not seen")
	}
	_, _ = p.Process.Kill(), p.Wait()
	labtest.Eventually(t, "the job's child is gone", func() bool { return !working() })
}

func TestLockThatIsLostStopsItsJobAndSaysSo(t *testing.T) {
	t.Parallel()
	sandbox := labtest.Sandbox(t)
	p, working := startWorker(t, sandbox)
	must.Get(labtest.Client(t, sandbox).Delete(labtest.Context(t), sandbox.Prefix, clientv3.WithPrefix()))
	if p.expect(exitInconclusive, "did not last"); working() {
		t.Error("the job's child runs on")
	}
}

func TestLockRefusesACommandThatCannotRun(t *testing.T) {
	t.Parallel()
	plain := filepath.Join(t.TempDir(), "plain")
	if err := os.WriteFile(plain, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	lock := []string{"lock", "--endpoints=127.0.0.1:1", "name", "--"}
	start(t, slices.Concat(lock, []string{plain})...).expect(exitCannotRun, "permission denied")
	start(t, slices.Concat(lock, []string{plain + "-missing"})...).expect(exitNotFound, "missing")
}

func lockWorksOverTLSAndNamesAWrongCA(t *testing.T, etcd secured) {
	lock := slices.Concat([]string{"lock"}, slices.Delete(etcd.as("worker"), 1, 2), []string{"team/job"})
	start(t, slices.Concat(lock, []string{"--", "true"})...).expect(exitOK)
	start(t, slices.Concat(lock, []string{"--cacert", etcd.file("other-ca.pem"), "--", "true"})...).expect(exitInconclusive, "unknown CA")
}
