package runner

import (
	"time"

	"github.com/etcdlab/etcdlab/report"
)

// Metric describes a figure, before there is a value for it.
type Metric struct {
	Name string
	report.Metric
}

// Lower is a metric of which less is better.
func Lower(name string, unit report.Unit) Metric {
	return Metric{name, report.Metric{Unit: unit, Better: report.Lower}}
}

// Higher is a metric of which more is better.
func Higher(name string, unit report.Unit) Metric {
	return Metric{name, report.Metric{Unit: unit, Better: report.Higher}}
}

// Gated has comparisons gate on the metric.
func (m Metric) Gated() Metric {
	m.Headline = true
	return m
}

// PortableIf says whether the figure stays the same on another disk and processor.
func (m Metric) PortableIf(is bool) Metric {
	m.Portable = is
	return m
}

// WithSlack names a change of a time that is too small to matter.
func (m Metric) WithSlack(slack time.Duration) Metric {
	m.Slack = slack.Seconds()
	return m
}
