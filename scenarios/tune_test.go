package scenarios

import (
	"slices"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/report"
)

func TestTuningRecommendsOnTheBoundAndNeverOnLuck(t *testing.T) {
	t.Parallel()
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		under time.Duration
		// Every trial took this much longer than its TTL, and this long to hand over.
		over, handover time.Duration
		unfinished     string
		verdict        report.Verdict
		want           []float64
	}{
		"plain":            {5000 * ms, 400 * ms, 5 * ms, "", report.Held, []float64{4}},
		"lucky scans":      {5300 * ms, 10 * ms, 5 * ms, "", report.Held, []float64{4}},
		"slow etcd":        {5000 * ms, 500 * ms, 450 * ms, "", report.Held, []float64{3}},
		"slower than ever": {5000 * ms, 2000 * ms, 5 * ms, "", report.Held, []float64{2}},
		"nothing fits":     {2300 * ms, 10 * ms, 5 * ms, "", report.Violated, nil},
		"a trial broke":    {5000 * ms, 400 * ms, 5 * ms, "1 of 20 trials broke", report.Unknown, nil},
	} {
		s := &Tuning{under: c.under}
		var file report.File
		ttls := s.candidates(2 * time.Second)
		for _, ttl := range ttls {
			result := runner.NewResult(candidateSection.Scenario, report.Params{"ttl": ttl.String()})
			result.Metrics["failover_bound"] = report.Metric{Samples: []float64{failoverBound(ttl, ttl+c.over, c.handover).Seconds()}}
			result.Unfinished = c.unfinished
			file.Results = append(file.Results, result)
		}
		s.recommend(&file, ttls)
		got := file.Results[len(ttls)]
		if got.Checks["fits"].Observed != c.verdict || !slices.Equal(got.Metrics["recommended_ttl"].Samples, c.want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestStallAtOneTTLCountsAgainstAll(t *testing.T) {
	s, ttls := &Tuning{under: 5 * time.Second}, []time.Duration{2 * time.Second, 3 * time.Second, 4 * time.Second}
	var file report.File
	for i, bound := range []float64{2.6, 5.2, 4.6} {
		result := runner.NewResult(candidateSection.Scenario, report.Params{"ttl": ttls[i].String()})
		result.Metrics["failover_bound"] = report.Metric{Samples: []float64{bound}}
		file.Results = append(file.Results, result)
	}
	if s.recommend(&file, ttls); median(file.Results[3], "recommended_ttl") != 2 {
		t.Errorf("got %+v", file.Results[3])
	}
}

func TestTuningSaysThatNothingFitsAndWhatAStallDoes(t *testing.T) {
	t.Parallel()
	for survive, want := range map[time.Duration]float64{0: 0, 5 * time.Second: 1} {
		t.Run(survive.String(), func(t *testing.T) {
			t.Parallel()
			s := &Tuning{under: time.Second, survive: survive, election: "etcdlab"}
			file := must(runner.Run(labtest.Context(t), labtest.Shared(), s.study(1, 4*time.Second, false), 1, runnertest.Unobserved{}))
			runnertest.ExpectOutcome(t, file, report.Finding)
			runnertest.ExpectCheck(t, file.Results[1], "fits", report.Violated)
			if got := file.Results[0]; median(got, "deposed") != want || !(median(got, "failover_bound") > median(got, "failover")) {
				t.Errorf("got %+v", got.Metrics)
			}
		})
	}
}
