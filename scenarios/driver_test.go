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
	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/bench/benchtest"
	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/scenarios/benchcrash"
	"github.com/etcdlab/etcdlab/scenarios/benchfailover"
	"github.com/etcdlab/etcdlab/scenarios/benchfencing"
	"github.com/etcdlab/etcdlab/scenarios/benchlocks"
)

// driverFlag runs the test binary as one of the drivers of serveDriver.
func driverFlag(name string) string {
	return "--driver='" + must.Get(os.Executable()) + "' driver " + name + " {endpoints} {ttl}"
}

func serveDriver(name, endpoints, seconds string) error {
	client, ttl := must.Get(clientv3.New(clientv3.Config{Endpoints: strings.Split(endpoints, ",")})), must.Get(strconv.Atoi(seconds))
	lock := driver.Lock{Name: name}
	switch name {
	case "full": // stock's mutex, with every ability
		s := must.Get(concurrency.NewSession(client, concurrency.WithTTL(ttl)))
		lock.Abilities = []driver.Ability{driver.Token, driver.Lost, driver.Cancel, driver.Concurrent, driver.FIFO}
		lock.Acquire = func(ctx context.Context, name string) (driver.Held, error) {
			mutex := concurrency.NewMutex(s, name)
			err := mutex.Lock(ctx)
			owner := mutex.IsOwner()
			return driver.Held{Token: owner.GetCompare().GetCreateRevision(), Lost: s.Done(), Release: mutex.Unlock}, err
		}
	case "service": // leaves the waiting to etcd
		s, service := must.Get(concurrency.NewSession(client, concurrency.WithTTL(ttl))), v3lockpb.NewLockClient(client.ActiveConnection())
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
				lease := must.Get(client.Grant(ctx, int64(ttl))).ID
				took := must.Get(client.Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision(key), "=", 0)).Then(clientv3.OpPut(key, "", clientv3.WithLease(lease))).Commit())
				if took.Succeeded || name == "open" {
					return driver.Held{Token: took.Header.Revision, Release: func(ctx context.Context) error {
						_, err := client.Revoke(ctx, lease)
						return err
					}}, nil
				}
				must.Get(client.Revoke(ctx, lease))
				must.Do(await.Sleep(ctx, 100*time.Millisecond))
			}
		}
	}
	return driver.Serve(lock)
}

func TestDriversAreTimedAndJudgedAsFarAsTheirAbilitiesAllow(t *testing.T) {
	t.Parallel()
	results := benchtest.Run(t, benchlocks.Command, driverFlag("full"), driverFlag("bare"), driverFlag("service"), driverFlag("open"), "--threads=3", "--iterations=3", "--hold=50ms").Results
	for _, sound := range results[:3] {
		runnertest.ExpectCheck(t, sound, "mutual_exclusion", report.Held)
		if bench.Median(sound, "acquisitions") != 9 || !(bench.Median(sound, "requests") >= 9) {
			t.Errorf("%s: %+v", sound.Params, sound.Metrics)
		}
	}
	runnertest.ExpectCheck(t, results[0], "fifo", report.Held)
	runnertest.ExpectLeftOut(t, results[1], "fifo", "the ability fifo")
	runnertest.ExpectLeftOut(t, results[2], "fifo", "etcd's own Lock")
	runnertest.ExpectCheck(t, results[3], "mutual_exclusion", report.Violated)
}

func TestLockWithNoTokensAndNoHoldIsNotPassed(t *testing.T) {
	t.Parallel()
	runnertest.ExpectLeftOut(t, benchtest.Run(t, benchlocks.Command, driverFlag("bare"), "--threads=2", "--iterations=2", "--hold=0").Results[0], "mutual_exclusion", "--hold")
}

func TestLockThatIsComparedWithADriverGetsAsManyConnections(t *testing.T) {
	t.Parallel()
	for _, c := range benchtest.Plan(t, benchlocks.Command, driverFlag("full"), "--lock=queue").Cases {
		if c.Params["connections"] != "20" {
			t.Errorf("got %s", c.Params)
		}
	}
}

func TestWhatADriverCannotDoIsRefused(t *testing.T) {
	t.Parallel()
	for want, c := range map[string]struct {
		command bench.Command
		args    []string
	}{
		"the ability concurrent": {benchlocks.Command, []string{driverFlag("bare"), "--sessions=2"}},
		"--threads 128 or fewer": {benchlocks.Command, []string{driverFlag("bare"), "--threads=129"}},
		"--sessions 128":         {benchlocks.Command, []string{driverFlag("full"), "--threads=129"}},
		"the ability token":      {benchfencing.Command, []string{driverFlag("bare")}},
	} {
		if _, err := runnertest.Plan(t, c.command.New(subject.BuiltIn()), lab.Config{}, c.args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDriverThatNeverRenewsIsStruckWhileItsLeaseIsYoung(t *testing.T) {
	t.Parallel()
	file := benchtest.Run(t, benchcrash.Command, driverFlag("bare"), driverFlag("full"), "--ttl=3", "--phase=renewal")
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	for i, result := range file.Results {
		runnertest.ExpectCheck(t, result, "mutual_exclusion", report.Held)
		if noted := strings.Contains(strings.Join(result.Notes, ""), "not seen to renew"); noted != (i == 0) || !(bench.Median(result, "takeover") > 1.5) {
			t.Errorf("%s: takeover after %v s; notes: %q", result.Params, bench.Median(result, "takeover"), result.Notes)
		}
	}
}

func TestDriverThatCannotSayItsLossIsNeitherPassedNorAccused(t *testing.T) {
	t.Parallel()
	file := benchtest.Run(t, benchfailover.Command, driverFlag("service"), "--ttl=3", "--fault=pause,cut-off")
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	for i, why := range []string{"until it wakes", "the ability lost"} {
		runnertest.ExpectLeftOut(t, file.Results[i], "single_leader", why)
		runnertest.ExpectLeftOut(t, file.Results[i], "successor_order", "etcd's own Lock")
		benchtest.ExpectMetrics(t, file.Results[i], "failover")
	}
}

func TestFencingProtectsADriverThatPollsAndNeverRenews(t *testing.T) {
	t.Parallel()
	plan := benchtest.Plan(t, benchfencing.Command, driverFlag("polling"), "--ttl=3")
	plan.Cases = []runner.Case{plan.Cases[0], plan.Cases[5]}
	results := benchtest.RunPlan(t, labtest.Shared(), plan).Results
	runnertest.ExpectCheck(t, results[0], "no_lost_update", report.Violated)
	runnertest.ExpectCheck(t, results[1], "no_lost_update", report.Held)
}
