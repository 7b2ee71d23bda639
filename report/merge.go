package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// Merge adds more trials of the same case to r, which may be the zero Result.
//
// Samples, facts and notes are appended, and distributions are pooled. Each check keeps its worst
// verdict (violated, then unknown, then held), with the evidence and the timeline of the first trial
// that had it. Other timelines are those of the trial that last made a verdict worse, or else of the
// first. Merge never changes more, and after an error it has not changed r either.
func (r *Result) Merge(more Result) error {
	for name, metric := range more.Metrics {
		if earlier, ok := r.Metrics[name]; ok && !earlier.Comparable(metric) {
			return fmt.Errorf("%s has another unit or direction than before", name)
		}
	}
	distributions := map[string]Distribution{}
	for name, distribution := range more.Distributions {
		var err error
		if distributions[name], err = r.Distributions[name].Merge(distribution); err != nil {
			return fmt.Errorf("cannot pool the distributions of %s: %w", name, err)
		}
	}

	if r.Scenario == "" {
		r.Scenario, r.Params = more.Scenario, more.Params
	}
	r.Control = r.Control || more.Control
	r.Owner = cmp.Or(r.Owner, more.Owner)
	r.Unfinished = cmp.Or(r.Unfinished, more.Unfinished)
	r.Notes = slices.Concat(r.Notes, more.Notes)
	r.Distributions = merged(r.Distributions, distributions, func(_, pooled Distribution) Distribution { return pooled })
	r.Facts = merged(r.Facts, more.Facts, func(a, b []string) []string { return slices.Concat(a, b) })
	r.Metrics = merged(r.Metrics, more.Metrics, Metric.merge)
	r.Workers = mergeShares(r.Workers, more.Workers)
	r.Timelines = r.mergeTimelines(more)
	r.Checks = merged(r.Checks, more.Checks, func(a, b Check) Check {
		if b.worseThan(a) {
			return b
		}
		return a
	})
	r.LeftOut = merged(r.LeftOut, more.LeftOut, func(first, _ string) string { return first })
	maps.DeleteFunc(r.LeftOut, func(name, _ string) bool { return r.Checks[name].Observed != "" })
	return nil
}

// merged returns a new map with the entries of both. combine decides for a name that both have.
func merged[V any](first, second map[string]V, combine func(a, b V) V) map[string]V {
	all := make(map[string]V, len(first))
	maps.Copy(all, first)
	for name, value := range second {
		if earlier, ok := first[name]; ok {
			value = combine(earlier, value)
		}
		all[name] = value
	}
	return all
}

func (m Metric) merge(more Metric) Metric {
	more.Samples = slices.Concat(m.Samples, more.Samples)
	more.References = slices.Concat(m.References, more.References)
	more.Headline = more.Headline || m.Headline
	more.Percentile = cmp.Or(more.Percentile, m.Percentile)
	more.Published = cmp.Or(more.Published, m.Published)
	return more
}

// worseThan is true of any check if other is the zero Check.
func (c Check) worseThan(other Check) bool {
	order := []Verdict{Held, Unknown, Violated}
	byVerdict := cmp.Compare(slices.Index(order, c.Observed), slices.Index(order, other.Observed))
	if worse := cmp.Or(byVerdict, cmp.Compare(c.Outcome(), other.Outcome())); worse != 0 {
		return worse > 0
	}
	return c.Severity.Graver(other.Severity)
}

// mergeTimelines has to run before the checks are merged, since it looks at which of them get worse.
func (r Result) mergeTimelines(more Result) []Timeline {
	// replaced is keyed by Timeline.Check, which is empty for a timeline of the whole trial.
	replaced := map[string]bool{}
	for name, check := range more.Checks {
		if check.worseThan(r.Checks[name]) {
			replaced[name] = true
			replaced[""] = replaced[""] || check.Observed != Held
		}
	}
	ofTrial := func(t Timeline) bool { return t.Check == "" }
	replaced[""] = slices.ContainsFunc(more.Timelines, ofTrial) && (replaced[""] || !slices.ContainsFunc(r.Timelines, ofTrial))

	timelines := slices.DeleteFunc(slices.Clone(r.Timelines), func(t Timeline) bool { return replaced[t.Check] })
	for _, timeline := range more.Timelines {
		if replaced[timeline.Check] {
			timelines = append(timelines, timeline)
		}
	}
	return timelines
}
