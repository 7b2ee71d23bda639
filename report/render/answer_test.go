package render

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/internal/reporttest"
)

// firstCheck is a real run of `etcdlab check` by the first release, which saved no severities.
func firstCheck() report.File {
	f := must.Get(report.Load("../testdata/schema1-check.json"))
	return f
}

func only(f report.File, subjects ...string) report.File {
	f.Results = keep(f.Results, func(r report.Result) bool { return slices.Contains(subjects, r.Params["subject"]) })
	return f
}

func TestBannerIsGreenOnlyWithoutFailures(t *testing.T) {
	tolerated := speeds("queue")
	tolerated.Results[0].Checks["exclusion"] = report.Check{Expected: report.Either, Observed: report.Violated, Severity: report.Safety}
	matrix, first := reporttest.Matrix(9), firstCheck()
	banner := regexp.MustCompile(`<p class="verdict (\w+)">(.*)</p>`)
	for _, test := range []struct {
		name string
		file report.File
		tone tone
		says string
	}{
		{"all pass", only(matrix, "queue"), good, "every check that ran passed"},
		{"control", only(matrix, "queue", "broken"), neutral, "broken on purpose"},
		{"expected", only(matrix, "queue", "mutex"), doubtful, "known failures of safety: trap-number-5 for subject mutex."},
		{"unexpected", matrix, bad, "The job runs twice."},
		{"left out", matrix, bad, "left out 2 checks"},
		{"tolerated", tolerated, doubtful, "known failures of safety"},
		{"first release", first, doubtful, "cut-off and shared-session for subject mutex; cut-off and zombie for subject stock"},
		{"first release, one subject", only(first, "stock"), doubtful, "known failures of safety: cut-off and zombie."},
		{"first release, liveness", only(first, "endpoints"), doubtful, "known failures: compacted"},
		{"first release, control", only(first, "queue", "broken"), neutral, "broken on purpose"},
		{"nothing", report.File{}, doubtful, "nothing was measured"},
	} {
		if got := banner.FindStringSubmatch(draw(t, HTML, test.file)); tone(got[1]) != test.tone || !strings.Contains(got[2], test.says) {
			t.Errorf("%s: got %s", test.name, got[0])
		}
	}
	if got := banner.FindStringSubmatch(drawComparison(t, HTML, comparisonOf(t, first, first))); tone(got[1]) != doubtful || !strings.HasPrefix(got[2], "Passed") {
		t.Errorf("comparison: got %s", got[0])
	}
}

func TestAnswerComesFirstAndCommandLast(t *testing.T) {
	command := "--rtt 2ms  " + strings.Repeat("--fsync 4ms ", 12) + "--driver 'a | b'"
	f := speeds("queue")
	f.Sections = []report.Section{{Scenario: "locks", Answer: "Use queue.", Command: command}}
	if text := draw(t, Table, f); !strings.HasPrefix(text, "Use queue.\n") || !strings.HasSuffix(text, "\n"+command+"\n") {
		t.Errorf("got:\n%s", text)
	}
	if text := draw(t, Markdown, f); !strings.HasPrefix(text, "Use queue.\n") || !strings.HasSuffix(text, "\n"+command+"\n```\n") {
		t.Errorf("got:\n%s", text)
	}
}

func TestMarkdownShowsWhatChangedAndFoldsTheRest(t *testing.T) {
	open, folded, _ := strings.Cut(drawComparison(t, Markdown, sampleComparison(t)), "<details>")
	if !strings.HasPrefix(open, "**Failed") || !strings.Contains(open, "requests went from 5 to 6") || strings.Contains(open, "|") || !strings.Contains(folded, "| same |") {
		t.Errorf("got:\n%s", open)
	}
}

func TestEveryFormatHasWhatAUserNeedsToAct(t *testing.T) {
	for _, format := range []Format{Table, Markdown, HTML} {
		text := draw(t, format, reporttest.Matrix(25))
		for _, want := range []string{
			"4.00 ms added to each fsync (measured 4.30 ms)", "etcdlab was paused (2 times)", "it cannot cancel",
			"The job runs twice.", "Count from the request.", "  retrying ``` in 1s", "--traps trap-number-2",
			"Something happens to the holder.",
		} {
			if !strings.Contains(text, want) {
				t.Errorf("%s lacks %q", format, want)
			}
		}
		if word := regexp.MustCompile(`(?i)\b(held|violated)\b`).FindString(text); word != "" {
			t.Errorf("%s says %q", format, word)
		}
	}
}

func TestComparisonThatIgnoresSpeedsDoesNotSayNoWorse(t *testing.T) {
	c := comparisonOf(t, firstCheck(), firstCheck())
	c.GatesSpeed = false
	if text := conclusion(c); !strings.HasPrefix(text, "Passed") || !strings.Contains(text, "may be slower") || strings.Contains(text, "no worse") {
		t.Errorf("got %s", text)
	}
}

func TestCheckThatWasLeftOutStandsUnderItsSeverity(t *testing.T) {
	f := speeds("queue")
	f.Results[0].LeftOut = map[string]string{"zombie": "it has no queue"}
	column := report.Column{Heading: "zombie", Check: "zombie", Severity: report.Safety}
	f.Sections = []report.Section{{Scenario: "locks", Tables: []report.Table{{Transposed: true, Columns: []report.Column{column}}}}}
	if text := draw(t, Table, f); !strings.Contains(text, "safety:\nzombie") {
		t.Errorf("got:\n%s", text)
	}
}
