package tune

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

func searchOurs(under, survive, shortest time.Duration, target lab.Config) *ttlSearch {
	return newTTLSearch(under, survive, []subject.Subject{subject.BuiltIn().Named("election")}, shortest, target)
}

func candidateResult(section report.Section, ttl time.Duration, metrics map[string]float64) report.Result {
	result := runner.NewResult(section.Scenario, report.Params{"election": "election", "ttl": ttl.String()})
	for name, value := range metrics {
		result.Metrics[name] = report.Metric{Samples: []float64{value}}
	}
	return result
}

func last[T any](list []T) T { return list[len(list)-1] }

func TestTuningRecommendsOnTheBoundAndNeverOnLuck(t *testing.T) {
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
		s := searchOurs(c.under, 0, 2*time.Second, lab.Config{})
		var file report.File
		for _, ttl := range s.ttls {
			result := candidateResult(candidateSection, ttl, map[string]float64{"failover_bound": failoverBound(ttl, ttl+c.over, c.handover).Seconds()})
			result.Unfinished = c.unfinished
			file.Results = append(file.Results, result)
		}
		s.recommend(&file)
		if got := last(file.Results); got.Checks["fits"].Observed != c.verdict || !slices.Equal(got.Metrics["recommended_ttl"].Samples, c.want) {
			t.Errorf("%s: got %+v", name, got)
		}
		if command := last(file.Sections).Command; !strings.HasSuffix(command, "--members 3") {
			t.Errorf("%s: the command that covers etcd's election is %q", name, command)
		}
	}
}

func TestNoTTLIsRecommendedAtWhichTheStallDeposes(t *testing.T) {
	const second = time.Second
	for name, c := range map[string]struct {
		// The stall deposes a leader at TTLs up to this one. It could not be timed if that is negative.
		deposesUpTo time.Duration
		want        report.Outcome
		says        string
	}{
		"every TTL":      {time.Hour, report.Finding, "No TTL is both quick enough and safe: 4s fits the budget, but a stall of 5s deposed"},
		"those that fit": {4 * second, report.Finding, "use a TTL of 5s, or lower --survive"},
		"shorter ones":   {3 * second, report.AsExpected, "Use a TTL of 4s"},
		"unknown":        {-1, report.Inconclusive, "no stall could be timed"},
	} {
		s := searchOurs(5*second, 5*second, 2*second, lab.Config{})
		var file report.File
		for _, ttl := range s.ttls {
			metrics := map[string]float64{"failover_bound": ttl.Seconds() + 0.61}
			if ttl <= c.deposesUpTo {
				metrics["deposed"] = 1
			} else if c.deposesUpTo > 0 {
				metrics["deposed"] = 0
			}
			file.Results = append(file.Results, candidateResult(candidateSection, ttl, metrics))
		}
		if s.recommend(&file); file.Outcome() != c.want || !strings.Contains(last(file.Sections).Answer, c.says) {
			t.Errorf("%s: %v: %s", name, file.Outcome(), last(file.Sections).Answer)
		}
	}
}

func TestStallAtOneTTLCountsAgainstAll(t *testing.T) {
	s := searchOurs(5*time.Second, 0, 2*time.Second, lab.Config{})
	s.ttls = s.ttls[:3]
	var file report.File
	for i, bound := range []float64{2.6, 5.2, 4.6} {
		file.Results = append(file.Results, candidateResult(candidateSection, s.ttls[i], map[string]float64{"failover_bound": bound}))
	}
	if s.recommend(&file); bench.Median(file.Results[3], "recommended_ttl") != 2 {
		t.Errorf("got %+v", file.Results[3])
	}
}

