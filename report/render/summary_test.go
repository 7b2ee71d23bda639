package render

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/internal/reporttest"
)

const theRest = "To see everything, add --verbose."

func summarized(f report.File) string {
	var out strings.Builder
	must.Do(WriteSummary(&out, f, theRest))
	return out.String()
}

// says ignores where the lines are broken.
func says(text, want string) bool {
	return strings.Contains(strings.Join(strings.Fields(text), " "), strings.Join(strings.Fields(want), " "))
}

func wantAll(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !says(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestStoredRunsFitAndHideNothing(t *testing.T) {
	var paths []string
	for _, pattern := range []string{"../testdata/*.json", "../../results/*.json", "../../results/baseline/*.json", "../../results/bench/*.json"} {
		paths = append(paths, must.Get(filepath.Glob(pattern))...)
	}
	if len(paths) < 20 {
		t.Fatalf("found only %v", paths)
	}
	for _, path := range paths {
		f := must.Get(report.Load(path))
		text, limit := summarized(f), 20
		if len(f.Sections) > 1 || f.Results[0].Scenario == "check" {
			limit = 80
		}
		if rowsOf(text) > limit || !strings.Contains(text, "\n"+theRest+"\n") {
			t.Errorf("%s takes %d lines of %d:\n%s", path, rowsOf(text), limit, text)
		}
		for _, result := range f.Results {
			for name, check := range result.Checks {
				if check.Observed != report.Held && !result.Control && !result.SumsUp(name) && result.Scenario != "fencing" {
					wantAll(t, text, name)
				}
			}
			for name := range result.LeftOut {
				wantAll(t, text, name)
			}
		}
	}
}

func TestSummaryLayout(t *testing.T) {
	golden(t, "schema1-summary.txt", summarized(fixture()))
	golden(t, "schema1-check-summary.txt", summarized(firstCheck()))
	wantNarrow(t, summarized(fixture())+summarized(firstCheck()))
}

// brokenDriver is a check of one driver that fails so many traps, and so many schedules of the search.
func brokenDriver(traps, schedules int) report.File {
	const command = "etcdlab check --driver 'python3 driver.py {endpoints} {ttl}'"
	failed := func(i int, repeat string) report.Check {
		return report.Check{
			Expected: report.Held, Observed: report.Violated, Severity: severities[i%3], Repeat: command + repeat,
			Evidence: "B was still waiting 20s after A released, though new connections worked (in 2 trials)",
			Why:      strings.Repeat("It waits for good. ", 6), Remedy: strings.Repeat("Set a time limit. ", 6), Story: []string{"A holds", "B asks"},
		}
	}
	matrix, table := report.Result{Scenario: "check", Params: report.Params{"subject": "mine"}, Checks: map[string]report.Check{}}, report.Table{Transposed: true}
	for i := range 25 {
		name := fmt.Sprintf("trap-%02d", i)
		table.Columns, matrix.Checks[name] = append(table.Columns, report.Column{Heading: name, Check: name}), report.Check{Expected: report.Held, Observed: report.Held}
		if i < traps {
			matrix.Checks[name] = failed(i, " --traps "+name+" --ttl 2s")
		}
	}
	search := report.Result{Scenario: "search", Params: matrix.Params, Checks: map[string]report.Check{"notice": {Expected: report.Held, Observed: report.Held}}}
	for i := range schedules {
		search.Checks[fmt.Sprintf("exclusion/cause-%02d", i)] = failed(i, fmt.Sprintf(" --replay step-%02d", i))
	}
	return report.File{Results: []report.Result{matrix, search}, Sections: []report.Section{
		{Scenario: "check", Answer: "mine is not safe.", Final: true, Tables: []report.Table{table}},
		{Scenario: "search", Tables: []report.Table{{Columns: []report.Column{{Heading: "notice", Check: "notice"}}}}},
	}}
}

func TestEachFailureCanBeRepeatedOrIsNamedForVerbose(t *testing.T) {
	for traps := 1; traps <= 25; traps += 3 {
		for _, schedules := range []int{0, 2, 8, 30} {
			f := brokenDriver(traps, schedules)
			text := summarized(f)
			if rowsOf(text) > 80 || strings.Count(text, "not safe") != 1 || !strings.HasSuffix(text, theRest+"\n") {
				t.Fatalf("%d lines:\n%s", rowsOf(text), text)
			}
			explained, deferred, _ := strings.Cut(text, "--verbose explains")
			for _, result := range f.Results {
				for name, check := range result.Checks {
					repeatable := says(text, check.Repeat) || says(text, strings.Replace(check.Repeat, name, "NAME", 1))
					shown := says(explained, fmt.Sprintf("%s (%s): %s", name, check.Severity, check.Evidence)) && repeatable
					if check.Observed == report.Violated && !shown && !says(deferred, name) {
						t.Fatalf("%s is neither explained nor left for --verbose:\n%s", name, text)
					}
				}
			}
		}
	}
	wantAll(t, summarized(brokenDriver(1, 0)), "It waits for good.", "Set a time limit.", "A holds", "--traps trap-00")
	wantAll(t, summarized(brokenDriver(10, 8)), "left for --verbose")
}

func TestSummaryKeepsWhatQualifiesTheFiguresAndPutsFailuresFirst(t *testing.T) {
	f := speeds("queue", "cas", "mutex")
	f.Sections = []report.Section{{Scenario: "locks", Answer: "Use queue."}}
	f.Stopped, f.Env.Storage = "etcd ended", report.InMemory
	f.Results[0].Checks["exclusion"] = report.Check{Expected: report.Held, Observed: report.Violated, Severity: report.Safety, Evidence: "2 were inside"}
	f.Results[1].Checks["exclusion"] = report.Check{Expected: report.Held, Observed: report.Unknown, Evidence: "nobody entered"}
	f.Results[0].Notes = []string{report.RepeatNote(1, "etcd stalled")}
	f.Results[1].Notes = []string{"crash: Trials thrown away and repeated because etcd stalled: 4.", "The figures cover only 2 s."}
	f.Results[2].Unfinished, f.Results[2].LeftOut = "it timed out", map[string]string{"fifo": "it has no queue"}
	text := summarized(f)
	wantAll(t, text, "A check failed", "etcd ended", "2 were inside", "exclusion for cas", "cas: The figures cover only 2 s.", "mutex: it timed out",
		"left out fifo for mutex", "5 trials were thrown away and repeated because etcd stalled.", "fsync is free")
	for _, text := range []string{text, draw(t, Table, f)} {
		if places := []int{strings.Index(text, "A check failed"), strings.Index(text, "Use queue."), strings.Index(text, "2 were inside"), strings.Index(text, "thrown away")}; !slices.IsSorted(places) {
			t.Errorf("out of order:\n%s", text)
		}
	}
}

func TestOnlyTheFailuresThatAnExperimentExpectsAreItsResult(t *testing.T) {
	f := speeds("queue")
	f.Sections = []report.Section{{Scenario: "locks", Answer: "Updates get lost.", Demonstrates: "exclusion"}}
	for expected, listed := range map[report.Verdict]bool{report.Violated: false, report.Either: true, report.Held: true} {
		f.Results[0].Checks["exclusion"] = report.Check{Expected: expected, Observed: report.Violated, Severity: report.Safety, Evidence: "2 were inside"}
		if text := summarized(f); says(text, "2 were inside") != listed {
			t.Errorf("expected %s:\n%s", expected, text)
		}
	}
}

func TestSummaryPassesOnNoControlCharacters(t *testing.T) {
	if text := summarized(reporttest.Tainted(everyField(), "\x1b[2J")); strings.Contains(text, "\x1b") {
		t.Errorf("got %q", text)
	}
}

func TestComparisonSummaryNamesEveryRegression(t *testing.T) {
	for _, cases := range []int{2, 60} {
		var locks []string
		for i := range cases {
			locks = append(locks, fmt.Sprintf("lock%02d", i))
		}
		after := speeds(locks...)
		for _, result := range after.Results {
			scale(result.Metrics["requests"], 1.2)
		}
		var out strings.Builder
		must.Do(WriteComparisonSummary(&out, comparisonOf(t, speeds(locks...), after), theRest))
		text := out.String()
		if rowsOf(text) > 80 || strings.Count(text, "requests went from 5 to 6") != cases || strings.Count(text, "Failed:") != 1 ||
			says(text, "throughput") != (cases == 2) || !strings.HasSuffix(text, theRest+"\n") {
			t.Errorf("got:\n%s", text)
		}
	}
}

func TestChecksThatAreUnknownForOneReasonShareALine(t *testing.T) {
	f := speeds("queue")
	for _, name := range []string{"exclusion", "notice", "tokens"} {
		f.Results[0].Checks[name] = report.Check{Expected: report.Held, Observed: report.Unknown, Evidence: "it was stopped"}
	}
	wantAll(t, summarized(f), "The run is inconclusive", "unknown exclusion, notice and tokens: it was stopped")
}
