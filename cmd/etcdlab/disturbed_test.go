package main

import (
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
)

// suspend does what Ctrl-Z and fg do.
func (p *program) suspend(length time.Duration) {
	_ = p.Process.Signal(syscall.SIGSTOP)
	time.Sleep(length)
	_ = p.Process.Signal(syscall.SIGCONT)
}

// startAndPause runs a command on an etcd of its own, and suspends it for a while during a trial.
func startAndPause(t *testing.T, args ...string) *program {
	t.Helper()
	l := labtest.Start(t, 1)
	client := labtest.Client(t, labtest.SandboxOn(t, l))
	p := start(t, append(args, "--endpoints", l.Endpoints()[0])...)
	labtest.Eventually(t, "a trial is under way", func() bool {
		return must.Get(client.Get(labtest.Context(t), "", clientv3.WithPrefix(), clientv3.WithCountOnly())).Count >= 2
	})
	p.suspend(4 * time.Second)
	return p
}

func TestPauseOfEtcdlabIsNoFigure(t *testing.T) {
	t.Parallel()
	for metric, command := range map[string]string{
		"latency_max": "bench kv --op put --threads 1 --duration 3s",
		"wait_max":    "bench locks --lock queue --threads 2 --iterations 30 --hold 50ms",
		"takeover":    "bench crash --lock queue --ttl 3 --trials 1",
	} {
		t.Run(metric, func(t *testing.T) {
			skipIfShort(t, "waits out a pause, and repeats a trial")
			t.Parallel()
			out := filepath.Join(t.TempDir(), "run.json")
			p := startAndPause(t, append(strings.Fields(command), "--out", out)...)
			p.expect(exitOK)
			result := must.Get(report.Load(out)).Results[0]
			if !strings.Contains(strings.Join(result.Notes, ""), "stood still") || !strings.Contains(p.stdout.String(), "repeated") || len(result.Metrics[metric].Samples) != 1 {
				t.Errorf("the trial was not repeated, or nothing says so: %+v", result)
			}
		})
	}
}

func TestPausedCheckNamesNoFlagThatItLacks(t *testing.T) {
	skipIfShort(t, "waits out a pause, and repeats a trap")
	t.Parallel()
	p := startAndPause(t, "check", "--subject=queue", "--traps=pause", "--ttl=3")
	p.expect(exitOK)
	if said := p.stdout.String() + p.stderr.String(); strings.Contains(said, "--pause") || !strings.Contains(said, "repeated") {
		t.Errorf("got:\n%s", said)
	}
}

func TestFinishedTrialsSurviveASIGKILL(t *testing.T) {
	t.Parallel()
	out := filepath.Join(t.TempDir(), "run.json")
	p := start(t, "bench", "locks", "--lock=queue,cas", "--threads=2", "--iterations=2", "--trials=1000", "--out", out)
	labtest.Eventually(t, "two trials of a case are saved", func() bool {
		file, err := report.Load(out)
		return err == nil && len(file.Results[0].Metrics["throughput"].Samples) >= 2
	})
	_, _ = p.Process.Kill(), p.Wait()
	if file := must.Get(report.Load(out)); len(file.Results[0].Metrics["throughput"].Samples) < 2 || file.Outcome() != report.Inconclusive {
		t.Errorf("saved %+v", file)
	}
	labtest.Eventually(t, "the data is gone", func() bool { return len(p.leftovers()) == 0 })
}

var signalSeed = flag.Uint64("signal-seed", 1, "decides the moments of TestSignalsAtRandomMoments")

