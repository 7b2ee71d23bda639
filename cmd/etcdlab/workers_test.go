package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/etcdlab/etcdlab/driver"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
)

const (
	// mutexDriver makes the test binary a driver for stock's lock. Its arguments are the endpoints and its abilities.
	mutexDriver = "mutex-driver"
	// lockSuffix is a variable that the driver appends to each name. A worker that has another value
	// than the rest excludes its own threads, but not the other workers.
	lockSuffix = "TEST_LOCK_SUFFIX"
	// soundWhenMarked is an argument that has the driver leave the suffix out in the marked round.
	soundWhenMarked = "sound-when-marked"
)

func init() {
	if len(os.Args) < 3 || os.Args[1] != mutexDriver {
		return
	}
	s := must.Get(concurrency.NewSession(must.Get(clientv3.New(clientv3.Config{Endpoints: strings.Split(os.Args[2], ",")})), concurrency.WithTTL(10)))
	lock := driver.Lock{Name: "test-mutex", Acquire: func(ctx context.Context, name string) (driver.Held, error) {
		if !slices.Contains(os.Args, soundWhenMarked) || !strings.HasSuffix(name, "marked") {
			name += os.Getenv(lockSuffix)
		}
		mutex := concurrency.NewMutex(s, name)
		err := mutex.Lock(ctx)
		// The time of entry is a token that grows even if the lock excludes nobody.
		return driver.Held{Token: time.Now().UnixNano(), Release: mutex.Unlock}, err
	}}
	for _, ability := range os.Args[3:] {
		lock.Abilities = append(lock.Abilities, driver.Ability(ability))
	}
	must.Do(driver.Serve(lock))
	os.Exit(0)
}

func driverFlag(abilities string) string {
	return fmt.Sprintf("--driver='%s' %s {endpoints} %s", must.Get(os.Executable()), mutexDriver, abilities)
}

// manyHosts is a prefix on the shared etcd, for a run from many hosts.
type manyHosts struct {
	t      *testing.T
	prefix string
	client *clientv3.Client
}

func newManyHosts(t *testing.T) manyHosts {
	sandbox := labtest.Sandbox(t)
	return manyHosts{t, sandbox.Prefix, labtest.Client(t, sandbox)}
}

// args completes a bench command. With 0 workers, it is for one process.
func (m manyHosts) args(workers int, bench ...string) []string {
	args := slices.Concat([]string{"bench"}, bench, []string{"--format=json", "--endpoints", labtest.Shared().Endpoints()[0], "--prefix", m.prefix})
	if workers > 0 {
		args = append(args, fmt.Sprint("--workers=", workers), "--run=test")
	}
	return args
}

func (m manyHosts) start(workers int, bench ...string) (all []*program) {
	for range workers {
		all = append(all, start(m.t, m.args(workers, bench...)...))
	}
	return all
}

// startVia runs one worker under another command, such as env.
func (m manyHosts) startVia(command []string, workers int, bench ...string) *program {
	return startCommand(m.t, m.t.TempDir(), slices.Concat(command, []string{programFor(nil)}, m.args(workers, bench...)))
}

func (m manyHosts) keys() int64 {
	return must.Get(m.client.Get(labtest.Context(m.t), m.prefix, clientv3.WithPrefix(), clientv3.WithCountOnly())).Count
}

// results waits for the workers, and returns what all of them must have printed.
func (m manyHosts) results(code exitCode, all ...*program) []report.Result {
	m.t.Helper()
	for _, p := range all {
		if len(all) > 1 { // If one has failed to come, the others would wait for minutes.
			p.awaitMessage("This is worker")
		}
	}
	var printed []string
	for _, p := range all {
		printed = append(printed, p.expect(code).stdout.String())
	}
	if m.keys() > 0 {
		m.t.Errorf("%d keys stay", m.keys())
	}
	return sameResults(m.t, printed)
}

func sameResults(t *testing.T, printed []string) []report.Result {
	t.Helper()
	if distinct := slices.Compact(slices.Clone(printed)); len(distinct) != 1 {
		t.Fatalf("the workers printed different things: %s", distinct)
	}
	var file report.File
	if err := json.Unmarshal([]byte(printed[0]), &file); err != nil {
		t.Fatalf("%v: %s", err, printed[0])
	}
	return file.Results
}

func figure(result report.Result, metric string) float64 {
	return report.Median.Of(result.Metrics[metric].Samples)
}

func expectChecks(t *testing.T, result report.Result, want report.Verdict, evidence string, names ...string) {
	t.Helper()
	for _, name := range names {
		if got := result.Checks[name]; got.Observed != want || !strings.Contains(got.Evidence, evidence) {
			t.Errorf("%s: %s is %+v, want %s with %q", result.Params, name, got, want, evidence)
		}
	}
}

