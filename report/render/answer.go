package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

// opening gives the answers, and the verdict unless an answer stands for it. The verdict comes first
// if it is bad news, which an answer would bury.
func opening(f report.File) []statement {
	answers, v := answersOf(f), verdict(f)
	switch {
	case isFinal(f):
		answers[0].Tone, answers[0].Besides = v.Tone, reservations(f.Results)
		return answers
	case f.Outcome() == report.AsExpected:
		return append(answers, v)
	default:
		return append([]statement{v}, answers...)
	}
}

func answersOf(f report.File) (answers []statement) {
	if len(f.Claims) > 0 {
		answers = append(answers, statement{Text: claimsAnswer(f)})
	}
	for _, section := range sectionsOf(f) {
		if section.Answer != "" {
			answers = append(answers, statement{About: cmp.Or(section.Title, section.Scenario), Text: section.Answer})
		}
	}
	if len(answers) == 1 {
		answers[0].About = ""
	}
	return answers
}

// isFinal reports whether the file has one answer, which takes account of every check.
func isFinal(f report.File) bool {
	return len(answersOf(f)) == 1 && slices.ContainsFunc(sectionsOf(f), func(s report.Section) bool { return s.Final && s.Answer != "" })
}

func claimsAnswer(f report.File) string {
	text := fmt.Sprintf("This run reproduced %d of %s", len(f.Claims)-len(unreproduced(f.Claims)), words.Plural(len(f.Claims), "published claim"))
	return words.Join(", from ", text, f.Source) + "."
}

func unreproduced(claims []report.Claim) []report.Claim {
	return keep(claims, func(c report.Claim) bool { return c.Verdict != report.Held })
}

// verdict sums up the checks of a whole file. It is green only if none of them failed in a way that
// does harm: that a failure was expected makes the subject no safer.
func verdict(f report.File) statement {
	if len(f.Results) == 0 {
		return statement{Text: "The run is inconclusive, because nothing was measured.", Tone: doubtful}
	}
	var checks []caseCheck
	for _, section := range sectionsOf(f) {
		checks = append(checks, casesOf(section, f.Results).checks()...)
	}
	slices.SortStableFunc(checks, bySeverity)
	failed := func(kind failureKind) []caseCheck {
		return keep(checks, func(c caseCheck) bool { return c.Observed == report.Violated && c.kind() == kind && !c.demonstrated })
	}
	unexpected, expected, controls := failed(unexpectedFailure), failed(expectedFailure), failed(controlFailure)
	unsafe := keep(expected, func(c caseCheck) bool { return c.Severity == report.Safety })
	unsafeText := "The run showed known failures of safety: " + summarize(unsafe) + "."

	var v statement
	switch outcome := f.Outcome(); {
	case len(unexpected) > 0:
		v = statement{Tone: bad, Text: words.Form(len(unexpected), "A check", fmt.Sprint(len(unexpected), " checks")) + " failed: " + summarize(unexpected) + ".", Besides: unexpected[0].impact()}
	case outcome == report.Finding:
		v = statement{Tone: bad, Text: "A published claim was not reproduced."}
	case outcome == report.Inconclusive && f.Stopped != "":
		v = statement{Tone: doubtful, Text: "The run is inconclusive, because it stopped early."}
	case outcome == report.Inconclusive:
		v = statement{Tone: doubtful, Text: "The run is inconclusive, because not everything could be measured and judged."}
	case len(unsafe) > 0:
		v = statement{Tone: doubtful, Text: unsafeText}
	case len(expected) > 0:
		v = statement{Tone: doubtful, Text: "The run showed known failures: " + summarize(expected) + "."}
	case slices.ContainsFunc(checks, func(c caseCheck) bool { return c.demonstrated }):
		v = statement{Tone: neutral, Text: "Every case was measured, and failed only where the experiment sets out to show a failure."}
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
	names := words.Distinct(byCase(checks, most))
	return strings.Join(words.FirstFew(names, most), "; ")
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
		texts = append(texts, "Notes below say what disturbed "+words.Plural(disturbed, "case")+".")
	}
	return strings.Join(texts, " ")
}
