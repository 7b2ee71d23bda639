package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
)

// quickThenSlow has one case that ends soon, and one that would take minutes.
var quickThenSlow = []string{"bench", "locks", "--lock=queue", "--threads=1,100", "--iterations=5", "--hold=200ms"}

func TestSavedRunRedrawsAsItWasPrinted(t *testing.T) {
	t.Parallel()
	out := filepath.Join(t.TempDir(), "run.json")
	measured := start(t, "bench", "locks", "--threads=3", "--iterations=2", "--ttl=30", "--seed=7", "--out", out).expect(exitOK)
	if redrawn := start(t, "report", out).expect(exitOK); redrawn.stdout.String() != measured.stdout.String() {
		t.Errorf("measured:\n%s\nredrawn:\n%s", &measured.stdout, &redrawn.stdout)
	}
	if file := must.Get(report.Load(out)); file.Env.Seed != 7 || file.Env.Members != 1 || file.Results[0].Params["ttl"] != "30s" {
		t.Errorf("saved %+v", file)
	}
}

func TestInterruptKeepsFinishedCasesAndLeavesAClusterAsItWas(t *testing.T) {
	t.Parallel()
	ctx, l := labtest.Context(t), labtest.Start(t, 1)
	client := labtest.Client(t, labtest.SandboxOn(t, l))
	must.Get(client.Put(ctx, "team/theirs", "", clientv3.WithLease(must.Get(client.Grant(ctx, 600)).ID)))
	keys := func(prefix string) int64 { return must.Get(client.Get(ctx, prefix, clientv3.WithPrefix())).Count }

	out := filepath.Join(t.TempDir(), "run.json")
	p := start(t, slices.Concat(quickThenSlow, []string{"--ttl=600", "--prefix=team", "--endpoints", l.Endpoints()[0], "--out", out})...)
	labtest.Eventually(t, "the second case is under way", func() bool { return keys("team/") > 50 })
	if all := must.Get(client.Get(ctx, "", clientv3.WithPrefix())).Kvs; !strings.HasPrefix(string(all[0].Key), "team/") || !strings.HasPrefix(string(all[len(all)-1].Key), "team/") {
		t.Error("wrote outside its prefix")
	}
	_ = p.Process.Signal(os.Interrupt)
	p.expect(exitInterrupted)

	if file := must.Get(report.Load(out)); len(file.Results) != 1 || !strings.HasPrefix(file.Stopped, "interrupted; no trial had finished in 1 of 2 cases") || !strings.Contains(p.stdout.String(), "wait p50") {
		t.Errorf("saved %+v and printed:\n%s", file, &p.stdout)
	}
	if leases := len(must.Get(client.Leases(ctx)).Leases); keys("") != 1 || leases != 1 {
		t.Errorf("%d keys and %d leases are left, want the one of each that was there", keys(""), leases)
	}
}

func TestEtcdThatIsLostMidRunIsNamed(t *testing.T) {
	t.Parallel()
	for signal, message := range map[syscall.Signal]string{syscall.SIGKILL: "etcd ended", syscall.SIGSTOP: "etcd does not answer"} {
		t.Run(signal.String(), func(t *testing.T) {
			if signal == syscall.SIGSTOP {
				skipIfShort(t, "waits until etcd is given up")
			}
			t.Parallel()
			out := filepath.Join(t.TempDir(), "run.json")
			p := start(t, slices.Concat(quickThenSlow, []string{"--out", out})...)
			labtest.Eventually(t, "the first case is saved", func() bool {
				file, _ := report.Load(out)
				return len(file.Results) > 0
			})
			_ = syscall.Kill(p.children("member")[0].pid, signal)
			p.expect(exitInconclusive, message)
			if file := must.Get(report.Load(out)); len(file.Results) != 1 || !strings.Contains(file.Stopped, message) {
				t.Errorf("saved %+v", file)
			}
		})
	}
}

