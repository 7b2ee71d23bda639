package report

import (
	"maps"
	"slices"
	"strings"
)

// Result is one case: a scenario at one combination of parameters, over all of its trials.
type Result struct {
	Scenario string            `json:"scenario"`
	Params   Params            `json:"params"`
	Metrics  map[string]Metric `json:"metrics"`
	Checks   map[string]Check  `json:"checks"`
	// LeftOut names the checks that do not apply to the subject, each with the reason and with what
	// the subject would have to add. Such a check is not a pass, and does not change the outcome.
	LeftOut map[string]string `json:"left_out,omitempty"`
	// Control marks a subject that is broken on purpose, to show that its checks can fail. Reports
	// keep its failures apart from those of subjects that somebody might use.
	Control bool `json:"control,omitempty"`
	// Owner says whose code the subject is, where a table sets those of several owners side by side.
	Owner Owner `json:"owner,omitempty"`
	// Facts are observations that are not numbers, such as who won. Each has one value a trial.
	Facts map[string][]string `json:"facts,omitempty"`
	// Distributions pool the values of all trials.
	Distributions map[string]Distribution `json:"distributions,omitempty"`
	Timelines     []Timeline              `json:"timelines,omitempty"`
	// Workers is set by a run from many hosts.
	Workers []WorkerShare `json:"workers,omitempty"`
	// Notes say what disturbed the case or cut it short, such as a trial that had to be repeated.
	// Reports show them beside the figures. They do not change the outcome.
	Notes []string `json:"notes,omitempty"`
	// Unfinished says why some or all trials gave no figures.
	Unfinished string `json:"unfinished,omitempty"`
}

// Owner is whose code a subject is, as a table says it.
type Owner string

// The owners.
const (
	Ours  Owner = "etcdlab's"
	Etcds Owner = "etcd's"
	Yours Owner = "yours"
)

// NoContention begins the reason for leaving out a check that the workload could not have failed.
// Earlier releases passed such a check, so a comparison does not miss it.
const NoContention = "no two threads competed for one lock"

// Outcome judges the case.
func (r Result) Outcome() Outcome {
	outcome := AsExpected
	if r.Unfinished != "" {
		outcome = Inconclusive
	}
	for _, check := range r.Checks {
		outcome = max(outcome, check.Outcome())
	}
	return outcome
}

// SumsUp reports whether a check only sums up others, which name the causes of its failure.
func (r Result) SumsUp(check string) bool {
	for name := range r.Checks {
		if strings.HasPrefix(name, check+CauseSeparator) {
			return true
		}
	}
	return false
}

// Params name a case within its scenario. Durations are written as Go prints them.
type Params map[string]string

// String lists the parameters in the order of their names: "lock=queue threads=20".
func (p Params) String() string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(p)) {
		pairs = append(pairs, name+"="+p[name])
	}
	return strings.Join(pairs, " ")
}

// Timeline shows who did what during one trial.
type Timeline struct {
	Title string `json:"title"`
	// Caption tells the story in one line, for formats that cannot draw.
	Caption string `json:"caption,omitempty"`
	// Check names the check that this is evidence for, if any. It is then shown with that.
	Check string `json:"check,omitempty"`
	Spans []Span `json:"spans"`
}

// Span is a stretch of a timeline, in seconds from its start, or a moment if From equals To.
type Span struct {
	Who  string   `json:"who"`
	What string   `json:"what"`
	Kind SpanKind `json:"kind"`
	From float64  `json:"from"`
	To   float64  `json:"to"`
}

// SpanKind decides how a span is drawn.
type SpanKind string

// The kinds of span.
const (
	SpanActive  SpanKind = "active"  // holds, leads, writes
	SpanWaiting SpanKind = "waiting" // waits, follows, reads
	SpanFault   SpanKind = "fault"   // something that we did to it: frozen, killed, cut off
	SpanRefused SpanKind = "refused" // stopped by a safeguard
	SpanHarm    SpanKind = "harm"    // what a check forbids
)
