package runner

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/report"
)

// caseRun gathers the trials of one case into its result.
type caseRun struct {
	Case
	plan    *Plan
	cluster lab.Config
	// number is the case's place in the study. With the run's seed it decides the case's randomness.
	number int

	merged report.Result
	// verdicts counts, for each check, the trials that came out each way.
	verdicts map[string]map[report.Verdict]int
	leftOut  map[string]int
	// innerEnded and innerPlanned are what Trial.Advance was last told.
	innerEnded, innerPlanned int
	clean                    int
	broken                   []error
	repeats                  map[disturbance]int
	doubted                  []int
	// earlier has, for each trial, the safety violations of its attempts that were thrown away.
	earlier map[int][]report.Result
}

func newCaseRun(plan *Plan, c Case, number int, target lab.Config) *caseRun {
	cluster, _ := c.Cluster(target) // Study.Check has seen the error.
	merged := NewResult(plan.Section.Scenario, c.Params)
	merged.Control, merged.LeftOut = c.Control, c.LeftOut
	return &caseRun{
		Case: c, plan: plan, cluster: cluster, number: number, merged: merged,
		verdicts: map[string]map[report.Verdict]int{}, leftOut: map[string]int{}, repeats: map[disturbance]int{},
		earlier: map[int][]report.Result{},
	}
}

func (c *caseRun) planned() int { return c.plan.Trials * max(c.Variants, 1) }
func (c *caseRun) ended() int   { return c.clean + len(c.broken) }

// add enters a trial's record. Of a trial that broke, only the violations that it saw count.
func (c *caseRun) add(index int, record report.Result, broke error) {
	if _, disturbed := errors.AsType[disturbance](broke); disturbed {
		record = only(record, unsafe)
	} else if broke != nil {
		record = only(record, unsafeOrFinding)
	}
	for _, violations := range c.earlier[index] {
		_ = record.Merge(violations) // Only figures can fail to merge.
	}
	if err := c.merged.Merge(record); err != nil {
		c.broken = append(c.broken, err)
		return
	}
	for name, check := range record.Checks {
		if c.verdicts[name] == nil {
			c.verdicts[name] = map[report.Verdict]int{}
		}
		c.verdicts[name][check.Observed]++
	}
	for name := range record.LeftOut {
		c.leftOut[name]++
	}
	if broke != nil {
		c.broken = append(c.broken, broke)
	} else {
		c.clean++
	}
}

// result is the case as it stands. A check holds only if it held in every trial that was planned.
func (c *caseRun) result() report.Result {
	result := c.merged
	result.Unfinished, result.Checks = c.shortfall(), map[string]report.Check{}
	for name, check := range c.merged.Checks {
		counts, planned := c.verdicts[name], c.planned()-c.leftOut[name]
		switch {
		case check.Observed == report.Held && counts[report.Held] < planned:
			check.Observed = report.Unknown
			check.Evidence = fmt.Sprintf("passed in %d of %d trials; the others did not finish", counts[report.Held], planned)
		case check.Expected == report.Either && check.Observed == report.Violated && counts[report.Unknown] > 0:
			check.Observed = report.Unknown
			check.Evidence += fmt.Sprintf("; %d of %d trials could not tell", counts[report.Unknown], planned)
		case planned > 1:
			check.Evidence += fmt.Sprintf(" (%s in %d of %d trials)", check.Observed.Past(), counts[check.Observed], planned)
		}
		result.Checks[name] = check
	}
	result.Notes = slices.Compact(slices.Sorted(slices.Values(result.Notes)))
	for _, cause := range slices.Sorted(maps.Keys(c.repeats)) {
		result.Notes = append(result.Notes, report.RepeatNote(c.repeats[cause], string(cause)))
	}
	return result
}

func (c *caseRun) shortfall() string {
	switch {
	case len(c.broken) > 0 && c.planned() == 1:
		return c.broken[0].Error()
	case len(c.broken) > 0:
		return fmt.Sprintf("%d of %d trials broke: %v", len(c.broken), c.planned(), c.broken[0])
	case c.ended() < c.planned() && c.plan.SideBySide:
		return fmt.Sprintf("it was stopped after %d of %d trials, which ran side by side and so may be the quickest", c.clean, c.planned())
	case c.ended() < c.planned():
		return fmt.Sprintf("it was stopped after %d of %d trials", c.clean, c.planned())
	default:
		return ""
	}
}
