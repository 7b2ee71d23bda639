package compare

import (
	"math"
	"slices"

	"github.com/etcdlab/etcdlab/report"
)

// MinTrials is the fewest samples that bound a median with 95% confidence.
const MinTrials = 6

const (
	alpha = 0.05
	// strictestLevel is just above 2/924, the p-value of six trials that are all worse than six
	// others. However many metrics there are, that much evidence is enough.
	strictestLevel = 0.0022
	// oneStrayLevel is just above the p-value of six trials that are worse than six others, apart
	// from a single trial that fell anywhere.
	oneStrayLevel = 0.07
	// suspectFactor is how many thresholds a change must span to hold up a comparison even though
	// it is not significant. Among six trials, one stall of the disk can hide any change.
	suspectFactor = 3
	// nearMissFactor is how many times the level a p-value may be and still hold up a comparison.
	nearMissFactor = 3
	// doublingFactor is how many times longer a median wait must be to count as doubled. It is below
	// two because half of all true doublings measure as less.
	doublingFactor = 1.8
	// collapseFactor is how many times longer a wait must be to fail without a test of significance.
	collapseFactor = 10
	// rounding keeps 1.1 against 1 from counting as more than 10%.
	rounding = 1e-9
)

// waitLimits say how far a wait or a latency may move. The short ones are the noisy ones: between
// the trials of an idle machine, a median of 0.4 ms varies by a third, and its p99 by a factor of three.
type waitLimits struct {
	// threshold is the least threshold that applies.
	threshold float64
	// A change of less than slack seconds is ignored, unless it multiplies the wait by factor.
	slack, factor float64
}

var (
	medianLimits = waitLimits{slack: 0.001, factor: 1.6}
	tailLimits   = waitLimits{threshold: 0.5, slack: 0.005, factor: 4}
)

func (m MetricChange) limits() waitLimits {
	if m.Percentile > 50 {
		return tailLimits
	}
	return medianLimits
}

// ruleOnMetrics shares alpha out among the gating metrics, since each is one more chance of a false
// alarm. Those too steady to cross the threshold in any order of their samples take no share.
func (c *Comparison) ruleOnMetrics(tookTurns bool) {
	var tested []*MetricChange
	chances := 0
	for _, change := range c.Cases {
		for i, metric := range change.Metrics {
			if metric.Ruling != "" {
				continue
			}
			tested = append(tested, &change.Metrics[i])
			both := slices.Concat(metric.oldSamples, metric.newSamples)
			if metric.Gates && metric.matters(slices.Min(both), slices.Max(both), c.Threshold) {
				chances++
			}
		}
	}
	c.Level = max(alpha/float64(max(1, chances)), strictestLevel)
	for _, metric := range tested {
		metric.Ruling = metric.allowForDrift(metric.corrected().rule(c.Threshold, c.Level), c.Threshold, tookTurns)
	}
}

func (m MetricChange) rule(threshold, level float64) Ruling {
	worsening := m.worsening()
	if m.Percentile > 0 {
		threshold = max(threshold, m.limits().threshold)
	}
	switch {
	case !m.matters(m.Old.Median, m.New.Median, threshold):
		return Same
	case m.P <= level && worsening > 0, m.collapsed(threshold), m.doubled():
		return Regressed
	case m.P <= level:
		return Improved
	case worsening > suspectFactor*threshold, worsening > 0 && m.P <= nearMissFactor*level:
		return Suspect
	default:
		return Noise
	}
}

// doubled reports whether a median wait is twice as long. One stray trial does not excuse that.
func (m MetricChange) doubled() bool {
	return m.Percentile > 0 && m.Percentile <= 50 && m.New.Median >= doublingFactor*m.Old.Median && m.P <= oneStrayLevel
}

// collapsed reports whether a wait is ten times as long. It takes three trials a side, so that one
// stall cannot be the median.
func (m MetricChange) collapsed(threshold float64) bool {
	return m.Percentile > 0 && min(m.Old.Trials, m.New.Trials) >= 3 &&
		m.New.Median >= (collapseFactor-rounding)*m.Old.Median && m.matters(m.Old.Median, m.New.Median, threshold)
}

// matters reports whether a step is past both the threshold and the slack.
func (m MetricChange) matters(from, to, threshold float64) bool {
	low, high, slack := min(from, to), max(from, to), m.Slack
	if m.Percentile > 0 {
		limits := m.limits()
		threshold, slack = max(threshold, limits.threshold), min(limits.slack, (limits.factor-1)*low)
	}
	if m.Better == report.Higher && threshold >= 1 { // No rate can fall by 100%, so half the rate counts as that.
		from, to = low, high
	}
	return math.Abs(relativeChange(from, to)) > threshold+rounding && high-low > slack
}