// Every command here is given sound subjects, so a finding would be a wrong verdict.
func TestSignalsAtRandomMoments(t *testing.T) {
	if testing.Short() {
		t.Skip("runs every kind of command twice")
	}
	t.Parallel()
	random := rand.New(rand.NewPCG(*signalSeed, 0))
	for _, c := range []struct {
		command string
		more    []string
		// within is about how long the command runs.
		within time.Duration
		// ownEtcd is for a command that does not take --endpoints.
		ownEtcd bool
	}{
		{command: "reproduce --trials 3", within: 15 * time.Second},
		{command: "bench locks --threads 5 --trials 3", within: 4 * time.Second},
		{command: "bench crash --trials 2 --ttl 3", within: 6 * time.Second},
		{command: "bench fencing --trials 1 --ttl 3 --pause 5s", within: 6 * time.Second},
		{command: "bench failover --trials 1 --ttl 3 --election etcdlab --fault crash,resign,pause,cut-off", within: 6 * time.Second},
		{command: "bench raft --trials 1", within: 12 * time.Second, ownEtcd: true},
		{command: "bench discovery --trials 1 --instances 3 --ttl 3", within: 5 * time.Second},
		{command: "bench watch --trials 10", within: 2 * time.Second},
		{command: "bench kv --op put,get --threads 5", within: 3 * time.Second},
		{command: "check --subject queue --ttl 3 --traps contend,long-hold,crash,pause,stale-release,give-up", within: 8 * time.Second},
		{command: "check --subject queue --traps silent-member,proxy", within: 10 * time.Second, ownEtcd: true},
		{command: "check --ttl 3 --traps long-hold,crash,pause --token-env ETCDLAB_TOKEN", more: []string{"--wrap", ourWrapper("{name}")}, within: 8 * time.Second},
		{command: "check --ttl 3 --traps long-hold,crash,pause", more: []string{"--driver", ourDriver("queue")}, within: 8 * time.Second},
		{command: "check --subject queue --ttl 3 --soak 8s", within: 10 * time.Second},
		{command: "tune --under 5s --trials 2", within: 8 * time.Second},
		{command: "explain queue", within: 2 * time.Second},
		{command: "probe", within: time.Second},
	} {
		for _, signal := range []string{"Ctrl-C", "Ctrl-Z"} {
			moment := time.Duration(random.Float64() * float64(c.within))
			t.Run(signal+" in "+c.command, func(t *testing.T) {
				t.Parallel()
				args, etcd := slices.Concat(strings.Fields(c.command), c.more), (*clientv3.Client)(nil)
				if !c.ownEtcd {
					l := labtest.Start(t, 1)
					args, etcd = append(args, "--endpoints", l.Endpoints()[0]), labtest.Client(t, labtest.SandboxOn(t, l))
				}
				p, want := start(t, args...), exitOK
				time.Sleep(moment)
				if signal == "Ctrl-Z" {
					p.suspend(4 * time.Second)
				} else {
					_ = p.Process.Signal(os.Interrupt)
				}
				_ = p.Wait()
				// Ctrl-C may come after the command has ended, or before it has begun.
				if got := exitCode(p.ProcessState.ExitCode()); signal == "Ctrl-C" && (got == exitInterrupted || got < 0) {
					want = got
				}
				// A demonstration cannot take back the steps that it has shown, so it is not repeated.
				if args[0] == "explain" && signal == "Ctrl-Z" && strings.Contains(p.stderr.String(), "stood still") {
					want = exitInconclusive
				}
				t.Logf("at %v", moment)
				p.expect(want)
				if said := p.stdout.String() + p.stderr.String(); strings.Contains(said, "panic") || strings.Contains(said, "goroutine ") {
					t.Errorf("it said:\n%s", said)
				}
				if left := processes(func(c process) bool { return strings.Contains(c.command, p.temp) }); len(left) > 0 {
					t.Errorf("left %v", left)
				}
				if etcd != nil {
					expectEmpty(t, etcd)
				}
			})
		}
	}
}

func expectEmpty(t *testing.T, etcd *clientv3.Client) {
	t.Helper()
	ctx := labtest.Context(t)
	if keys, leases := must.Get(etcd.Get(ctx, "", clientv3.WithPrefix())).Kvs, must.Get(etcd.Leases(ctx)).Leases; len(keys)+len(leases) > 0 {
		t.Errorf("left the keys %v and the leases %v", keys, leases)
	}
}
