package render

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

// The ways in which a table shows a check. Capitals are kept for a failure that nobody expected.
var (
	passed             = cell{"pass", good}
	passedUnexpectedly = cell{"pass (unexpected)", doubtful}
	failedUnexpectedly = cell{"FAIL", bad}
	failedAsExpected   = cell{"fail (expected)", doubtful}
	failedTolerably    = cell{"fail (tolerated)", doubtful}
	unknown            = cell{"unknown", doubtful}
	leftOut            = cell{"n/a", neutral}
	// failedBriefly stands for failedAsExpected where room is short.
	failedBriefly = cell{"fail", doubtful}
)

func checkCell(c report.Check) cell {
	switch outcome := c.Outcome(); {
	case outcome == report.Finding:
		return failedUnexpectedly
	case c.Observed == report.Violated && c.Expected == report.Either:
		return failedTolerably
	case c.Observed == report.Violated:
		return failedAsExpected
	case c.Observed != report.Held:
		return unknown
	case outcome == report.Inconclusive:
		return passedUnexpectedly
	default:
		return passed
	}
}

// severities are in the order in which reports show them. The last is that of a check that states none.
var severities = []report.Severity{report.Safety, report.Liveness, report.Availability, ""}

var impacts = map[report.Severity]string{
	report.Safety:       "Two clients can act as the holder at once, or data can be lost or wrong.",
	report.Liveness:     "A client can be stuck waiting for a free lock, or keep a wrong view.",
	report.Availability: "A healthy holder can lose its lock.",
}

// caseCheck is one check of one case.
type caseCheck struct {
	report.Check
	name     string
	result   report.Result
	caseName string
	// demonstrated marks a failure that is the point of the experiment.
	demonstrated bool
}

// checks lists every check of every case, the most severe first.
func (c cases) checks() []caseCheck {
	var checks []caseCheck
	for _, result := range c.results {
		caseName := c.name(result)
		for _, name := range slices.Sorted(maps.Keys(result.Checks)) {
			if !result.SumsUp(name) {
				check := result.Checks[name]
				checks = append(checks, caseCheck{check, name, result, caseName, name == c.demonstrated && check.Expected == report.Violated})
			}
		}
	}
	slices.SortStableFunc(checks, bySeverity)
	return checks
}

func bySeverity(a, b caseCheck) int {
	return compareSeverities(a.Severity, b.Severity)
}

func compareSeverities(a, b report.Severity) int {
	return cmp.Compare(slices.Index(severities, a), slices.Index(severities, b))
}

// byCase names about that many checks of each case at most: "cut-off and deadline for subject mutex".
func byCase(checks []caseCheck, most int) []string {
	var texts []string
	for _, same := range groupBy(checks, func(c caseCheck) string { return c.caseName }) {
		var names []string
		for _, c := range same {
			names = append(names, c.name)
		}
		texts = append(texts, words.Join(" for ", words.And(words.FirstFew(words.Distinct(names), most)), same[0].caseName))
	}
	return texts
}

func impactOf(c report.Check) string { return cmp.Or(c.Impact, impacts[c.Severity]) }

func (c caseCheck) impact() string { return impactOf(c.Check) }

// timeline returns the timeline that is the check's evidence. It may be empty.
func (c caseCheck) timeline() report.Timeline {
	for _, timeline := range c.result.Timelines {
		if timeline.Check == c.name {
			return timeline
		}
	}
	return report.Timeline{}
}

// worthExplaining is false for a pass, and for an allowed failure that is not known to do any harm.
func worthExplaining(c report.Check) bool {
	return c.Outcome() != report.AsExpected || c.Observed == report.Violated && words.Join("", impactOf(c), c.Why, c.Remedy) != ""
}

// failureKind says in which list a report explains a check.
type failureKind int

const (
	unexplained failureKind = iota
	unexpectedFailure
	undecided
	expectedFailure
	controlFailure
)

func (c caseCheck) kind() failureKind {
	switch {
	case c.Outcome() == report.Finding:
		return unexpectedFailure
	case c.Outcome() == report.Inconclusive:
		return undecided
	case c.Observed == report.Violated && c.result.Control:
		return controlFailure
	case worthExplaining(c.Check), c.Observed == report.Violated && c.timeline().Check != "":
		return expectedFailure
	default:
		return unexplained
	}
}

// mostInFull is how many expected failures of several cases HTML shows with their causes and steps.
// More would bury the table, so all but their evidence, impact and remedy is folded away.
const mostInFull = 6

