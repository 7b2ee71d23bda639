package benchfencing

import (
	"regexp"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/bench/benchtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/subject/counter"
	"github.com/etcdlab/etcdlab/report"
)

func TestOnlyFullFencingLosesNoUpdateInEitherOrder(t *testing.T) {
	t.Parallel()
	file := benchtest.Run(t, Command, "--ttl=3", "--pause=6s")
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	want := map[string]float64{"off late": 1, "off between": 1, "writes late": 0, "writes between": 1, "full late": 0, "full between": 0}
	for _, result := range file.Results {
		name := result.Params["fencing"] + " " + result.Params["order"]
		if got := bench.Median(result, "lost_updates"); got != want[name] || result.Control != (result.Params["fencing"] == "off") {
			t.Errorf("%s: lost %v updates, want %v; control: %v", name, got, want[name], result.Control)
		}
	}
	story := bench.Matching(file.Results, "fencing", report.Params{"fencing": "writes", "order": "late"})[0].Timelines[0].Caption
	if !regexp.MustCompile(`^A\(\d+\) writes → B\(\d+\) writes → A\(\d+\) refused$`).MatchString(story) {
		t.Errorf("story: %s", story)
	}
}

func TestPauseThatEndsBeforeTheLockPassesOnIsUnknown(t *testing.T) {
	t.Parallel()
	brief := Script{Lock: subject.BuiltIn().Named("queue"), TTL: time.Minute, Pause: 100 * time.Millisecond, Fencing: counter.FullyFenced, Order: Late}
	file := benchtest.RunPlan(t, labtest.Shared(), runner.Plan{
		Section: fencingSection, Trials: 1, Cases: []runner.Case{brief.Case(lab.Conditions{})},
	})
	runnertest.ExpectOutcome(t, file, report.Inconclusive)
	runnertest.ExpectCheck(t, file.Results[0], "no_lost_update", report.Unknown)
}
