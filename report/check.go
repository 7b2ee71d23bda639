package report

import (
	"cmp"
	"slices"
)

// Verdict says whether a property held.
type Verdict string

// The verdicts. Unknown is only ever observed, and Either only ever expected.
const (
	Held     Verdict = "held"
	Violated Verdict = "violated"
	Unknown  Verdict = "unknown"
	Either   Verdict = "either"
)

// Past is how a sentence says that a check came out so.
func (v Verdict) Past() string {
	return cmp.Or(map[Verdict]string{Held: "passed", Violated: "failed"}[v], string(v))
}

// Check is a property that was looked for in a case.
type Check struct {
	Expected Verdict `json:"expected"`
	Observed Verdict `json:"observed"`
	Evidence string  `json:"evidence"`
	// Severity says what kind of harm a failure does. Every check should have one, whatever its verdict.
	Severity Severity `json:"severity,omitempty"`
	// Impact says what a failure would mean in production. Without it, reports describe the severity.
	Impact string `json:"impact,omitempty"`
	// Why gives the usual cause of a failure, and Remedy says what to do about it.
	Why    string `json:"why,omitempty"`
	Remedy string `json:"remedy,omitempty"`
	// Story tells in a few lines what led to a failure.
	Story []string `json:"story,omitempty"`
	// Log holds the last lines that the subject logged.
	Log []string `json:"log,omitempty"`
	// Repeat is the command that runs this one check again.
	Repeat string `json:"repeat,omitempty"`
}

// CauseSeparator joins a promise and one cause of its breach in the name of a check, as in
// "exclusion/fails-open". The check of the promise itself then only sums those up.
const CauseSeparator = "/"

// Severity is the kind of harm that the failure of a check does.
type Severity string

// The severities, worst first.
const (
	Safety       Severity = "safety"       // two holders, or a lost update
	Liveness     Severity = "liveness"     // somebody waits for a free lock, or keeps a wrong list
	Availability Severity = "availability" // a healthy holder loses its lock
)

// Graver reports whether s does more harm than other.
func (s Severity) Graver(other Severity) bool {
	order := []Severity{Availability, Liveness, Safety}
	return slices.Index(order, s) > slices.Index(order, other)
}

// Outcome compares what was observed with what was expected. A check that was meant to fail and
// passed is inconclusive, because it shows that the experiment could not have seen a failure.
func (c Check) Outcome() Outcome {
	switch {
	case c.Observed != Held && c.Observed != Violated:
		return Inconclusive
	case c.Expected == Either || c.Expected == c.Observed:
		return AsExpected
	case c.Observed == Violated:
		return Finding
	default:
		return Inconclusive
	}
}