// failures explains every check that did not simply pass, whether or not a table has a column for it.
func (c cases) failures() []list {
	byKind := map[failureKind][]caseCheck{}
	for _, check := range c.checks() {
		byKind[check.kind()] = append(byKind[check.kind()], check)
	}
	expected := byKind[expectedFailure]
	inFull := len(expected) <= mostInFull || len(byCase(expected, 0)) == 1
	return []list{
		{Title: "Failures, worst first", Notes: failureNotes(byKind[unexpectedFailure], true)},
		{Title: "Undecided", Notes: failureNotes(byKind[undecided], true)},
		{Title: "Left out, and so not passed", Notes: leftOutNotes(c.omitted())},
		{Title: "Expected failures, worst first", Folded: true, Notes: failureNotes(expected, inFull)},
		{Title: "Controls, which are broken on purpose", Folded: true, Notes: controlNotes(byKind[controlFailure])},
	}
}

// explanation is the same for the cases that fail a check for the same reason.
func explanation(c caseCheck) [7]string {
	return [...]string{c.result.Scenario, c.name, checkCell(c.Check).Text, string(c.Severity), c.Impact, c.Why, c.Remedy}
}

// failureNotes gives one note to all the cases that fail a check for the same reason.
func failureNotes(checks []caseCheck, inFull bool) []note {
	var notes []note
	for _, same := range groupBy(checks, explanation) {
		first := same[0]
		n := note{Label: checkCell(first.Check), Text: first.name, Figures: evidenceFigures(same)}
		if n.Label == failedAsExpected { // The list's title says that it was expected.
			n.Label = failedBriefly
		}
		if first.Severity != "" {
			n.Text += " (" + string(first.Severity) + ")"
		}
		// What a failure would mean is no help to the reader of a check that could not be judged.
		var impact, why, remedy string
		if first.Observed == report.Violated {
			impact, why, remedy = first.impact(), first.Why, first.Remedy
		}
		n.Details = []detail{{Name: "impact", Text: impact}}
		for _, c := range same {
			n.Details = append(n.Details, detail{Name: "seen", Text: words.Join(": ", c.caseName, c.Evidence)})
			if inFull {
				n.Details = append(n.Details, c.trace("")...)
			} else {
				n.More = append(n.More, c.trace(c.caseName)...)
			}
		}
		if inFull {
			n.Details = append(n.Details, detail{Name: "why", Text: why})
		} else {
			n.More = append(present(detail{Name: "why", Text: why}), n.More...)
		}
		n.Details = present(append(n.Details, detail{Name: "remedy", Text: remedy})...)
		notes = append(notes, n)
	}
	return notes
}

// controlNotes gives each control one line. Nobody uses a control, so it needs no impact or remedy.
func controlNotes(checks []caseCheck) []note {
	var notes []note
	for _, same := range groupBy(checks, func(c caseCheck) string { return c.caseName }) {
		n := note{Label: failedBriefly, Text: byCase(same, len(same))[0], Figures: evidenceFigures(same)}
		for _, c := range same {
			n.More = slices.Concat(n.More, []detail{{Name: "seen", Text: words.Join(": ", c.name, c.Evidence)}}, c.trace(c.name))
		}
		notes = append(notes, n)
	}
	return notes
}

// trace is what helps to follow a failure and to repeat it. Its steps begin with owner, if there is one.
func (c caseCheck) trace(owner string) []detail {
	steps := c.timeline().Caption
	if steps != "" {
		steps = words.Join(": ", owner, steps)
	}
	return present(
		detail{Name: "steps", Text: steps},
		detail{Name: "story", Text: strings.Join(c.Story, "\n"), Verbatim: true},
		detail{Name: "log", Text: strings.Join(c.Log, "\n"), Verbatim: true},
		detail{Name: "repeat", Text: c.Repeat, Verbatim: true},
	)
}

func evidenceFigures(checks []caseCheck) func() []figure {
	return func() []figure {
		var figures []figure
		for _, c := range checks {
			if timeline := c.timeline(); len(timeline.Spans) > 0 {
				figures = append(figures, timelineFigure(timeline, c.caseName))
			}
		}
		return figures
	}
}

// omitted lists the checks that were left out. Each has the reason for its evidence.
func (c cases) omitted() (checks []caseCheck) {
	for _, result := range c.results {
		for _, name := range slices.Sorted(maps.Keys(result.LeftOut)) {
			checks = append(checks, caseCheck{Check: report.Check{Evidence: result.LeftOut[name]}, result: result, caseName: c.name(result), name: name})
		}
	}
	return checks
}

// leftOutNotes gives each reason once, with the checks that it kept from running.
func leftOutNotes(omitted []caseCheck) (notes []note) {
	for _, same := range groupBy(omitted, func(o caseCheck) string { return o.Evidence }) {
		notes = append(notes, note{Label: leftOut, Text: words.Join(": ", "The run left out "+strings.Join(byCase(same, len(same)), "; "), same[0].Evidence)})
	}
	return notes
}
