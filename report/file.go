// Package report defines results, and loads, saves and merges them. A result file carries its own
// layout, so it can be drawn (package render) and compared (package compare) without the code that
// measured it.
package report

// Schema is the version of the result file that this package writes.
const Schema = 1

// File is everything that one run found.
type File struct {
	Schema  int      `json:"schema"`
	Env     Env      `json:"env"`
	Results []Result `json:"results"`
	// Sections lay the results out. A scenario that has none gets a plain table of everything.
	Sections []Section `json:"sections,omitempty"`
	Claims   []Claim   `json:"claims,omitempty"`
	// Source names the publication that the claims are from.
	Source string `json:"source,omitempty"`
	// Stopped says why the run ended before all of its cases had finished.
	Stopped string `json:"stopped,omitempty"`
}

// Claim is a published statement, held against this run's figures.
type Claim struct {
	Statement string `json:"statement"`
	Published string `json:"published"`
	Measured  string `json:"measured"`
	// Verdict is Held when the claim was reproduced, and Violated when our figures differ.
	Verdict Verdict `json:"verdict"`
	// Caveat says why the claim may differ without anything being wrong, such as hardware.
	// Only claims without one decide the outcome of the run.
	Caveat string `json:"caveat,omitempty"`
}

// Outcome is what a run or a comparison amounts to. Graver outcomes are greater.
type Outcome int

// The outcomes.
const (
	AsExpected Outcome = iota
	Inconclusive
	Finding
)

// Outcome judges the whole file. A finding stands even when other cases could not be measured.
func (f File) Outcome() Outcome {
	outcome := AsExpected
	if f.Stopped != "" || len(f.Results) == 0 {
		outcome = Inconclusive
	}
	for _, result := range f.Results {
		outcome = max(outcome, result.Outcome())
	}
	for _, claim := range f.Claims {
		if claim.Caveat == "" {
			outcome = max(outcome, Check{Expected: Held, Observed: claim.Verdict}.Outcome())
		}
	}
	return outcome
}
