package reporttest

import (
	"fmt"

	"github.com/etcdlab/etcdlab/report"
)

// Matrix is an invented run of checks in which every optional field is used. It has the given number
// of traps, which take turns in their severity, and nine subjects: four pass, three fail a third of
// the traps as expected, one is a user's that fails unexpectedly, and one is a control.
func Matrix(traps int) report.File {
	f := report.File{Schema: report.Schema, Env: report.Env{
		Etcd: "3.7.5", Members: 3, Machine: "linux/amd64, 2 x EPYC, 5f1c09ab", Seed: 7,
		Conditions: []report.Condition{{Name: "fsync", Asked: 0.004, Measured: 0.0043}, {Name: "election_timeout", Asked: 2.5}},
	}}
	table := report.Table{Transposed: true}
	for i := range traps {
		table.Columns = append(table.Columns, report.Column{Heading: trapName(i), Check: trapName(i), Explain: "Something happens to the holder."})
	}
	f.Sections = []report.Section{{
		Scenario: "check", Title: "The trap matrix", Answer: "Do not use mine.", Tables: []report.Table{table},
		Command: "etcdlab check --fsync 4ms  --election-timeout 2.5s",
	}}
	for place, subject := range []string{"cas", "queue", "handoff", "election", "mutex", "stock", "endpoints", "mine", "broken"} {
		result := report.Result{Scenario: "check", Params: report.Params{"subject": subject}, Checks: map[string]report.Check{}, Control: subject == "broken"}
		for i := range traps {
			check := report.Check{
				Expected: report.Held, Observed: report.Held,
				Severity: []report.Severity{report.Availability, report.Liveness, report.Safety}[i%3],
			}
			if place >= 4 && i/3%3 == place%3 || subject == "mine" && i < 3 || result.Control {
				fail(&check, &result, trapName(i))
			}
			result.Checks[trapName(i)] = check
		}
		f.Results = append(f.Results, result)
	}
	mine := &f.Results[7]
	mine.LeftOut = map[string]string{trapName(3): "it cannot cancel; add the ability cancel", trapName(4): "it cannot cancel; add the ability cancel"}
	for i := 3; i < traps; i++ {
		delete(mine.Checks, trapName(i))
	}
	mine.Notes = []string{"a trial was repeated, because etcdlab was paused", "a trial was repeated, because etcdlab was paused"}
	return f
}

func trapName(i int) string { return fmt.Sprint("trap-number-", i) }

func fail(check *report.Check, result *report.Result, trap string) {
	check.Observed, check.Evidence = report.Violated, "B entered 423 ms before A was told to stop"
	check.Why, check.Remedy = "The client counts from the reply.", "Count from the request."
	if subject := result.Params["subject"]; subject == "mine" {
		check.Impact, check.Repeat = "The job runs twice.", "etcdlab check --driver './mine {endpoints}' --traps "+trap
		check.Log = []string{"connecting", "  retrying ``` in 1s"}
	} else {
		check.Expected = report.Violated
	}
	result.Timelines = append(result.Timelines, report.Timeline{Title: trap, Check: trap, Caption: "A holds → B holds", Spans: []report.Span{
		{Who: "A", What: "holds", Kind: report.SpanActive, To: 2}, {Who: "B", What: "holds", Kind: report.SpanHarm, From: 1.5, To: 3},
	}})
}
