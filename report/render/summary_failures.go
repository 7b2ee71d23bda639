package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

// depth is how much a summary says of a failure. Each says all that the one before it does.
type depth int

const (
	named     depth = iota
	evidenced       // what was seen, and the command that repeats it
	diagnosed       // the cause and the remedy
	told            // the impact, the story and the log
)

// mostTold is how many failures a summary may have for it to tell their stories.
const mostTold = 3

// failure is a check that did not simply pass, in all the cases that have the same explanation, or
// the checks of one case that are unknown for the same reason.
type failure struct {
	cases []caseCheck
	depth depth
}

func (f failure) known() bool { return f.cases[0].kind() == expectedFailure }

// failuresAmong puts those that need action first, and of those the most severe.
func failuresAmong(checks []caseCheck) (failures []failure) {
	checks = keep(checks, func(c caseCheck) bool {
		return c.kind() == unexpectedFailure || c.kind() == undecided || c.kind() == expectedFailure && !c.demonstrated
	})
	slices.SortStableFunc(checks, func(a, b caseCheck) int { return cmp.Or(cmp.Compare(a.kind(), b.kind()), bySeverity(a, b)) })
	key := func(c caseCheck) [7]string {
		if c.Observed == report.Unknown && c.Repeat == "" { // One cause, such as an interrupt, leaves many checks unknown.
			return [7]string{c.result.Scenario, c.caseName, c.Evidence}
		}
		return explanation(c)
	}
	for _, same := range groupBy(checks, key) {
		failures = append(failures, failure{cases: same})
	}
	return failures
}

// severity is empty if the checks differ in theirs.
func (f failure) severity() report.Severity {
	if slices.ContainsFunc(f.cases, func(c caseCheck) bool { return c.Severity != f.cases[0].Severity }) {
		return ""
	}
	return f.cases[0].Severity
}

func (f failure) label() cell { return briefly(checkCell(f.cases[0].Check)) }

// title names the checks, and their first few cases.
func (f failure) title() string {
	var checks, cases []string
	for _, c := range f.cases {
		checks, cases = append(checks, c.name), append(cases, c.caseName)
	}
	return words.Join(" for ", words.And(words.Distinct(checks)), joinCases(cases))
}

// joinCases lists the first few names of cases.
func joinCases(names []string) string { return joinNames(words.FirstFew(words.Distinct(names), 3)) }

// joinNames lists names that may have commas of their own.
func joinNames(names []string) string {
	if slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, ",") }) {
		return strings.Join(names, "; ")
	}
	return words.And(names)
}

// note leaves out the command that repeats the failure if that only fills in the pattern.
func (f failure) note(pattern string) note {
	first, failed := f.cases[0], f.cases[0].Observed == report.Violated
	text := f.title()
	if kind := words.Join(", ", string(f.severity()), words.When(f.known(), "known")); kind != "" {
		text += " (" + kind + ")"
	}
	// The evidence of one case would not speak for the others.
	several := len(f.cases) > 1 && failed && first.impact() != ""
	n := note{Label: f.label(), Text: words.Join(": ", text, cmp.Or(words.When(several, first.impact()), first.Evidence))}
	if f.depth >= told && failed && !several {
		n.Details = append(n.Details, detail{Name: "impact", Text: first.impact()})
	}
	for _, c := range f.cases {
		if f.depth >= diagnosed && (several || c.Evidence != first.Evidence) {
			n.Details = append(n.Details, detail{Name: "seen", Text: words.Join(": ", c.caseName, c.Evidence)})
		}
		if f.depth >= told {
			n.Details = append(n.Details, c.trace("")...)
		}
	}
	if f.depth >= diagnosed && failed {
		n.Details = append(n.Details, detail{Name: "why", Text: first.Why}, detail{Name: "remedy", Text: first.Remedy})
	}
	if f.showsRepeat() && f.pattern() != pattern {
		n.Details = append(n.Details, detail{Name: "repeat", Text: first.Repeat, Verbatim: true})
	}
	n.Details = present(n.Details...)
	return n
}

// showsRepeat is false for a failure that is told in full, whose trace has the command, and for a known
// one in a run of several subjects, which needs no action.
func (f failure) showsRepeat() bool {
	return f.depth > named && f.depth < told && (f.cases[0].caseName == "" || !f.known())
}

// pattern is the command that repeats the failure, with a placeholder for the name of its check.
func (f failure) pattern() string {
	first := f.cases[0]
	if i := strings.LastIndex(first.Repeat, " "+first.name+" "); i >= 0 {
		return first.Repeat[:i] + " NAME" + first.Repeat[i+1+len(first.name):]
	}
	return first.Repeat
}

// sharedPattern returns the pattern of most failures, if it saves lines to give that once.
func sharedPattern(failures []failure) (pattern string) {
	most := 2
	for _, same := range groupBy(keep(failures, failure.showsRepeat), failure.pattern) {
		if len(same) > most && same[0].pattern() != same[0].cases[0].Repeat {
			most, pattern = len(same), same[0].pattern()
		}
	}
	return pattern
}

// failureLines explains each failure to its depth, and says what it leaves out.
func failureLines(failures []failure) []string {
	pattern := sharedPattern(failures)
	var notes []note
	for _, alike := range groupBy(failures, failure.label) {
		for _, f := range alike {
			if f.depth > named {
				notes = append(notes, f.note(pattern))
			}
		}
		if rest := keep(alike, func(f failure) bool { return f.depth == named }); len(rest) > 0 {
			notes = append(notes, namesOnly(rest, len(rest) < len(alike)))
		}
	}
	lines := terminalNotes(notes, false)
	if slices.ContainsFunc(failures, func(f failure) bool { return f.depth == evidenced && f.cases[0].Why+f.cases[0].Remedy != "" }) {
		lines = append(lines, "The causes and remedies that have no room here are left for --verbose.")
	}
	if pattern != "" {
		which := "has no command above"
		if slices.ContainsFunc(failures, func(f failure) bool { return f.depth == named && f.pattern() != pattern }) {
			which = "is explained above with no command"
		}
		lines = append(lines, "To repeat a check that "+which+", and see its story, put its name for NAME:")
		lines = append(lines, beside(gutter, verbatim(pattern))...)
	}
	return lines
}

// namesOnly lists failures of one kind by severity. besides says that others have been explained.
func namesOnly(failures []failure, besides bool) note {
	var lists []string
	count := 0
	for _, alike := range groupBy(failures, failure.severity) {
		var names []string
		for _, f := range alike {
			names = append(names, cmp.Or(words.When(f.known() && f.severity() != report.Safety, f.cases[0].name), f.title()))
		}
		names, severity := words.Distinct(names), string(alike[0].severity())
		lists, count = append(lists, words.Join(" ", joinNames(names), words.When(severity != "", "("+severity+")"))), count+len(names)
	}
	what := words.When(besides, "other ") + map[failureKind]string{
		unexpectedFailure: "failure", undecided: "undecided check", expectedFailure: "known failure",
	}[failures[0].cases[0].kind()]
	return note{Label: failures[0].label(), Text: fmt.Sprintf("--verbose explains %s: %s.", words.Plural(count, what), strings.Join(lists, "; "))}
}
