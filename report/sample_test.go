package report

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata")

// golden holds text against a file in testdata.
func golden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		must(t, os.WriteFile(path, []byte(got), 0o644))
	}
	want, err := os.ReadFile(path)
	must(t, err)
	if got != string(want) {
		t.Errorf("output differs from %s (renew it with -update):\n%s", path, got)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func draw(t testing.TB, format Format, f File) string {
	t.Helper()
	var out strings.Builder
	must(t, format.Write(&out, f))
	return out.String()
}

func metric(unit Unit, samples ...float64) Metric {
	return Metric{Unit: unit, Better: Lower, Samples: samples}
}

// sample has invented figures, and one of everything that a table can show.
func sample() File {
	held := Check{Expected: Held, Observed: Held}
	quoted := metric(Seconds, 0.231, 0.228)
	quoted.Published = &Published{Source: "article", Samples: []float64{0.263}}
	return File{
		Schema: Schema,
		Env:    Env{Etcd: "3.7.5", Members: 1, Machine: "linux/amd64, 2 x EPYC, 5f1c09ab", Seed: 7},
		Results: []Result{
			{
				Scenario: "locks", Params: Params{"lock": "queue", "threads": "20", "hold": "5ms"},
				Metrics: map[string]Metric{"wait_p99": quoted, "requests": metric(Count, 1500, 1496), "fifo_share": metric(Share, 1, 1)},
				Checks:  map[string]Check{"mutual_exclusion": held},
				Facts:   map[string][]string{"first": {"c2", "c1", "c1"}},
			},
			{
				Scenario: "locks", Params: Params{"lock": "broken", "threads": "20", "hold": "5ms"},
				Metrics:    map[string]Metric{"wait_p99": metric(Seconds, 2.314), "requests": metric(Count)},
				Checks:     map[string]Check{"mutual_exclusion": {Expected: Held, Observed: Violated, Evidence: "2 inside at once"}},
				Facts:      map[string][]string{"first": {"c1", "c1"}},
				Unfinished: "etcd stopped answering in trial 2",
			},
			{
				Scenario: "fencing", Params: Params{"fencing": "off", "ttl": "2s"},
				Metrics:   map[string]Metric{"lost_updates": metric(Count, 1, 1, 1)},
				Checks:    map[string]Check{"no_lost_update": {Expected: Violated, Observed: Violated, Evidence: "3 lost"}},
				Timelines: []Timeline{{Caption: "A(12) writes → B(14) writes → A(12) writes"}},
			},
			{
				Scenario: "fencing", Params: Params{"fencing": "full", "ttl": "2s"},
				Metrics:   map[string]Metric{"lost_updates": metric(Count, 0, 0, 0)},
				Checks:    map[string]Check{"no_lost_update": held},
				Timelines: []Timeline{{Caption: "A(12) writes → B(14) writes → A(12) refused"}},
			},
		},
		Sections: []Section{{
			Scenario: "locks", Title: "Locks under contention", About: "Threads take turns on one lock.",
			Params: []string{"lock", "threads", "hold"},
			Tables: []Table{{Columns: []Column{
				{Heading: "requests", Metric: "requests"},
				{Heading: "wait p99", Metric: "wait_p99", Stat: Max},
				{Heading: "trials", Metric: "wait_p99", Stat: Trials},
				{Heading: "FIFO", Metric: "fifo_share"},
				{Heading: "first", Fact: "first"},
				{Heading: "exclusion", Check: "mutual_exclusion"},
			}}},
			Conclusion: "One lock let two holders in.",
		}},
		Claims: []Claim{
			{Statement: "The queue lock serves in order of arrival.", Published: "100%", Measured: "100%", Verdict: Held},
			{
				Statement: "The queue lock finishes sooner than the CAS lock.", Published: "3.5 s against 4.4 s",
				Measured: "2.70 s against 2.20 s", Verdict: Violated,
				Caveat: "It depends on the disk, and on a hold time and a back-off that the article does not give.",
			},
		},
		Stopped: "interrupted",
	}
}
