// Package compare decides whether a new run is worse than an old one. It knows no scenario by name:
// the results say which of their metrics gate.
package compare

import (
	"maps"
	"slices"
	"strings"

	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/report"
)

// Comparison is what changed between an old run and a new one.
type Comparison struct {
	Old         report.Env `json:"old"`
	New         report.Env `json:"new"`
	SameMachine bool       `json:"same_machine"`
	// GatesSpeed is false when only checks and portable metrics can gate, either because the user
	// asked for that (Portable) or because the runs were set up differently (Unlike).
	GatesSpeed bool       `json:"gates_speed"`
	Portable   bool       `json:"portable,omitempty"`
	Unlike     Difference `json:"unlike,omitempty"`
	// Threshold is the share by which a median may worsen.
	Threshold float64 `json:"threshold"`
	// Level is the p-value at or below which a change is significant.
	Level float64      `json:"level"`
	Cases []CaseChange `json:"cases"`
	// Gaps say where a run is incomplete.
	Gaps []string `json:"gaps,omitempty"`
	// Notes say what disturbed a run, or may have.
	Notes []string `json:"notes,omitempty"`
}

// Difference is a way in which two runs were set up differently, so that their speeds say nothing
// about what was measured.
type Difference string

// The differences.
const (
	Conditions Difference = "conditions"
	Machines   Difference = "machines"
	Security   Difference = "security"
	Members    Difference = "members"
)

// CaseChange is one case in both runs.
type CaseChange struct {
	Scenario string        `json:"scenario"`
	Params   report.Params `json:"params"`
	// Unmatched is Missing or Added when only one run has the case.
	Unmatched Ruling         `json:"unmatched,omitempty"`
	Metrics   []MetricChange `json:"metrics,omitempty"`
	Checks    []CheckChange  `json:"checks,omitempty"`
}

// CheckChange is one check in both runs.
type CheckChange struct {
	Name string       `json:"name"`
	Old  report.Check `json:"old,omitzero"`
	New  report.Check `json:"new,omitzero"`
	// LeftOut says why the check does not apply in the new run.
	LeftOut string `json:"left_out,omitempty"`
	Ruling  Ruling `json:"ruling"`
}

// Gate says what counts as a regression.
type Gate struct {
	// Threshold is a share, such as 0.1.
	Threshold float64
	// Portable leaves speeds out of the question. Without it, a speed that cannot be judged makes
	// the comparison inconclusive.
	Portable bool
}

// Runs matches the cases of two runs by scenario and parameters.
func Runs(before, after Run, gate Gate) Comparison {
	before = before.withDriversNamedAsIn(after)
	c := Comparison{
		Old: before.env, New: after.env, Threshold: gate.Threshold, Portable: gate.Portable,
		SameMachine: before.env.Machine == after.env.Machine && before.env.Cluster == after.env.Cluster,
		Gaps:        slices.Concat(before.gaps("OLD"), after.gaps("NEW")),
		Notes:       slices.Concat(before.notes("OLD"), after.notes("NEW")),
		Cases:       []CaseChange{},
	}
	resized := slices.ContainsFunc(before.results, func(r report.Result) bool {
		members, shared := after.members[idOf(r)]
		return shared && members != before.members[idOf(r)]
	})
	switch {
	case c.Old.Asked() != c.New.Asked(), c.Old.Storage.Differs(c.New.Storage):
		c.Unlike = Conditions
	case !c.SameMachine:
		c.Unlike = Machines
	case c.Old.Security() != c.New.Security():
		c.Unlike = Security
	case resized:
		c.Unlike = Members
	}
	c.GatesSpeed = c.Unlike == "" && !gate.Portable
	for _, old := range before.results {
		if result, ok := after.find(old); ok {
			c.Cases = append(c.Cases, CaseChange{
				Scenario: old.Scenario, Params: old.Params,
				Metrics: c.compareMetrics(old, result), Checks: compareChecks(old, result),
			})
		} else if !old.NoLongerDefault() {
			c.Cases = append(c.Cases, CaseChange{Scenario: old.Scenario, Params: old.Params, Unmatched: Missing})
		}
	}
	for _, result := range after.results {
		if _, ok := before.find(result); !ok {
			c.Cases = append(c.Cases, CaseChange{
				Scenario: result.Scenario, Params: result.Params, Unmatched: Added, Checks: compareChecks(report.Result{}, result),
			})
		}
	}
	c.ruleOnMetrics(overlap(before.starts, after.starts))
	return c
}

