package scenarios

import (
	"fmt"
	"slices"
	"time"

	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"
)

// recommend adds the result of a tuning to the file. It takes every candidate, measured in full.
func (s *Tuning) recommend(file *report.File, ttls []time.Duration) {
	candidates := slices.DeleteFunc(slices.Clone(file.Results), func(r report.Result) bool { return r.Scenario != candidateSection.Scenario })
	if len(candidates) == 0 {
		return
	}
	// What comes on top of the TTL does not depend on it, so the worst seen at any counts for all.
	var overhead float64
	for _, candidate := range candidates {
		ttl, _ := time.ParseDuration(candidate.Params["ttl"])
		overhead = max(overhead, report.Max.Of(candidate.Metrics["failover_bound"].Samples)-ttl.Seconds())
	}
	bound := func(i int) float64 { return ttls[i].Seconds() + overhead }
	best := len(candidates) - 1
	for best >= 0 && !(bound(best) <= s.under.Seconds()) {
		best--
	}

	result := runner.NewResult("tune", report.Params{"under": s.under.String()})
	fits := report.Check{Expected: report.Held}
	var sentence string
	switch {
	case len(candidates) < len(ttls) || slices.ContainsFunc(candidates, func(r report.Result) bool { return r.Outcome() != report.AsExpected }):
		fits.Observed, fits.Evidence = report.Unknown, "not every candidate was measured in full"
		sentence = "No TTL can be recommended on these figures; run it again."
	case best < 0:
		fits.Observed = report.Violated
		fits.Evidence = fmt.Sprintf("even at TTL %v a failover can take %s", ttls[0], report.Seconds.Format(bound(0)))
		enough := time.Duration(bound(0)*float64(time.Second)).Truncate(boundMargin) + boundMargin
		sentence = fmt.Sprintf("No TTL fits: allow %v or more, have leaders resign before they stop, or lower etcd's "+
			"--election-timeout, since it grants no TTL below 1.5 times that.", enough)
	default:
		fits.Observed = report.Held
		fits.Evidence = fmt.Sprintf("a crashed leader is replaced within %s", report.Seconds.Format(bound(best)))
		recommended := runner.Higher("recommended_ttl", report.Seconds)
		recommended.Samples = []float64{ttls[best].Seconds()}
		result.Metrics[recommended.Name] = recommended.Metric
		sentence = fmt.Sprintf("Use a TTL of %v: %s%s, and a stall of %v deposed a healthy one in %s.",
			ttls[best], fits.Evidence, withEtcd(file.Results, ttls[best]), s.survive, deposals(candidates[best]))
	}
	result.Checks["fits"] = fits
	file.Results = append(file.Results, result)
	file.Sections = append(file.Sections, report.Section{
		Scenario: "tune", Title: "Recommendation", Answer: sentence,
		Tables: []report.Table{{Columns: []report.Column{{Heading: "recommended TTL", Metric: "recommended_ttl"}, {Heading: "fits", Check: "fits"}}}},
	})
}

func withEtcd(results []report.Result, ttl time.Duration) string {
	failovers := pool(where(where(results, "fault", crashWithEtcdFault), "ttl", ttl.String()), "failover")
	if len(failovers) == 0 {
		return ""
	}
	return fmt.Sprintf(" (but took %s when etcd's leader died too)", extent(report.Seconds, failovers))
}
