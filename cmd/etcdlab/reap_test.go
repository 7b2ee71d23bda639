package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

// startHolder runs etcdlab lock with a TTL that outlasts the test. Its job leaves a daemon behind, whose PID it returns.
func startHolder(t *testing.T, name string, flags ...string) (p *program, daemon int) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows that all of a command's descendants are gone")
	}
	script := `(setsid sleep 600 & echo $!); exec sleep 600`
	p = start(t, slices.Concat([]string{"lock", "--ttl=10m"}, flags, []string{name, "--", "sh", "-c", script})...)
	labtest.Eventually(t, "the job runs", func() bool { return strings.HasSuffix(p.stdout.String(), "\n") })
	must.Get(fmt.Sscan(p.stdout.String(), &daemon))
	return p, daemon
}

func isFree(t *testing.T, client *clientv3.Client, name string) bool {
	return must.Get(client.Get(labtest.Context(t), name+"/", clientv3.WithPrefix(), clientv3.WithCountOnly())).Count == 0
}

func killedLockIsFreeOnceItsJobIsGone(t *testing.T, client *clientv3.Client, name string, flags ...string) {
	p, daemon := startHolder(t, name, flags...)
	guard := p.children("tether")[0].pid
	if seen := string(must.Get(os.ReadFile(fmt.Sprintf("/proc/%d/environ", guard)))) + p.children("tether")[0].command; strings.Contains(seen, password) {
		t.Errorf("the guard shows the password: %q", seen)
	}
	_ = p.Process.Kill()
	labtest.Eventually(t, "the lock is free", func() bool { return isFree(t, client, name) })
	if syscall.Kill(daemon, 0) == nil {
		t.Error("the lock was freed while the job's daemon ran")
	}
	_ = p.Wait()
}

func TestKilledLockIsFreeOnceItsJobIsGone(t *testing.T) {
	t.Parallel()
	sandbox := labtest.Sandbox(t)
	killedLockIsFreeOnceItsJobIsGone(t, labtest.Client(t, sandbox), sandbox.Prefix+"lock", "--endpoints", labtest.Shared().Endpoints()[0])
}

func TestKilledWaiterLeavesTheQueueAndAFrozenHolderStays(t *testing.T) {
	t.Parallel()
	sandbox, endpoint := labtest.Sandbox(t), labtest.Shared().Endpoints()[0]
	client, name := labtest.Client(t, sandbox), sandbox.Prefix+"lock"
	holder, daemon := startHolder(t, name, "--endpoints", endpoint)
	waiter := start(t, "lock", "--ttl=10m", "--endpoints", endpoint, name, "--", "true")
	waiter.awaitMessage("waiting for")
	_ = holder.Process.Signal(syscall.SIGSTOP)
	_, _ = waiter.Process.Kill(), waiter.Wait()
	labtest.Eventually(t, "only the holder is left", func() bool {
		keys := must.Get(client.Get(t.Context(), name+"/", clientv3.WithPrefix())).Kvs
		return len(keys) == 1 && strings.Contains(string(keys[0].Value), fmt.Sprintf(`"pid":%d,`, holder.Process.Pid))
	})
	if syscall.Kill(daemon, 0) != nil {
		t.Error("the frozen holder's job was stopped")
	}
	_, _ = holder.Process.Kill(), holder.Wait()
}

func TestKilledLockIsKeptIfItsJobMayStillRunOrIfAskedTo(t *testing.T) {
	t.Parallel()
	for _, killGuard := range []bool{true, false} {
		sandbox := labtest.Sandbox(t)
		name := sandbox.Prefix + "lock"
		p, daemon := startHolder(t, name, "--endpoints", labtest.Shared().Endpoints()[0], fmt.Sprint("--reap=", killGuard))
		guard := p.children("tether")[0].pid
		if killGuard { // Nobody is left to stop the daemon.
			_, _ = p.Process.Signal(syscall.SIGSTOP), syscall.Kill(guard, syscall.SIGKILL)
		}
		_ = p.Process.Kill()
		labtest.Eventually(t, "the guard is gone", func() bool { return len(processes(func(c process) bool { return c.pid == guard })) == 0 })
		if isFree(t, labtest.Client(t, sandbox), name) {
			t.Errorf("the lock is free (guard killed: %v)", killGuard)
		}
		if killGuard {
			_ = syscall.Kill(daemon, syscall.SIGKILL)
		}
		_ = p.Wait()
	}
}

func TestLockWhoseGuardIsKilledIsLeftToExpire(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux does the guard adopt orphans")
	}
	for when, last := range map[string]string{"while the command runs": "exec sleep 600", "after the command": "exit 0"} {
		t.Run(when, func(t *testing.T) {
			t.Parallel()
			sandbox := labtest.Sandbox(t)
			name := sandbox.Prefix + "lock"
			// One orphan stays in the command's process group. The other escapes, and prints the PIDs.
			script := `exec 2>&-; sleep 600 & (setsid sh -c "echo $$ $! \$\$; exec sleep 600 >&-" &); ` + last
			p := start(t, "lock", "--ttl=10m", "--endpoints", labtest.Shared().Endpoints()[0], name, "--", "sh", "-c", script)
			labtest.Eventually(t, "the job runs", func() bool { return strings.HasSuffix(p.stdout.String(), "\n") })
			var command, orphan, daemon int
			must.Get(fmt.Sscan(p.stdout.String(), &command, &orphan, &daemon))
			guard := p.children("tether")[0].pid
			labtest.Eventually(t, "the guard has adopted the daemon", func() bool {
				status := string(must.Get(os.ReadFile(fmt.Sprintf("/proc/%d/status", daemon))))
				return strings.Contains(status, fmt.Sprintf("PPid:\t%d\n", guard)) && (last != "exit 0" || syscall.Kill(command, 0) != nil)
			})
			must.Do(syscall.Kill(guard, syscall.SIGKILL))
			_ = p.Wait()
			must.Do(syscall.Kill(daemon, syscall.SIGKILL))
			labtest.Eventually(t, "the orphans are gone", func() bool {
				return len(processes(func(c process) bool { return c.pid == orphan || c.pid == daemon })) == 0
			})
			p.expect(exitInconclusive, "guard died")
			if isFree(t, labtest.Client(t, sandbox), name) {
				t.Error("the lock was freed while the job's daemon ran")
			}
		})
	}
}

func guardAndReaperLogIn(t *testing.T, etcd secured) {
	// The certificate names nobody that etcd knows, so only the password can let them in.
	flags := append(slices.Delete(etcd.as("nobody"), 1, 2), "--user=worker:"+password)
	dir, lease := filepath.Join(t.TempDir(), "leases"), must.Get(etcd.root.Grant(t.Context(), 600)).ID
	must.Get(etcd.root.Put(t.Context(), "team/reaped/key", "", clientv3.WithLease(lease)))
	must.Do(os.Mkdir(dir, 0o700))
	must.Do(os.WriteFile(filepath.Join(dir, "a.lease"), fmt.Appendf(nil, "%x\n", lease), 0o600))
	reaper := start(t, slices.Concat([]string{"reap", dir}, flags)...)
	reaper.awaitMessage("revoked")
	if !isFree(t, etcd.root, "team/reaped") {
		t.Error("the lease lives on")
	}
	_ = reaper.Process.Signal(syscall.SIGTERM)
	reaper.expect(exitOK)
	start(t, slices.Concat([]string{"reap", dir}, flags, []string{"--user=worker:wrong"})...).expect(exitInconclusive, "password")
	killedLockIsFreeOnceItsJobIsGone(t, etcd.root, "team/killed", flags...)
}
