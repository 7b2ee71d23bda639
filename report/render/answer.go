package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

// opening puts the sections' answers first, unless the run was inconclusive, or they would bury a failure.
func opening(f report.File) []statement {
	var answers []statement
	if len(f.Claims) > 0 {
		answers = append(answers, statement{Text: claimsAnswer(f.Claims)})
	}
	for _, section := range sectionsOf(f) {
		if section.Answer != "" {
			answers = append(answers, statement{About: cmp.Or(section.Title, section.Scenario), Text: section.Answer})
		}
	}
	if len(answers) == 1 {
		answers[0].About = ""
	}
	v := verdict(f)
	if f.Outcome() == report.AsExpected || f.Outcome() == report.Finding && len(answers) == 1 && len(f.Claims) == 0 {
		return append(answers, v)
	}
	return append([]statement{v}, answers...)
}

func claimsAnswer(claims []report.Claim) string {
	reproduced := 0
	for _, claim := range claims {
		if claim.Verdict == report.Held {
			reproduced++
		}
	}
	return fmt.Sprintf("This run reproduced %d of %s.", reproduced, words.Plural(len(claims), "published claim"))
}

// verdict sums up the checks of a whole file. It is green only if none of them failed in a way that
// does harm: that a failure was expected makes the subject no safer.
func verdict(f report.File) statement {
	if len(f.Results) == 0 {
		return statement{Text: "Inconclusive: nothing was measured.", Tone: doubtful}
	}
	var checks []caseCheck
	for _, scenario := range scenariosIn(f.Results) {
		checks = append(checks, casesOf(report.Section{Scenario: scenario}, f.Results).checks()...)
	}
	slices.SortStableFunc(checks, bySeverity)
	failed := func(kind failureKind) []caseCheck {
		return keep(checks, func(c caseCheck) bool { return c.Observed == report.Violated && c.kind() == kind })
	}
	unexpected, expected, controls := failed(unexpectedFailure), failed(expectedFailure), failed(controlFailure)
	unsafe := keep(expected, func(c caseCheck) bool { return c.Severity == report.Safety })
	unsafeText := "Safety checks failed in known ways: " + summarize(unsafe) + "."

	var v statement
	switch outcome := f.Outcome(); {
	case len(unexpected) > 0:
		v = statement{Tone: bad, Text: "Failed checks: " + summarize(unexpected) + ".", Besides: unexpected[0].impact()}
	case outcome == report.Finding:
		v = statement{Tone: bad, Text: "Failed: a published claim was not reproduced."}
	case outcome == report.Inconclusive && f.Stopped != "":
		v = statement{Tone: doubtful, Text: "Inconclusive: the run stopped early."}
	case outcome == report.Inconclusive:
		v = statement{Tone: doubtful, Text: "Inconclusive: not everything could be measured and judged."}
	case len(unsafe) > 0:
		v = statement{Tone: doubtful, Text: unsafeText}
	case len(expected) > 0:
		v = statement{Tone: doubtful, Text: "Checks failed in known ways: " + summarize(expected) + "."}
	case len(controls) > 0:
		v = statement{Tone: neutral, Text: "Only subjects that are broken on purpose failed, which shows that the checks can fail."}
	case slices.ContainsFunc(checks, func(c caseCheck) bool { return c.Observed == report.Violated }):
		v = statement{Tone: neutral, Text: "Every case was measured, and only checks that are allowed to fail did so."}
	case len(checks) > 0:
		v = statement{Tone: good, Text: "Every case was measured, and every check that ran passed."}
	default:
		v = statement{Tone: good, Text: "Every case was measured."}
	}
	if len(unsafe) > 0 && v.Text != unsafeText {
		v.Besides = words.Join(" ", v.Besides, unsafeText)
	}
	v.Besides = words.Join(" ", v.Besides, reservations(f.Results))
	return v
}

// summarize names the first few cases with their first few checks.
func summarize(checks []caseCheck) string {
	const most = 3
	names := distinct(byCase(checks, most))
	return strings.Join(firstFew(names, most), "; ")
}

// reservations warn of what a verdict does not cover.
func reservations(results []report.Result) string {
	var omitted, disturbed int
	for _, result := range results {
		omitted += len(result.LeftOut)
		disturbed += min(1, len(result.Notes))
	}
	var texts []string
	if omitted > 0 {
		texts = append(texts, "This run left out "+words.Plural(omitted, "check")+", listed below.")
	}
	if disturbed > 0 {
		texts = append(texts, "Notes under the figures say what disturbed "+words.Plural(disturbed, "case")+".")
	}
	return strings.Join(texts, " ")
}
