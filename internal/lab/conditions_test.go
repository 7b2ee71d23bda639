package lab_test

import (
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

const ms = time.Millisecond

// onBothEtcds runs a test on the built-in etcd and on an older one.
func onBothEtcds(t *testing.T, test func(t *testing.T, etcdBin string)) {
	t.Parallel()
	t.Run("built-in", func(t *testing.T) { t.Parallel(); test(t, "") })
	t.Run("older", func(t *testing.T) { t.Parallel(); test(t, labtest.OlderEtcd(t)) })
}

func needsLinux(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("this needs Linux")
	}
}

// The quickest put is the one that a busy machine disturbed least. It must take the whole delay, and
// one put in a few hundred takes less than twice the delay unless that was applied twice.
func TestEachDelayAddsItselfToAPut(t *testing.T) {
	const delay = 10 * ms
	onBothEtcds(t, func(t *testing.T, etcdBin string) {
		for name, config := range map[string]lab.Config{
			"rtt":      {Conditions: lab.Conditions{RTT: delay}},
			"peer-rtt": {Conditions: lab.Conditions{PeerRTT: delay}, Members: 3},
			"fsync":    {Conditions: lab.Conditions{FSync: delay}},
		} {
			t.Run(name, func(t *testing.T) {
				if config.EtcdBin = etcdBin; name == "fsync" {
					needsLinux(t)
				}
				ctx, l := labtest.Context(t), labtest.Open(t, config)
				sandbox := labtest.SandboxOn(t, l)
				client := labtest.Client(t, sandbox, lab.Via(must.Get(l.Leader(ctx)).Endpoint))
				quickest, puts := time.Hour, 0
				labtest.Eventually(t, "a put takes less than twice the delay", func() bool {
					start := time.Now()
					must.Get(client.Put(ctx, sandbox.Prefix, ""))
					quickest, puts = min(quickest, time.Since(start)), puts+1
					return puts >= 30 && quickest < 2*delay
				})
				cluster := must.Get(l.Describe(ctx))
				measured := cluster.Measured.RTT + cluster.Measured.PeerRTT + cluster.Measured.FSync
				t.Logf("the quickest put took %v, and the delay was measured as %v", quickest, measured)
				if quickest < delay || measured < delay/4 || cluster.Asked != config.Conditions {
					t.Errorf("the quickest put took %v, on %+v", quickest, cluster)
				}
			})
		}
	})
}

// One after another, these puts would take longer than the test may run.
func TestDelaysDoNotCapThroughput(t *testing.T) {
	t.Parallel()
	needsLinux(t)
	l := labtest.Open(t, lab.Config{Conditions: lab.Conditions{RTT: 500 * ms, FSync: 50 * ms}})
	ctx, sandbox := labtest.Context(t), labtest.SandboxOn(t, l)
	client := labtest.Client(t, sandbox)
	var puts sync.WaitGroup
	for range 1500 {
		puts.Go(func() {
			if _, err := client.Put(ctx, sandbox.Prefix, ""); err != nil {
				t.Error(err)
			}
		})
	}
	puts.Wait()
}

func TestElectionTimeoutReachesEtcd(t *testing.T) {
	onBothEtcds(t, func(t *testing.T, etcdBin string) {
		l := labtest.Open(t, lab.Config{EtcdBin: etcdBin, Conditions: lab.Conditions{Heartbeat: 250 * ms}})
		if got := must.Get(l.ShortestTTL(labtest.Context(t))); got != 4*time.Second { // 1.5 times 2.5 s, rounded up
			t.Errorf("the shortest TTL is %v", got)
		}
	})
}

func TestALoneTimerGetsAPartnerThatEtcdAccepts(t *testing.T) {
	for given, want := range map[lab.Conditions][2]time.Duration{
		{}:                           {100 * ms, 1000 * ms},
		{Heartbeat: 200 * ms}:        {200 * ms, 1000 * ms},
		{Heartbeat: 500 * ms}:        {500 * ms, 5000 * ms},
		{ElectionTimeout: 300 * ms}:  {30 * ms, 300 * ms},
		{ElectionTimeout: 2500 * ms}: {100 * ms, 2500 * ms},
	} {
		got := [2]time.Duration{given.HeartbeatInterval(), given.Election()}
		if err := (lab.Config{Conditions: given}).Check(); got != want || err != nil {
			t.Errorf("%+v gives %v, %v; want %v", given, got, err, want)
		}
	}
}

func TestImpossibleConditionsAreRefused(t *testing.T) {
	for want, config := range map[string]lab.Config{
		"leave out --endpoints": {Endpoints: []string{"127.0.0.1:1"}, Conditions: lab.Conditions{RTT: ms}},
		"whole milliseconds":    {Conditions: lab.Conditions{Heartbeat: ms / 2}},
		"lower --heartbeat":     {Conditions: lab.Conditions{Heartbeat: 300 * ms, ElectionTimeout: time.Second}},
		"keep a leader":         {Conditions: lab.Conditions{PeerRTT: 600 * ms}},
	} {
		if err := config.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
