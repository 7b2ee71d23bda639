package scenarios

import (
	"context"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3lock/v3lockpb"

	"github.com/etcdlab/etcdlab/driver"
	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// driverFlag runs the test binary as one of the drivers of serveDriver.
func driverFlag(name string) string {
	return "--driver='" + must(os.Executable()) + "' driver " + name + " {endpoints} {ttl}"
}

func serveDriver(name, endpoints, seconds string) error {
	client, ttl := must(clientv3.New(clientv3.Config{Endpoints: strings.Split(endpoints, ",")})), must(strconv.Atoi(seconds))
	lock := driver.Lock{Name: name}
	switch name {
	case "full": // stock's mutex, with every ability
		s := must(concurrency.NewSession(client, concurrency.WithTTL(ttl)))
		lock.Abilities = []driver.Ability{driver.Token, driver.Lost, driver.Cancel, driver.Concurrent, driver.FIFO}
		lock.Acquire = func(ctx context.Context, name string) (driver.Held, error) {
			mutex := concurrency.NewMutex(s, name)
			err := mutex.Lock(ctx)
			owner := mutex.IsOwner()
			return driver.Held{Token: owner.GetCompare().GetCreateRevision(), Lost: s.Done(), Release: mutex.Unlock}, err
		}
	case "service": // leaves the waiting to etcd
		s, service := must(concurrency.NewSession(client, concurrency.WithTTL(ttl))), v3lockpb.NewLockClient(client.ActiveConnection())
		lock.Abilities = []driver.Ability{driver.FIFO}
		lock.Acquire = func(ctx context.Context, name string) (driver.Held, error) {
			locked, err := service.Lock(ctx, &v3lockpb.LockRequest{Name: []byte(name), Lease: int64(s.Lease())})
			return driver.Held{Release: func(ctx context.Context) error {
				_, err := service.Unlock(ctx, &v3lockpb.UnlockRequest{Key: locked.Key})
				return err
			}}, err
		}
	default: // These poll for one key, and never renew. "bare" has no ability, and "open" does not wait.
		if name == "polling" {
			lock.Abilities = []driver.Ability{driver.Token}
		}
		lock.Acquire = func(ctx context.Context, key string) (driver.Held, error) {
			for {
				lease := must(client.Grant(ctx, int64(ttl))).ID
				took := must(client.Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision(key), "=", 0)).Then(clientv3.OpPut(key, "", clientv3.WithLease(lease))).Commit())
				if took.Succeeded || name == "open" {
					return driver.Held{Token: took.Header.Revision, Release: func(ctx context.Context) error {
						_, err := client.Revoke(ctx, lease)
						return err
					}}, nil
				}
				must(client.Revoke(ctx, lease))
				must(0, await.Sleep(ctx, 100*time.Millisecond))
			}
		}
	}
	return driver.Serve(lock)
}

func expectLeftOut(t *testing.T, result report.Result, check, why string) {
	t.Helper()
	if _, judged := result.Checks[check]; judged || !strings.Contains(result.LeftOut[check], why) {
		t.Errorf("%s: %s is %+v, and left out for %q; unfinished: %q", result.Params, check, result.Checks[check], result.LeftOut[check], result.Unfinished)
	}
}

func TestDriversAreTimedAndJudgedAsFarAsTheirAbilitiesAllow(t *testing.T) {
	t.Parallel()
	results := runBench(t, locksBench, driverFlag("full"), driverFlag("bare"), driverFlag("service"), driverFlag("open"), "--threads=3", "--iterations=3", "--hold=50ms").Results
	for _, sound := range results[:3] {
		runnertest.ExpectCheck(t, sound, "mutual_exclusion", report.Held)
		if median(sound, "acquisitions") != 9 || !(median(sound, "requests") >= 9) {
			t.Errorf("%s: %+v", sound.Params, sound.Metrics)
		}
	}
	runnertest.ExpectCheck(t, results[0], "fifo", report.Held)
	expectLeftOut(t, results[1], "fifo", "the ability fifo")
	expectLeftOut(t, results[2], "fifo", "etcd's own Lock")
	runnertest.ExpectCheck(t, results[3], "mutual_exclusion", report.Violated)
}

func TestLockWithNoTokensAndNoHoldIsNotPassed(t *testing.T) {
	t.Parallel()
	expectLeftOut(t, runBench(t, locksBench, driverFlag("bare"), "--threads=2", "--iterations=2", "--hold=0").Results[0], "mutual_exclusion", "--hold")
}

func TestLockThatIsComparedWithADriverGetsAsManyConnections(t *testing.T) {
	t.Parallel()
	for _, c := range planOf(t, locksBench, driverFlag("full"), "--lock=queue").Cases {
		if c.Params["connections"] != "20" {
			t.Errorf("got %s", c.Params)
		}
	}
}

func TestWhatADriverCannotDoIsRefused(t *testing.T) {
	t.Parallel()
	for want, c := range map[string]struct {
		bench Bench
		args  []string
	}{
		"the ability concurrent": {locksBench, []string{driverFlag("bare"), "--sessions=2"}},
		"--threads 128 or fewer": {locksBench, []string{driverFlag("bare"), "--threads=129"}},
		"--sessions 128":         {locksBench, []string{driverFlag("full"), "--threads=129"}},
		"the ability token":      {fencingBench, []string{driverFlag("bare")}},
	} {
		if _, err := runnertest.Plan(t, c.bench.New(subject.BuiltIn()), lab.Config{}, c.args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDriverThatNeverRenewsIsStruckWhileItsLeaseIsYoung(t *testing.T) {
	t.Parallel()
	file := runBench(t, crashBench, driverFlag("bare"), driverFlag("full"), "--ttl=3", "--phase=renewal")
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	for i, result := range file.Results {
		runnertest.ExpectCheck(t, result, "mutual_exclusion", report.Held)
		if noted := strings.Contains(strings.Join(result.Notes, ""), "not seen to renew"); noted != (i == 0) || !(median(result, "takeover") > 1.5) {
			t.Errorf("%s: takeover after %v s; notes: %q", result.Params, median(result, "takeover"), result.Notes)
		}
	}
}

func TestDriverThatCannotSayItsLossIsNeitherPassedNorAccused(t *testing.T) {
	t.Parallel()
	file := runBench(t, failoverBench, driverFlag("service"), "--ttl=3", "--fault=pause,cut-off")
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	for i, why := range []string{"until it wakes", "the ability lost"} {
		expectLeftOut(t, file.Results[i], "single_leader", why)
		expectLeftOut(t, file.Results[i], "successor_order", "etcd's own Lock")
		expectMetrics(t, file.Results[i], "failover")
	}
}

func TestFencingProtectsADriverThatPollsAndNeverRenews(t *testing.T) {
	t.Parallel()
	plan := planOf(t, fencingBench, driverFlag("polling"), "--ttl=3")
	plan.Cases = []runner.Case{plan.Cases[0], plan.Cases[5]}
	results := runPlan(t, labtest.Shared(), plan).Results
	runnertest.ExpectCheck(t, results[0], "no_lost_update", report.Violated)
	runnertest.ExpectCheck(t, results[1], "no_lost_update", report.Held)
}
