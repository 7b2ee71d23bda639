package report

import (
	"math"
	"slices"
)

// Metric is one figure of a case, with one sample for each trial that ran cleanly.
type Metric struct {
	Unit    Unit      `json:"unit"`
	Better  Direction `json:"better"`
	Samples []float64 `json:"samples"`
	// References has an entry for each sample of a speed, if the run could time the reference.
	References []Reference `json:"references,omitempty"`
	// Headline marks the few metrics of a scenario that a comparison gates on.
	Headline bool `json:"headline,omitempty"`
	// Percentile marks a wait or a latency, and says which percentile of a trial each sample is.
	// Experiments set it to 50 on the median and to 99 on the p99, and leave the maximum unmarked.
	// Such a metric needs neither Headline nor Slack: a comparison always gates on it, with limits
	// that suit the noise of a median or of a tail.
	Percentile float64 `json:"percentile,omitempty"`
	// Portable marks a figure that does not follow the disk or the processor, so that it can be
	// compared across machines.
	Portable bool `json:"portable,omitempty"`
	// Slack is a change too small to matter, in the metric's unit, however large a share it is.
	Slack     float64    `json:"slack,omitempty"`
	Published *Published `json:"published,omitempty"`
}

// Reference says how quick the machine was around one trial.
type Reference struct {
	// Round is the seconds that a fixed piece of work took, which involves neither etcd nor the subject.
	Round float64 `json:"round"`
	// Share is the part of the trial's time that grows in step with Round. The rest passed on timers.
	Share float64 `json:"share"`
}

// Gated reports whether comparisons gate on the metric.
func (m Metric) Gated() bool { return m.Headline || m.Percentile > 0 }

// Speed reports whether the metric is a gated time or rate that follows the disk or the processor.
func (m Metric) Speed() bool {
	return m.Gated() && !m.Portable && (m.Unit == Seconds || m.Unit == PerSecond)
}

// Comparable reports whether the samples of two metrics mean the same, and so can be pooled or compared.
func (m Metric) Comparable(other Metric) bool {
	return m.Unit == other.Unit && m.Better == other.Better
}

// Published is somebody else's measurement of the same case, shown beside ours.
type Published struct {
	Source  string    `json:"source"`
	Samples []float64 `json:"samples"`
}

// Unit is what a metric is counted in.
type Unit string

// The units.
const (
	Seconds   Unit = "s"
	PerSecond Unit = "1/s"
	Count     Unit = "count"
	Share     Unit = "share" // 1 is all; shown as a percentage
)

// Direction says which way a metric improves.
type Direction string

// The directions.
const (
	Lower  Direction = "lower"
	Higher Direction = "higher"
)

// Stat reduces a metric's samples to one figure.
type Stat string

// The statistics.
const (
	Median Stat = "median"
	Min    Stat = "min"
	Max    Stat = "max"
	Sum    Stat = "sum"
	Trials Stat = "trials" // how many samples there are
)

// Of computes the statistic. The zero Stat is Median. With no samples it gives NaN, which fails
// every comparison, so a missing figure is never mistaken for a good one.
func (s Stat) Of(samples []float64) float64 {
	n := len(samples)
	if n == 0 {
		return math.NaN()
	}
	switch s {
	case Min:
		return slices.Min(samples)
	case Max:
		return slices.Max(samples)
	case Trials:
		return float64(n)
	case Sum:
		var sum float64
		for _, sample := range samples {
			sum += sample
		}
		return sum
	default:
		sorted := slices.Sorted(slices.Values(samples))
		return (sorted[(n-1)/2] + sorted[n/2]) / 2
	}
}