func TestWindowHoldsForAnElectionUnluckierThanAnySeen(t *testing.T) {
	const second = time.Second
	for name, c := range map[string]struct {
		under, timeout, losesAt time.Duration
		election, lag           float64
		want                    []float64
		says                    string
	}{
		"default timers":        {under: 10 * second, want: []float64{6}, says: "From a TTL of 4s up a healthy leader outlasts etcd's election (at 4s only just"},
		"slow to renew":         {under: 10 * second, lag: 0.9, want: []float64{6}, says: "From a TTL of 5s up"},
		"a split vote was seen": {under: 10 * second, election: 2.9, want: []float64{5}, says: "From a TTL of 5s up"},
		"a loss was seen":       {under: 10 * second, losesAt: 5 * second, want: []float64{6}, says: "From a TTL of 6s up a healthy leader outlasts etcd's election. At 6s a stall of"},
		"losses at every TTL":   {under: 10 * second, losesAt: 6 * second, says: "No TTL that was tried is safe"},
		"nothing fits":          {under: 5 * second, says: "Allow 7.7s or more and use a TTL of 4s"},
		"long timers":           {under: 15 * second, timeout: 2500 * time.Millisecond, says: "No TTL is both quick enough and safe: 6s fits the budget"},
		"and a longer budget":   {under: 20 * second, timeout: 2500 * time.Millisecond, want: []float64{11}, says: "From a TTL of 9s up"},
	} {
		conditions := lab.Conditions{ElectionTimeout: c.timeout}
		s, timeout := searchOurs(c.under, 0, 2*second, lab.Config{Members: 3, Conditions: conditions}), conditions.Election().Seconds()
		election := cmp.Or(c.election, timeout) // the best luck
		var file report.File
		for _, ttl := range s.ttls {
			withEtcd := map[string]float64{"failover_bound": ttl.Seconds() + election + timeout + 0.6, "etcd_election": election, "renewal_lag": c.lag, "sessions_lost": 0}
			if ttl == c.losesAt {
				withEtcd["sessions_lost"] = 1
			}
			file.Results = append(file.Results, candidateResult(withEtcdSection, ttl, withEtcd),
				candidateResult(candidateSection, ttl, map[string]float64{"failover_bound": ttl.Seconds() + 0.61, "tolerance": ttl.Seconds()*2/3 - 0.35}))
		}
		s.recommend(&file)
		got, answer := last(file.Results), last(file.Sections).Answer
		if !slices.Equal(got.Metrics["recommended_ttl"].Samples, c.want) || !strings.Contains(answer, c.says) || (file.Outcome() == report.Finding) != (c.want == nil) {
			t.Errorf("%s: %s\n%+v", name, answer, got)
		}
		if shown := bench.Matching(file.Results, windowSection.Scenario, nil); len(shown) != len(s.ttls) {
			t.Errorf("%s: %d of %d choices are shown", name, len(shown), len(s.ttls))
		}
	}
}

func runSearch(t *testing.T, l *lab.Lab, s *ttlSearch) report.File {
	return runnertest.RunStudy(t, l, runner.Study{Plans: s.plans(1), Interpret: s.recommend})
}

func TestTuningSaysThatNothingFitsAndWhatAStallDoes(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for several TTLs")
	}
	t.Parallel()
	for survive, want := range map[time.Duration]float64{0: 0, 7 * time.Second: 1} {
		t.Run(survive.String(), func(t *testing.T) {
			t.Parallel()
			file := runSearch(t, labtest.Shared(), searchOurs(time.Second, survive, 6*time.Second, lab.Config{}))
			runnertest.ExpectOutcome(t, file, report.Finding)
			runnertest.ExpectCheck(t, file.Results[1], "fits", report.Violated)
			if got := file.Results[0]; bench.Median(got, "deposed") != want || !(bench.Median(got, "failover_bound") > bench.Median(got, "failover")) {
				t.Errorf("got %+v", got.Metrics)
			}
		})
	}
}

func TestTuningMeasuresBothEndsOnARealElection(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for several TTLs")
	}
	t.Parallel()
	l := labtest.Start(t, 3)
	s := searchOurs(time.Minute, 0, 2*time.Second, l.Config())
	s.ttls = []time.Duration{2 * time.Second, 10 * time.Second}
	file := runSearch(t, l, s)
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	choices := bench.Matching(file.Results, windowSection.Scenario, nil)
	for i, want := range []string{"healthy leaders", "nothing"} {
		seen := bench.Matching(file.Results, withEtcdSection.Scenario, nil)[i]
		if choices[i].Facts["gives_up"][0] != want || !(bench.Median(choices[i], "failover_bound") > bench.Median(seen, "failover") && bench.Median(seen, "etcd_election") > 0.5) {
			t.Errorf("%+v after %+v", choices[i], seen.Metrics)
		}
	}
	// Ours renews after a third of the TTL. A renewal that is counted but was never confirmed would leave a third, not two.
	if tolerance := bench.Median(choices[1], "tolerance"); tolerance < 4 {
		t.Errorf("at TTL 10s a leader can do without etcd for %.2f s", tolerance)
	}
}

func TestTuningOnSomebodysClusterGivesTheCommandForItsTwin(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts a second etcd, and waits for several TTLs")
	}
	t.Parallel()
	theirs := lab.Config{Endpoints: labtest.Shared().Endpoints()}
	study := must.Get(runnertest.Plan(t, New(subject.BuiltIn()), theirs, "--under=5s"))
	if err := study.Check(theirs); err != nil {
		t.Fatal(err)
	}
	section := last(runnertest.RunStudy(t, labtest.Shared(), study).Sections)
	if !strings.Contains(section.Conclusion, "does not strike your members") || !strings.HasPrefix(section.Command, "etcdlab tune --under 5s") ||
		!strings.Contains(section.Command, "--members 3") || strings.Contains(section.Command, "--endpoints") {
		t.Errorf("%s\n%s", section.Conclusion, section.Command)
	}
}
