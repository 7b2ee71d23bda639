package report

// Verdict says whether a property held.
type Verdict string

// The verdicts. Unknown is only ever observed, and Either only ever expected.
const (
	Held     Verdict = "held"
	Violated Verdict = "violated"
	Unknown  Verdict = "unknown"
	Either   Verdict = "either"
)

// Check is a property that was looked for in a case.
type Check struct {
	Expected Verdict `json:"expected"`
	Observed Verdict `json:"observed"`
	Evidence string  `json:"evidence"`
	// Why and Remedy explain a violation. One that has them is shown even if it was expected.
	Why    string `json:"why,omitempty"`
	Remedy string `json:"remedy,omitempty"`
}

// Outcome holds the observation against the expectation. A control that was meant to fail and
// held is inconclusive: it shows that the experiment could not see.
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
