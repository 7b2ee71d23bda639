// Package reporttest has invented results for the tests of the report packages.
package reporttest

import (
	"strings"
	"testing"

	"github.com/etcdlab/etcdlab/report"
)

// Metric has the given samples, of which lower is better.
func Metric(unit report.Unit, samples ...float64) report.Metric {
	return report.Metric{Unit: unit, Better: report.Lower, Samples: samples}
}

// Sample has invented figures, and one of everything that a table can show.
func Sample() report.File {
	held := report.Check{Expected: report.Held, Observed: report.Held}
	quoted := Metric(report.Seconds, 0.231, 0.228)
	quoted.Published = &report.Published{Source: "article", Samples: []float64{0.263}}
	return report.File{
		Schema: report.Schema,
		Env:    report.Env{Etcd: "3.7.5", Members: 1, Machine: "linux/amd64, 2 x EPYC, 5f1c09ab", Seed: 7},
		Results: []report.Result{
			{
				Scenario: "locks", Params: report.Params{"lock": "queue", "threads": "20", "hold": "5ms"},
				Metrics: map[string]report.Metric{"wait_p99": quoted, "requests": Metric(report.Count, 1500, 1496), "fifo_share": Metric(report.Share, 1, 1)},
				Checks:  map[string]report.Check{"mutual_exclusion": held},
				Facts:   map[string][]string{"first": {"c2", "c1", "c1"}},
			},
			{
				Scenario: "locks", Params: report.Params{"lock": "broken", "threads": "20", "hold": "5ms"},
				Metrics:    map[string]report.Metric{"wait_p99": Metric(report.Seconds, 2.314), "requests": Metric(report.Count)},
				Checks:     map[string]report.Check{"mutual_exclusion": {Expected: report.Held, Observed: report.Violated, Evidence: "2 inside at once"}},
				Facts:      map[string][]string{"first": {"c1", "c1"}},
				Unfinished: "etcd stopped answering in trial 2",
			},
			{
				Scenario: "fencing", Params: report.Params{"fencing": "off", "ttl": "2s"},
				Metrics:   map[string]report.Metric{"lost_updates": Metric(report.Count, 1, 1, 1)},
				Checks:    map[string]report.Check{"no_lost_update": {Expected: report.Violated, Observed: report.Violated, Evidence: "3 lost"}},
				Timelines: []report.Timeline{{Caption: "A(12) writes → B(14) writes → A(12) writes"}},
			},
			{
				Scenario: "fencing", Params: report.Params{"fencing": "full", "ttl": "2s"},
				Metrics:   map[string]report.Metric{"lost_updates": Metric(report.Count, 0, 0, 0)},
				Checks:    map[string]report.Check{"no_lost_update": held},
				Timelines: []report.Timeline{{Caption: "A(12) writes → B(14) writes → A(12) refused"}},
			},
		},
		Sections: []report.Section{{
			Scenario: "locks", Title: "Locks under contention", About: "Threads take turns on one lock.",
			Params: []string{"lock", "threads", "hold"},
			Tables: []report.Table{{Columns: []report.Column{
				{Heading: "requests", Metric: "requests"},
				{Heading: "wait p99", Metric: "wait_p99", Stat: report.Max},
				{Heading: "trials", Metric: "wait_p99", Stat: report.Trials},
				{Heading: "FIFO", Metric: "fifo_share"},
				{Heading: "first", Fact: "first"},
				{Heading: "exclusion", Check: "mutual_exclusion"},
			}}},
			Answer: "One lock let two holders in.",
		}},
		Claims: []report.Claim{
			{Statement: "The queue lock serves in order of arrival.", Published: "100%", Measured: "100%", Verdict: report.Held},
			{
				Statement: "The queue lock finishes sooner than the CAS lock.", Published: "3.5 s against 4.4 s",
				Measured: "2.70 s against 2.20 s", Verdict: report.Violated,
				Caveat: "It depends on the disk, and on a hold time and a back-off that the article does not give.",
			},
		},
		Stopped: "interrupted",
	}
}

// WantError fails the test unless the error says the given text.
func WantError(t testing.TB, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("got error %v, want one that says %q", err, says)
	}
}