func (r Run) gaps(side string) []string {
	var gaps []string
	if r.stopped != "" {
		gaps = append(gaps, side+" stopped early: "+r.stopped)
	}
	for _, result := range r.results {
		if result.Unfinished != "" {
			gaps = append(gaps, side+" did not finish "+nameOf(result)+": "+result.Unfinished)
		}
	}
	return gaps
}

func (r Run) notes(side string) []string {
	var notes []string
	if r.copies > 0 {
		notes = append(notes, side+" has copies of the same trials, which count only once.")
	}
	for _, result := range r.results {
		for _, note := range result.Notes {
			notes = append(notes, side+", "+nameOf(result)+": "+note)
		}
	}
	return notes
}

func nameOf(r report.Result) string { return words.Join(" ", r.Scenario, r.Params.String()) }

// namesIn lists the names that either map has, in order.
func namesIn[V any](a, b map[string]V) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(names)
	return slices.Compact(names)
}

func compareChecks(before, after report.Result) []CheckChange {
	var changes []CheckChange
	for _, name := range namesIn(before.Checks, after.Checks) {
		old, check := before.Checks[name], after.Checks[name]
		if after.SumsUp(name) {
			continue
		}
		if _, cause, found := strings.Cut(name, report.CauseSeparator); found {
			if check.Observed == "" { // The check of the promise says whether that is an improvement.
				continue
			}
			old = checkOfCause(before, cause)
		}
		change := CheckChange{Name: name, Old: old, New: check, Ruling: ruleOnCheck(old, check)}
		if reason, ok := after.LeftOut[name]; ok && change.Ruling == Missing {
			if strings.HasPrefix(reason, report.NoContention) {
				continue
			}
			change.LeftOut, change.Ruling = reason, LeftOut
		}
		changes = append(changes, change)
	}
	return changes
}

// checkOfCause finds a mistake under whichever promise it broke, which can differ from run to run.
func checkOfCause(result report.Result, cause string) report.Check {
	for name, check := range result.Checks {
		if strings.HasSuffix(name, report.CauseSeparator+cause) {
			return check
		}
	}
	return report.Check{}
}

func ruleOnCheck(before, after report.Check) Ruling {
	// What OLD promised counts too, so that lowering an expectation does not hide a regression.
	promised := before.Expected == report.Held || after.Expected == report.Held
	switch {
	case after.Observed == "":
		return Missing
	case promised && before.Observed == report.Held && after.Observed == report.Violated:
		return Regressed
	// A trap or a schedule that a lock failed before is a known failure. Figures of a lock that fails a benchmark's check mean nothing.
	case after.Repeat != "" && before.Observed == report.Violated && after.Observed == report.Violated && !after.Severity.Graver(before.Severity):
		return Tolerated
	case after.Outcome() == report.Finding:
		return Failing
	case after.Outcome() == report.Inconclusive:
		return Undecided
	case before.Observed == "":
		return Added
	case after.Expected == report.Either:
		return Tolerated
	case before.Observed == report.Violated && after.Observed == report.Held:
		return Improved
	default:
		return Same
	}
}

// Rulings lists every ruling that gates.
func (c Comparison) Rulings() []Ruling {
	var rulings []Ruling
	for _, change := range c.Cases {
		if change.Unmatched != "" {
			rulings = append(rulings, change.Unmatched)
		}
		for _, metric := range change.Metrics {
			if metric.Gates {
				rulings = append(rulings, metric.Ruling)
			}
		}
		for _, check := range change.Checks {
			rulings = append(rulings, check.Ruling)
		}
	}
	return rulings
}

// Outcome passes only if something could have failed, and nothing was left open.
func (c Comparison) Outcome() report.Outcome {
	rulings := c.Rulings()
	outcome := report.AsExpected
	if len(c.Gaps) > 0 || !slices.ContainsFunc(rulings, Ruling.Decisive) {
		outcome = report.Inconclusive
	}
	for _, ruling := range rulings {
		outcome = max(outcome, ruling.Outcome())
	}
	return outcome
}
