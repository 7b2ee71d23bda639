package report

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
)

// The limits of a result file. They keep the work of drawing it in step with its size.
const (
	maxFileSize   = 16 << 20
	maxCases      = 2000
	maxNames      = 200 // of parameters, metrics, checks and facts, in one scenario
	maxSections   = 100
	maxCharts     = 100
	maxColumns    = 1000
	maxHistograms = 4000
	maxHistogram  = 4 << 20 // bytes, once decoded
	maxMagnitude  = 1e18    // of any figure, so that sums and spans stay finite
)

func within(limit, count int, what string) error {
	if count > limit {
		return fmt.Errorf("it has %d %s, and the limit is %d", count, what, limit)
	}
	return nil
}

// validate refuses what could not be drawn or judged truthfully.
func (f File) validate() error {
	if err := f.checkLimits(); err != nil {
		return err
	}
	for i, result := range f.Results {
		if err := result.validate(); err != nil {
			return fmt.Errorf("it is damaged: result %d: %w", i+1, err)
		}
	}
	for _, section := range f.Sections {
		if err := section.validate(); err != nil {
			return fmt.Errorf("it is damaged: section %q: %w", section.Scenario, err)
		}
	}
	return nil
}

func (f File) checkLimits() error {
	var charts, columns, histograms, names int
	for _, section := range f.Sections {
		charts += len(section.Charts)
		for _, table := range section.Tables {
			columns += len(table.Columns)
		}
	}
	namesOf := map[string]map[string]bool{}
	for _, r := range f.Results {
		histograms += len(r.Distributions)
		if namesOf[r.Scenario] == nil {
			namesOf[r.Scenario] = map[string]bool{}
		}
		for _, keys := range []iter.Seq[string]{maps.Keys(r.Params), maps.Keys(r.Metrics), maps.Keys(r.Checks), maps.Keys(r.LeftOut), maps.Keys(r.Facts)} {
			for name := range keys {
				namesOf[r.Scenario][name] = true
			}
		}
		names = max(names, len(namesOf[r.Scenario]))
	}
	return cmp.Or(
		within(maxSections, len(f.Sections), "sections"),
		within(maxCharts, charts, "charts"),
		within(maxColumns, columns, "columns"),
		within(maxHistograms, histograms, "distributions"),
		within(maxNames, names, "names in one scenario"),
	)
}

func (r Result) validate() error {
	if r.Scenario == "" {
		return errors.New("it names no scenario")
	}
	for name, metric := range r.Metrics {
		if slices.ContainsFunc(metric.Samples, absurd) || metric.Published != nil && slices.ContainsFunc(metric.Published.Samples, absurd) {
			return fmt.Errorf("metric %q has a sample beyond %g", name, maxMagnitude)
		}
		if slices.ContainsFunc(metric.References, Reference.impossible) {
			return fmt.Errorf("metric %q has a reference whose round is not a positive time, or whose share is not between 0 and 1", name)
		}
	}
	for name, check := range r.Checks {
		err := cmp.Or(
			oneOf("expected", check.Expected, Held, Violated, Either),
			oneOf("observed", check.Observed, Held, Violated, Unknown),
			check.Severity.validate(),
		)
		if err != nil {
			return fmt.Errorf("check %q: %w", name, err)
		}
	}
	for name, distribution := range r.Distributions {
		if distribution == "" {
			continue
		}
		if _, err := distribution.Histogram(); err != nil {
			return fmt.Errorf("distribution %q: %w", name, err)
		}
	}
	for _, timeline := range r.Timelines {
		if slices.ContainsFunc(timeline.Spans, func(s Span) bool { return absurd(s.From) || absurd(s.To) }) {
			return fmt.Errorf("timeline %q has a time beyond %g", timeline.Title, maxMagnitude)
		}
	}
	return nil
}

// validate keeps an unknown statistic from being shown as the median, and an unknown severity from hiding a row.
func (s Section) validate() error {
	for _, table := range s.Tables {
		for _, column := range table.Columns {
			err := cmp.Or(oneOf("stat", cmp.Or(column.Stat, Median), Median, Min, Max, Sum, Trials), column.Severity.validate())
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (s Severity) validate() error {
	return oneOf("severity", cmp.Or(s, Safety), Safety, Liveness, Availability)
}

func (r Reference) impossible() bool {
	return r.Round < 1/maxMagnitude || absurd(r.Round) || r.Share < 0 || r.Share > 1
}

func absurd(value float64) bool { return math.Abs(value) > maxMagnitude }

func oneOf[T ~string](field string, value T, valid ...T) error {
	if !slices.Contains(valid, value) {
		return fmt.Errorf("%s is %q, not one of %v", field, value, valid)
	}
	return nil
}
