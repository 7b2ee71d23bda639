package scenarios

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/report"
)

// Trial is one run of a case: a sandbox to act on, and a record to fill. Only the goroutine that was
// given it may record.
type Trial struct {
	*lab.Sandbox
	// Lab is the cluster under the sandbox. Only a case that declares its Harm may touch the members.
	Lab *lab.Lab
	// Rand follows from the run's seed.
	Rand *rand.Rand

	seed      int64
	index, of int
	// calm is when the trials beside this one have all started.
	calm time.Time
	// term is the Raft term that the trial should be in, or 0 while that is open.
	term   uint64
	record report.Result
}

// Spread returns a random fraction from this trial's own slice of [0, 1), so that even a few
// trials cover the whole range evenly.
func (t *Trial) Spread() float64 { return (float64(t.index) + t.Rand.Float64()) / float64(t.of) }

// settleTime is long enough for a new watch to become live: etcd catches them up every 100 ms.
const settleTime = 250 * time.Millisecond

// settle waits until the set-up of this trial, and of those beside it, can no longer be measured.
func (t *Trial) settle(ctx context.Context) error {
	return await.Sleep(ctx, max(time.Until(t.calm), 0)+settleTime)
}

// metric describes a figure, before there is a value for it.
type metric struct {
	name string
	report.Metric
}

func lower(name string, unit report.Unit) metric {
	return metric{name, report.Metric{Unit: unit, Better: report.Lower}}
}

func higher(name string, unit report.Unit) metric {
	return metric{name, report.Metric{Unit: unit, Better: report.Higher}}
}

// headline has comparisons gate on the metric.
func (m metric) headline() metric {
	m.Headline = true
	return m
}

// portable says whether the figure stays the same on another disk and processor.
func (m metric) portable(is bool) metric {
	m.Portable = is
	return m
}

func (t *Trial) measure(m metric, value float64) {
	m.Samples = []float64{value}
	t.record.Metrics[m.name] = m.Metric
}

func (t *Trial) check(name string, expected report.Verdict, judgement history.Judgement) {
	t.record.Checks[name] = report.Check{Expected: expected, Observed: judgement.Verdict, Evidence: judgement.Evidence}
}

// heldUnless is what to expect of a check that, where excused, may go either way.
func heldUnless(excused bool) report.Verdict {
	if excused {
		return report.Either
	}
	return report.Held
}

func (t *Trial) note(fact, value string) { t.record.Facts[fact] = []string{value} }

func (t *Trial) draw(timeline report.Timeline) {
	t.record.Timelines = append(t.record.Timelines, timeline)
}

// distribute records a histogram, and its median, 99th percentile and maximum as name_p50,
// name_p99 and name_max.
func (t *Trial) distribute(name string, durations *history.Durations) (err error) {
	for suffix, value := range map[string]time.Duration{
		"_p50": durations.Percentile(50), "_p99": durations.Percentile(99), "_max": durations.Max(),
	} {
		t.measure(lower(name+suffix, report.Seconds), value.Seconds())
	}
	t.record.Distributions[name], err = durations.Distribution()
	return err
}

func newRecord(scenario string, params report.Params) report.Result {
	return report.Result{
		Scenario: scenario, Params: params,
		Metrics: map[string]report.Metric{}, Checks: map[string]report.Check{},
		Facts: map[string][]string{}, Distributions: map[string]report.Distribution{},
	}
}
