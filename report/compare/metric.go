package compare

import (
	"cmp"
	"math"

	"github.com/etcdlab/etcdlab/report"
	"github.com/etcdlab/etcdlab/report/internal/stats"
)

// MetricChange is one metric in both runs.
type MetricChange struct {
	Name   string           `json:"name"`
	Unit   report.Unit      `json:"unit"`
	Better report.Direction `json:"better"`
	Slack  float64          `json:"slack,omitempty"`
	// Percentile is set for a wait or a latency.
	Percentile float64 `json:"percentile,omitempty"`
	Old        Summary `json:"old"`
	New        Summary `json:"new"`
	// Corrected is set if both runs timed the reference. The ruling and P are then made from it.
	Corrected *Corrected `json:"corrected,omitempty"`
	// P is the two-sided p-value of a Mann-Whitney U test, and 1 where none was made.
	P float64 `json:"p"`
	// Gates says that the ruling counts towards the outcome.
	Gates  bool   `json:"gates"`
	Ruling Ruling `json:"ruling"`

	// oldSamples and newSamples are what the ruling is made from.
	oldSamples, newSamples []float64
	speed                  bool
}

// Corrected is a speed in both runs, without the drift of the machine between them.
type Corrected struct {
	Old Summary `json:"old"`
	New Summary `json:"new"`

	// unsteadiness is the logarithm of the ratio between NEW's largest and smallest correction.
	unsteadiness float64
	// jitter is the seconds between the slowest and the quickest reference of both runs.
	jitter float64
}

// Summary is a metric in one run.
type Summary struct {
	Trials int     `json:"trials"`
	Median float64 `json:"median"`
	// Interval holds the true median with 95% confidence. Too few trials have none.
	Interval *[2]float64 `json:"interval,omitempty"`
}

// compareMetrics rules only on the metrics that cannot be tested for significance. The level of that
// test depends on all the others, so they wait for ruleOnMetrics.
func (c Comparison) compareMetrics(before, after report.Result) []MetricChange {
	var changes []MetricChange
	for _, name := range namesIn(before.Metrics, after.Metrics) {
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
			Percentile: cmp.Or(metric.Percentile, old.Percentile),
			oldSamples: old.Samples, newSamples: metric.Samples, speed: old.Speed() || metric.Speed(),
		}
		if c.Unlike == "" && hasReferences(old) && hasReferences(metric) {
			change.removeDrift(old, metric)
		}
		judged := c.GatesSpeed || c.carriesOver(old, metric)
		change.Gates = (old.Gated() || metric.Gated()) && (judged || !c.Portable) // Removing a mark must not hide a regression.
		switch {
		case !inNew:
			change.Ruling = Missing
		case !inOld:
			change.Ruling = Added
		case change.Gates && !judged:
			change.Ruling = NotJudged
		case !old.Comparable(metric) || metric.Better != report.Lower && metric.Better != report.Higher:
			change.Ruling = Undecided
		case min(len(old.Samples), len(metric.Samples)) < MinTrials:
			change.Ruling = TooFewTrials
			if change.corrected().collapsed(c.Threshold) {
				change.Ruling = Regressed
			}
		default:
			change.P = stats.PValue(change.oldSamples, change.newSamples)
		}
		changes = append(changes, change)
	}
	return changes
}

// carriesOver reports whether a metric can be compared between runs that were set up differently.
// A time that no disk changes, such as an election's, still follows etcd's timers and the delays.
func (c Comparison) carriesOver(before, after report.Metric) bool {
	return before.Portable && after.Portable && (c.Unlike != Conditions || after.Unit == report.Count || after.Unit == report.Share)
}

// Change is the share by which the median moved. It is infinite for any step away from zero.
func (m MetricChange) Change() float64 { return relativeChange(m.Old.Median, m.New.Median) }

// worsening takes a rate as the time for each operation, which has no bound.
func (m MetricChange) worsening() float64 {
	if m.Better == report.Higher {
		return relativeChange(m.New.Median, m.Old.Median)
	}
	return m.Change()
}

// Margin is the share by which the farther end of the interval lies from the median.
func (s Summary) Margin() float64 {
	return max(-relativeChange(s.Median, s.Interval[0]), relativeChange(s.Median, s.Interval[1]))
}

func relativeChange(from, to float64) float64 {
	if from == to {
		return 0
	}
	return (to - from) / math.Abs(from)
}

func summarize(samples []float64) Summary {
	s := Summary{Trials: len(samples)}
	if s.Trials > 0 {
		s.Median = report.Median.Of(samples)
	}
	if s.Trials >= MinTrials {
		low, high := stats.MedianInterval(samples)
		s.Interval = &[2]float64{low, high}
	}
	return s
}
