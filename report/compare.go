package report

import (
	"slices"
)

// Comparison holds a new run against an old one.
type Comparison struct {
	Old         Env  `json:"old"`
	New         Env  `json:"new"`
	SameMachine bool `json:"same_machine"`
	// GatesSpeed is false when only checks and portable headlines can gate.
	GatesSpeed bool `json:"gates_speed"`
	// Threshold is the share by which a median may worsen.
	Threshold float64 `json:"threshold"`
	// Level is the p-value at or below which a change is significant.
	Level float64      `json:"level"`
	Cases []CaseChange `json:"cases"`
	// Gaps say where a run is incomplete.
	Gaps []string `json:"gaps,omitempty"`

	// resized says that a case ran on clusters of different sizes.
	resized bool
}

// CaseChange is one case in both runs.
type CaseChange struct {
	Scenario string `json:"scenario"`
	Params   Params `json:"params"`
	// Unmatched is Missing or Added when only one run has the case.
	Unmatched Ruling         `json:"unmatched,omitempty"`
	Metrics   []MetricChange `json:"metrics,omitempty"`
	Checks    []CheckChange  `json:"checks,omitempty"`
}

// CheckChange is one check in both runs.
type CheckChange struct {
	Name   string `json:"name"`
	Old    Check  `json:"old,omitzero"`
	New    Check  `json:"new,omitzero"`
	Ruling Ruling `json:"ruling"`
}

// Gate says what counts as a regression.
type Gate struct {
	// Threshold is a share, such as 0.1.
	Threshold float64
	// Portable keeps speeds from gating even on one machine.
	Portable bool
}

// Compare matches the cases of two runs by scenario and parameters.
func Compare(before, after Run, gate Gate) Comparison {
	c := Comparison{
		Old: before.env, New: after.env, Threshold: gate.Threshold,
		SameMachine: before.env.Machine == after.env.Machine && before.env.Cluster == after.env.Cluster,
		Gaps:        slices.Concat(before.gaps("OLD"), after.gaps("NEW")),
		Cases:       []CaseChange{},
	}
	c.resized = slices.ContainsFunc(before.results, func(r Result) bool {
		members, shared := after.members[r.id()]
		return shared && members != before.members[r.id()]
	})
	c.GatesSpeed = c.SameMachine && c.Old.security() == c.New.security() && !c.resized && !gate.Portable
	for _, old := range before.results {
		if result, ok := after.find(old); ok {
			c.Cases = append(c.Cases, CaseChange{
				Scenario: old.Scenario, Params: old.Params,
				Metrics: compareMetrics(old, result, c.GatesSpeed), Checks: compareChecks(old, result),
			})
		} else {
			c.Cases = append(c.Cases, CaseChange{Scenario: old.Scenario, Params: old.Params, Unmatched: Missing})
		}
	}
	for _, result := range after.results {
		if _, ok := before.find(result); !ok {
			c.Cases = append(c.Cases, CaseChange{
				Scenario: result.Scenario, Params: result.Params, Unmatched: Added, Checks: compareChecks(Result{}, result),
			})
		}
	}
	c.ruleOnMetrics()
	return c
}

func (r Run) gaps(side string) []string {
	var gaps []string
	if r.stopped != "" {
		gaps = append(gaps, side+" stopped early: "+r.stopped)
	}
	for _, result := range r.results {
		if result.Unfinished != "" {
			name := joinPresent(" ", result.Scenario, result.Params.String())
			gaps = append(gaps, side+" did not finish "+name+": "+result.Unfinished)
		}
	}
	return gaps
}

func compareChecks(before, after Result) []CheckChange {
	var changes []CheckChange
	for _, name := range namesIn([]Result{before, after}, func(r Result) map[string]Check { return r.Checks }) {
		old, check := before.Checks[name], after.Checks[name]
		changes = append(changes, CheckChange{Name: name, Old: old, New: check, Ruling: ruleOnCheck(old, check)})
	}
	return changes
}

func ruleOnCheck(before, after Check) Ruling {
	// What OLD promised counts too, so that lowering an expectation does not hide a regression.
	promised := before.Expected == Held || after.Expected == Held
	switch {
	case after.Observed == "":
		return Missing
	case promised && before.Observed == Held && after.Observed == Violated:
		return Regressed
	case after.Outcome() == Finding:
		return Failing
	case after.Outcome() == Inconclusive:
		return Undecided
	case before.Observed == "":
		return Added
	case after.Expected == Either:
		return Tolerated
	case before.Observed == Violated && after.Observed == Held:
		return Improved
	default:
		return Same
	}
}

// rulings lists every ruling that gates.
func (c Comparison) rulings() []Ruling {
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
func (c Comparison) Outcome() Outcome {
	rulings := c.rulings()
	outcome := AsExpected
	if len(c.Gaps) > 0 || !slices.ContainsFunc(rulings, Ruling.decisive) {
		outcome = Inconclusive
	}
	for _, ruling := range rulings {
		outcome = max(outcome, ruling.Outcome())
	}
	return outcome
}

func (c Comparison) json() (string, error) {
	return indentedJSON(struct {
		Outcome    string `json:"outcome"`
		Conclusion string `json:"conclusion"`
		Comparison
	}{c.Outcome().word(), c.conclusion(), c})
}
