package scenarios

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/etcdlab/etcdlab/report"
)

// tally gathers the trials of one case into its result.
type tally struct {
	plan *Plan
	Case
	// number is the case's place in the study. With the run's seed it decides the case's randomness.
	number int
	clean  []report.Result
	broken []error
	// findings are the violations that trials saw before they broke.
	findings []report.Result
	repeats  int
}

func (t *tally) planned() int { return t.plan.Trials * max(t.Variants, 1) }

func (t *tally) finished() bool { return len(t.clean)+len(t.broken) == t.planned() }

// result merges the trials so far. Figures come from the clean ones only, and a check holds only
// if it held in every trial that was planned.
func (t *tally) result() report.Result {
	result := newRecord(t.plan.Section.Scenario, t.Params)
	result.Unfinished = t.shortfall()
	checks := map[string][]report.Check{}
	for _, trial := range t.clean {
		for name, m := range trial.Metrics {
			m.Samples = slices.Concat(result.Metrics[name].Samples, m.Samples)
			result.Metrics[name] = m
		}
		for name, values := range trial.Facts {
			result.Facts[name] = append(result.Facts[name], values...)
		}
		for name, distribution := range trial.Distributions {
			var err error
			if result.Distributions[name], err = result.Distributions[name].Merge(distribution); err != nil {
				delete(result.Distributions, name)
				result.Unfinished = fmt.Sprintf("pooling the trials' %s: %v", name, err)
			}
		}
		for name, check := range trial.Checks {
			checks[name] = append(checks[name], check)
		}
	}
	for _, trial := range t.findings {
		for name, check := range trial.Checks {
			if check.Outcome() == report.Finding {
				checks[name] = append(checks[name], check)
			}
		}
	}
	for name, trials := range checks {
		result.Checks[name] = gravest(trials, t.planned())
	}
	if len(t.clean) > 0 { // one trial's timelines are enough: those of the first that went worst
		result.Timelines = slices.MaxFunc(t.clean, func(a, b report.Result) int {
			return cmp.Or(cmp.Compare(violations(a), violations(b)), cmp.Compare(a.Outcome(), b.Outcome()))
		}).Timelines
	}
	return result
}

func violations(trial report.Result) (n int) {
	for _, check := range trial.Checks {
		if check.Observed == report.Violated {
			n++
		}
	}
	return n
}

func (t *tally) shortfall() string {
	switch {
	case len(t.broken) > 0 && t.planned() == 1:
		return t.broken[0].Error()
	case len(t.broken) > 0:
		return fmt.Sprintf("%d of %d trials broke: %v", len(t.broken), t.planned(), t.broken[0])
	case !t.finished():
		return fmt.Sprintf("stopped after %d of %d trials", len(t.clean), t.planned())
	default:
		return ""
	}
}

// gravest merges the outcomes of one check: a finding outweighs doubt, doubt outweighs a violation
// that was allowed for, and any of them outweighs holding.
func gravest(trials []report.Check, planned int) report.Check {
	failures := slices.DeleteFunc(slices.Clone(trials), func(c report.Check) bool { return c.Observed == report.Held })
	if len(failures) > 0 {
		worst := slices.MaxFunc(failures, func(a, b report.Check) int { return cmp.Compare(a.Outcome(), b.Outcome()) })
		return among(slices.DeleteFunc(failures, func(c report.Check) bool {
			return c.Observed != worst.Observed || c.Expected != worst.Expected
		}), planned)
	}
	merged := among(trials, planned)
	if len(trials) < planned {
		merged.Observed = report.Unknown
		merged.Evidence = fmt.Sprintf("held in %d of %d trials; the others could not tell", len(trials), planned)
	}
	return merged
}

func among(alike []report.Check, planned int) report.Check {
	first := alike[0]
	if planned > 1 {
		first.Evidence += fmt.Sprintf(" (%s in %d of %d trials)", first.Observed, len(alike), planned)
	}
	return first
}