func TestFourWorkersOfFiveThreadsDoWhatTwentyThreadsDo(t *testing.T) {
	skipIfShort(t, "it takes much CPU")
	t.Parallel()
	m := newManyHosts(t)
	alone := m.results(exitOK, start(t, m.args(0, "locks", "--lock=mutex", "--threads=20", "--iterations=10")...))[0]
	shared := m.results(exitOK, m.start(4, "locks", "--lock=mutex", "--threads=5", "--iterations=10")...)[0]
	expectChecks(t, shared, report.Held, "etcd's revisions", "mutual_exclusion", "fifo")
	if figure(shared, "acquisitions") != 200 || figure(alone, "acquisitions") != 200 ||
		!(math.Abs(figure(shared, "requests")/figure(alone, "requests")-1) <= 0.05) {
		t.Errorf("one process: %+v\nfour: %+v", alone.Metrics, shared.Metrics)
	}
	if waits := must.Get(shared.Distributions["wait"].Histogram()).TotalCount(); waits != 200 || len(shared.Workers) != 4 ||
		slices.ContainsFunc(shared.Workers, func(w report.WorkerShare) bool { return w.Operations != 50 || w.Waited <= 0 }) {
		t.Errorf("%d waits, and the shares %+v", waits, shared.Workers)
	}
}

func TestLockThatIsBrokenOnlyBetweenWorkersIsCaught(t *testing.T) {
	skipIfShort(t, "it takes much CPU")
	t.Parallel()
	for _, abilities := range []string{"token", ""} {
		for suffix, code := range map[string]exitCode{"": exitOK, "-other": exitFinding} {
			m, bench := newManyHosts(t), []string{"locks", driverFlag(abilities), "--threads=2", "--iterations=5", "--hold=0"}
			result := m.results(code, m.startVia(nil, 2, bench...), m.startVia([]string{"env", lockSuffix + "=" + suffix}, 2, bench...))[0]
			if code == exitOK {
				expectChecks(t, result, report.Held, "etcd's revisions", "mutual_exclusion")
			} else {
				expectChecks(t, result, report.Violated, "was inside at revision", "mutual_exclusion")
			}
		}
	}
}

func TestLockThatIsBrokenOnlyWhileItIsTimedIsCaught(t *testing.T) {
	skipIfShort(t, "it takes much CPU")
	t.Parallel()
	m := newManyHosts(t)
	var all []*program
	for _, suffix := range []string{"-a", "-b", "-c"} {
		all = append(all, m.startVia([]string{"env", lockSuffix + "=" + suffix}, 3, "locks", driverFlag(soundWhenMarked), "--threads=1", "--iterations=2", "--hold=1s"))
	}
	expectChecks(t, m.results(exitFinding, all...)[0], report.Violated, "the holds add up to", "mutual_exclusion")
}

func TestRateIsTheTotalOfAllWorkers(t *testing.T) {
	t.Parallel()
	m := newManyHosts(t)
	// Every arrival of a fixed number is made, however slow the machine, and none before it is due.
	result := m.results(exitOK, m.start(3, "locks", "--lock=queue", "--threads=2", "--iterations=5", "--rate=30", "--hold=0")...)[0]
	if figure(result, "acquisitions") != 30 || figure(result, "elapsed") < 29.0/30 {
		t.Errorf("got %+v", result.Metrics)
	}
	for _, result := range m.results(exitOK, m.start(3, "kv", "--op=put", "--threads=2", "--rate=60", "--duration=500ms", "--trials=1")...) {
		done := must.Get(result.Distributions["latency"].Histogram()).TotalCount()
		if done == 0 || done > 30 || len(result.Workers) != 3 || result.Workers[0].Operations > 10 {
			t.Errorf("%s: %d operations, and the shares %+v", result.Params, done, result.Workers)
		}
	}
}

func TestCopiesThatDifferOrAreOneTooManyAreRefused(t *testing.T) {
	t.Parallel()
	m, bench := newManyHosts(t), []string{"locks", "--lock=queue", "--iterations=100000"}
	first := m.startVia(nil, 2, bench...)
	first.awaitMessage("1 of 2 are here")
	m.startVia(nil, 2, append(bench, "--hold=6ms")...).expect(exitUsage, `--hold is "5ms", but this one's is "6ms"`)
	m.startVia(nil, 3, bench...).expect(exitUsage, "--workers is")
	m.startVia(nil, 2, "kv").expect(exitUsage, "command is")
	second := m.startVia(nil, 2, bench...)
	second.awaitMessage("This is worker 2")
	m.startVia(nil, 2, bench...).expect(exitUsage, "one too many")

	_ = second.Process.Signal(os.Interrupt)
	second.expect(exitInterrupted)
	if first.expect(exitInconclusive, fmt.Sprintf("pid %d) stopped: interrupted", second.Process.Pid)); m.keys() > 0 {
		t.Errorf("%d keys stay", m.keys())
	}
}

func TestPauseOfOneWorkerHasAllRepeatTheTrial(t *testing.T) {
	skipIfShort(t, "it takes much CPU")
	t.Parallel()
	m := newManyHosts(t)
	all := m.start(2, "kv", "--op=put", "--threads=1", "--rate=20", "--duration=5s", "--trials=1")
	all[0].awaitMessage("This is worker")
	labtest.Eventually(t, "the trial has begun", func() bool { return m.keys() > 100 })
	_ = all[1].Process.Signal(syscall.SIGSTOP)
	time.Sleep(time.Second)
	_ = all[1].Process.Signal(syscall.SIGCONT)
	if result := m.results(exitOK, all...)[0]; !strings.Contains(strings.Join(result.Notes, " "), "stood still") {
		t.Errorf("got the notes %q", result.Notes)
	}
}

