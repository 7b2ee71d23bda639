package scenarios

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/bench/benchtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/subject/subjecttest"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/scenarios/benchcrash"
	"github.com/etcdlab/etcdlab/scenarios/benchdiscovery"
	"github.com/etcdlab/etcdlab/scenarios/benchfailover"
	"github.com/etcdlab/etcdlab/scenarios/benchfencing"
	"github.com/etcdlab/etcdlab/scenarios/benchlocks"
	"github.com/etcdlab/etcdlab/scenarios/benchwatch"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 5 && os.Args[1] == "driver" {
		must.Do(serveDriver(os.Args[2], os.Args[3], os.Args[4]))
		return
	}
	subjecttest.Main(m)
}

func TestDefaultTTLsFollowLongTimersButGivenOnesDoNot(t *testing.T) {
	target := lab.Config{Conditions: lab.Conditions{ElectionTimeout: 2500 * time.Millisecond}}
	for _, command := range []bench.Command{benchcrash.Command, benchfencing.Command, benchfailover.Command, benchdiscovery.Command} {
		for want, args := range map[time.Duration][]string{4 * time.Second: nil, 2 * time.Second: {"--ttl=2"}} {
			if got := must.Get(runnertest.Plan(t, command.New(subject.BuiltIn()), target, args...)).Plans[0].Cases[0].TTL; got != want {
				t.Errorf("%s %v has a TTL of %v", command.Name, args, got)
			}
		}
	}
}

func TestTrialThatIsInterruptedAtAnyMomentNeitherPanicsNorAccuses(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 1))
	for _, plan := range []runner.Plan{
		benchtest.Plan(t, benchlocks.Command, "--lock=queue", "--threads=3", "--duration=1m"), benchtest.Plan(t, benchcrash.Command), benchtest.Plan(t, benchfencing.Command),
		benchtest.Plan(t, benchfailover.Command, "--fault=cut-off"), benchtest.Plan(t, benchdiscovery.Command), benchtest.Plan(t, benchwatch.Command, "--writes=100000"),
	} {
		whole := plan.Cases[0]
		plan.Cases, plan.SideBySide = nil, true
		for _, within := range []time.Duration{time.Millisecond, 10 * time.Millisecond, 100 * time.Millisecond, 300 * time.Millisecond, time.Second} {
			c, after := whole, time.Duration(random.Int64N(int64(within)))
			c.Run = func(ctx context.Context, trial *runner.Trial) error {
				defer time.AfterFunc(after, func() { trial.Fail(errors.New("interrupted")) }).Stop()
				return whole.Run(ctx, trial)
			}
			plan.Cases = append(plan.Cases, c)
		}
		for _, result := range benchtest.RunPlan(t, labtest.Shared(), plan).Results {
			if result.Outcome() != report.Inconclusive || len(result.Metrics) > 0 {
				t.Errorf("got %+v", result)
			}
		}
	}
}

func TestNewParametersAreLeftOutAtTheirDefaults(t *testing.T) {
	for want, params := range map[string]report.Params{
		"backoff=20ms connections=1 hold=5ms iterations=15 lock=cas threads=20 ttl=10s": benchtest.Plan(t, benchlocks.Command, "--names=1", "--sessions=20").Cases[0].Params,
		"lock=queue phase=random ttl=2s":                                                benchtest.Plan(t, benchcrash.Command, "--backlog=0").Cases[0].Params,
		"fencing=off lock=queue order=late pause=3s ttl=2s":                             benchtest.Plan(t, benchfencing.Command).Cases[0].Params,
		"candidates=3 election=election fault=crash phase=random ttl=2s":                benchtest.Plan(t, benchfailover.Command).Cases[0].Params,
	} {
		if params.String() != want {
			t.Errorf("got %s, want %s", params, want)
		}
	}
}