func TestEtcdThatCannotServeIsNamed(t *testing.T) {
	t.Parallel()
	silent := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	full := labtest.Start(t, 1)
	maintenance := pb.NewMaintenanceClient(labtest.Client(t, labtest.SandboxOn(t, full)).ActiveConnection())
	must.Get(maintenance.Alarm(labtest.Context(t), &pb.AlarmRequest{Action: pb.AlarmRequest_ACTIVATE, Alarm: pb.AlarmType_NOSPACE}))

	for message, p := range map[string]*program{
		"does not answer":      start(t, "bench", "locks", "--endpoints", silent.Addr().String()),
		"cannot connect":       start(t, "bench", "locks", "--endpoints", must.Get(lab.FreeAddress())),
		"etcd is full":         start(t, "bench", "locks", "--endpoints", full.Endpoints()[0]),
		"exited with status 1": start(t, "bench", "locks", "--etcd-bin", "false"),
	} {
		p.expect(exitInconclusive, message)
	}
}

func TestNothingOutlivesASIGKILL(t *testing.T) {
	t.Parallel()
	p := start(t, "bench", "fencing", "--trials=1", "--ttl=30", "--pause=10m")
	labtest.Eventually(t, "a victim is frozen", func() bool {
		return slices.ContainsFunc(p.children("victim"), func(c process) bool { return c.state[0] == 'T' })
	})
	children := p.children("")
	_, _ = p.Process.Kill(), p.Wait()
	labtest.Eventually(t, "the children and the data are gone", func() bool {
		return len(p.leftovers()) == 0 && len(processes(func(other process) bool {
			return slices.ContainsFunc(children, func(c process) bool { return c.pid == other.pid })
		})) == 0
	})
}

func TestInterruptEndsTheClustersOfTrials(t *testing.T) {
	skipIfShort(t, "starts three members, and waits until one is struck")
	t.Parallel()
	p := start(t, "bench", "raft", "--trials=1", "--fault=freeze-follower")
	labtest.Eventually(t, "a member is frozen", func() bool {
		time.Sleep(100 * time.Millisecond) // listing processes is costly, and this takes seconds
		return p.stderr.String() != "" || slices.ContainsFunc(p.children("member"), func(c process) bool { return c.state[0] == 'T' })
	})
	_ = p.Process.Signal(os.Interrupt)
	p.expect(exitInterrupted)
	if left := processes(func(c process) bool { return strings.Contains(c.command, p.temp) }); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestUpServesUntilStoppedAndSweepsOnlyAbandonedData(t *testing.T) {
	t.Parallel()
	abandoned := start(t, "up", "--port=0")
	abandoned.awaitMessage("etcd is up")
	for _, child := range slices.Concat(abandoned.children("janitor"), []process{{pid: abandoned.Process.Pid}}, abandoned.children("member")) {
		_ = syscall.Kill(child.pid, syscall.SIGKILL)
	}
	_ = abandoned.Wait()
	old := abandoned.leftovers()

	first := startIn(t, abandoned.temp, "up", "--port=0")
	first.awaitMessage("etcd is up")
	labtest.Eventually(t, "the endpoint is printed", func() bool { return first.stdout.String() != "" })
	_, port, _ := strings.Cut(strings.TrimSpace(first.stdout.String()), ":")
	second := startIn(t, abandoned.temp, "up", "--port", port)
	if _ = second.Wait(); !strings.Contains(second.stderr.String(), fmt.Sprintf("port %s is not free", port)) {
		t.Errorf("a second etcd on the same port said %q", &second.stderr)
	}
	if now := first.leftovers(); len(old) != 1 || len(now) != 1 || now[0] == old[0] {
		t.Errorf("folders went from %v to %v, want only that of the running etcd", old, now)
	}
	start(t, "bench", "locks", "--threads=2", "--iterations=1", "--endpoints=http://127.0.0.1:"+port).expect(exitOK)
	_ = first.Process.Signal(syscall.SIGTERM)
	first.expect(exitOK)
}