func TestKillingAWorkerAtAnyMomentEndsTheOthersAndLeavesNoKey(t *testing.T) {
	skipIfShort(t, "it waits for a worker's lease to expire")
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 6 {
		// Trials are short, so that the kill can fall in any of their steps.
		bench, delay := []string{"locks", "--lock=queue", "--threads=2", "--iterations=2"}, time.Duration(random.IntN(3000))*time.Millisecond
		if i%2 == 1 {
			bench = []string{"kv", "--op=delete", "--threads=1", "--rate=50", "--duration=100ms"}
		}
		t.Run(fmt.Sprint(bench[0], " after ", delay), func(t *testing.T) {
			t.Parallel()
			m := newManyHosts(t)
			all := m.start(3, append(bench, "--trials=1000")...)
			for _, p := range all {
				p.awaitMessage("This is worker")
			}
			time.Sleep(delay)
			victim := slices.IndexFunc(all, func(p *program) bool {
				return strings.Contains(p.stderr.String(), fmt.Sprint("This is worker ", 1+i%3))
			})
			name, killed := fmt.Sprintf("pid %d) has died", all[victim].Process.Pid), time.Now()
			_, _ = all[victim].Process.Kill(), all[victim].Wait()
			for _, p := range slices.Delete(all, victim, victim+1) {
				p.expect(exitInconclusive, name)
			}
			if took := time.Since(killed); took > 30*time.Second {
				t.Errorf("the others took %v to end", took)
			}
			labtest.Eventually(t, "no key stays", func() bool { return m.keys() == 0 })
		})
	}
}

func TestWorkerThatIsCutOffEndsAndIsNamed(t *testing.T) {
	skipIfShort(t, "it waits for a worker's lease to expire")
	t.Parallel()
	m := newManyHosts(t)
	link, args := must.Get(labtest.Sandbox(t).Link()), m.args(2, "locks", "--lock=queue", "--threads=2", "--duration=5m")
	near := start(t, args...)
	args[slices.Index(args, "--endpoints")+1] = link.Endpoints()[0]
	far := start(t, args...)
	far.awaitMessage("This is worker")
	labtest.Eventually(t, "the trial has begun", func() bool { return m.keys() > 5 })
	link.Stall()
	cut := time.Now()
	if near.expect(exitInconclusive, fmt.Sprintf("pid %d) has died, or was cut off", far.Process.Pid)); time.Since(cut) > 30*time.Second {
		t.Errorf("the other took %v to end", time.Since(cut))
	}
	far.expect(exitInconclusive)
	labtest.Eventually(t, "no key stays", func() bool { return m.keys() == 0 })
}

func TestWorkersMeetThroughAProxyAndInAnOlderEtcd(t *testing.T) {
	skipIfShort(t, "it takes much CPU")
	onSmallClusters(t, func(t *testing.T, c smallCluster) {
		var all []*program
		for _, endpoint := range []string{c.Endpoints()[0], must.Get(c.StartProxy(labtest.Context(t)))} {
			all = append(all, start(t, "bench", "locks", "--lock=queue", "--threads=2", "--workers=2", "--run=test", "--format=json", "--endpoints", endpoint))
		}
		result := sameResults(t, []string{all[0].expect(exitOK).stdout.String(), all[1].expect(exitOK).stdout.String()})[0]
		expectChecks(t, result, report.Held, "etcd's revisions", "mutual_exclusion", "fifo")
	})
}

func TestFiftyWorkersFinish(t *testing.T) {
	needEngine(t, "fifty")
	m := newManyHosts(t)
	result := m.results(exitOK, m.start(50, "locks", "--lock=queue", "--threads=2", "--iterations=3")...)[0]
	if figure(result, "acquisitions") != 300 || len(result.Workers) != 50 {
		t.Errorf("got %+v", result)
	}
}

func TestWorkersTogetherStayWithinTheQuotaGuard(t *testing.T) {
	skipIfShort(t, "it takes much CPU")
	t.Parallel()
	l := labtest.Open(t, lab.Config{Quota: smallQuota})
	c := smallCluster{l, t, labtest.Client(t, labtest.SandboxOn(t, l))}
	before := c.size()
	var all []*program
	for range 4 {
		all = append(all, flood(t, c.Endpoints()[0], "--workers=4", "--run=flood", "--format=json"))
	}
	var printed []string
	for _, p := range all {
		printed = append(printed, p.expect(exitInconclusive, "raise --max-db-growth").stdout.String())
	}
	if grown, result := c.size()-before, sameResults(t, printed)[0]; grown > smallQuota/10 || !(figure(result, "requests") > 0) {
		t.Errorf("the database grew by %d bytes, for %+v", grown, result)
	}
}
