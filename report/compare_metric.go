package report

import (
	"math"
	"slices"

	"github.com/etcdlab/etcdlab/report/internal/stats"
)

const (
	// minTrials is the fewest samples that bound a median with 95% confidence.
	minTrials = 6
	alpha     = 0.05
	// strictestLevel is just above 2/924, the p-value of six trials that are all worse than six
	// others. However many metrics there are, that much evidence is enough.
	strictestLevel = 0.0022
	// suspectFactor is how many thresholds a change must span to hold up a comparison even though
	// it is not significant: among six trials, one stall of the disk can hide any change.
	suspectFactor = 3
)

// MetricChange is one metric in both runs.
type MetricChange struct {
	Name   string    `json:"name"`
	Unit   Unit      `json:"unit"`
	Better Direction `json:"better"`
	Slack  float64   `json:"slack,omitempty"`
	Old    Summary   `json:"old"`
	New    Summary   `json:"new"`
	// P is the two-sided p-value of a Mann-Whitney U test, and 1 where none was made.
	P float64 `json:"p"`
	// Gates says that the ruling counts towards the outcome.
	Gates  bool   `json:"gates"`
	Ruling Ruling `json:"ruling"`

	// lowest and highest bound the samples of both runs together.
	lowest, highest float64
}

// Summary is a metric in one run.
type Summary struct {
	Trials int     `json:"trials"`
	Median float64 `json:"median"`
	// Interval holds the true median with 95% confidence. Too few trials have none.
	Interval *[2]float64 `json:"interval,omitempty"`
}

// compareMetrics rules only on what cannot be tested. The rest waits for ruleOnMetrics.
func compareMetrics(before, after Result, gatesSpeed bool) []MetricChange {
	var changes []MetricChange
	for _, name := range namesIn([]Result{before, after}, func(r Result) map[string]Metric { return r.Metrics }) {
		old, inOld := before.Metrics[name]
		metric, inNew := after.Metrics[name]
		if !inOld {
			old, old.Samples = metric, nil
		}
		if !inNew {
			metric, metric.Samples = old, nil
		}
		change := MetricChange{
			Name: name, Unit: metric.Unit, Better: metric.Better, Slack: min(old.Slack, metric.Slack), P: 1,
			Old: summarize(old.Samples), New: summarize(metric.Samples),
			Gates: (old.Headline || metric.Headline) && (gatesSpeed || old.Portable && metric.Portable),
		}
		switch {
		case !inNew:
			change.Ruling = Missing
		case !inOld:
			change.Ruling = Added
		case !old.Comparable(metric) || metric.Better != Lower && metric.Better != Higher:
			change.Ruling = Undecided
		case min(len(old.Samples), len(metric.Samples)) < minTrials:
			change.Ruling = TooFewTrials
		default:
			both := slices.Concat(old.Samples, metric.Samples)
			change.lowest, change.highest = slices.Min(both), slices.Max(both)
			change.P = stats.PValue(old.Samples, metric.Samples)
		}
		changes = append(changes, change)
	}
	return changes
}

func summarize(samples []float64) Summary {
	s := Summary{Trials: len(samples)}
	if s.Trials > 0 {
		s.Median = Median.Of(samples)
	}
	if s.Trials >= minTrials {
		low, high := stats.MedianInterval(samples)
		s.Interval = &[2]float64{low, high}
	}
	return s
}

// ruleOnMetrics shares alpha out among the gating metrics, since each is one more chance of a false
// alarm. Those too steady to cross the threshold in any order of their samples take no share.
func (c *Comparison) ruleOnMetrics() {
	var tested []*MetricChange
	chances := 0
	for _, change := range c.Cases {
		for i, metric := range change.Metrics {
			if metric.Ruling != "" {
				continue
			}
			tested = append(tested, &change.Metrics[i])
			if metric.Gates && metric.matters(metric.lowest, metric.highest, c.Threshold) {
				chances++
			}
		}
	}
	c.Level = max(alpha/float64(max(1, chances)), strictestLevel)
	for _, metric := range tested {
		metric.Ruling = metric.rule(c.Threshold, c.Level)
	}
}

func (m MetricChange) rule(threshold, level float64) Ruling {
	worsening := relativeChange(m.Old.Median, m.New.Median)
	if m.Better == Higher { // as time for each operation, which unlike a fall in rate has no bound
		worsening = relativeChange(m.New.Median, m.Old.Median)
	}
	switch {
	case !m.matters(m.Old.Median, m.New.Median, threshold):
		return Same
	case m.P <= level && worsening > 0:
		return Regressed
	case m.P <= level:
		return Improved
	case worsening > suspectFactor*threshold:
		return Suspect
	default:
		return Noise
	}
}

// matters says that a step passes both the threshold and the slack.
func (m MetricChange) matters(from, to, threshold float64) bool {
	const rounding = 1e-9                     // 1.1 against 1 is not past 10%
	if m.Better == Higher && threshold >= 1 { // no rate can fall by that much, so half the rate counts as 100% worse
		from, to = min(from, to), max(from, to)
	}
	return math.Abs(relativeChange(from, to)) > threshold+rounding && math.Abs(to-from) > m.Slack
}

// relativeChange is infinite for any step away from zero.
func relativeChange(from, to float64) float64 {
	if from == to {
		return 0
	}
	return (to - from) / math.Abs(from)
}
