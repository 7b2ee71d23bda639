package runner

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner/load"
	"github.com/etcdlab/etcdlab/internal/runner/workers"
	"github.com/etcdlab/etcdlab/report"
)

// Trial is one run of a case: a sandbox to act in, and a record to fill. Only the goroutine that
// was given it may record.
type Trial struct {
	*lab.Sandbox
	// Lab is the cluster under the sandbox. Only a case that has its OwnCluster may touch the members.
	Lab *lab.Lab
	// Seed is the run's. Rand follows from it, and from the trial's place in the run.
	Seed int64
	Rand *rand.Rand
	// Index counts the case's trials from 0.
	Index int
	// Attempt counts from 1, and is higher for a trial that is being repeated.
	Attempt int
	// Doubted says that an earlier attempt returned Doubt.
	Doubted bool

	// Advance is for a trial that runs many of its own, to show how far it has come. Any goroutine may call it.
	Advance func(ended, planned int)

	of int
	// allStarted is when the trials beside this one have all started.
	allStarted time.Time
	record     report.Result
	turn       Turn
	// excused is a note on the violations that a pause has explained.
	excused string

	began clock.Instant
	// decided is the instant from which no disturbance can change the outcome, or 0.
	decided        atomic.Int64
	pauses, stalls *monitor
	// term is the Raft term that the trial should be in, or 0 if any will do.
	term uint64

	// In a run from many hosts, a trial waits for the others for as long as the run lasts, even if
	// its own context has ended. Once it is abandoned, the workers' next step is to agree on its outcome.
	group     *workers.Group
	running   context.Context
	abandoned bool
}

// Spread returns a random fraction from this trial's own slice of [0, 1), so that even a few
// trials cover the whole range evenly.
func (t *Trial) Spread() float64 { return (float64(t.Index) + t.Rand.Float64()) / float64(t.of) }

// SettleTime is long enough for a new watch to become live: etcd catches them up every 100 ms.
const SettleTime = 250 * time.Millisecond

// Settle waits until the set-up of this trial, and of those beside it, can no longer be measured.
func (t *Trial) Settle(ctx context.Context) error {
	return await.Sleep(ctx, max(time.Until(t.allStarted), 0)+SettleTime)
}

// Measure records the trial's value of a metric.
func (t *Trial) Measure(m Metric, value float64) {
	m.Samples = []float64{value}
	t.record.Metrics[m.Name] = m.Metric
}

// Distribute records a histogram, and its median, 99th percentile and maximum as name_p50,
// name_p99 and name_max. Comparisons gate on the first two.
func (t *Trial) Distribute(name string, durations *history.Durations) (err error) {
	for _, percentile := range []float64{50, 99} {
		m := Lower(fmt.Sprint(name, "_p", percentile), report.Seconds)
		m.Percentile = percentile
		t.Measure(m, durations.Percentile(percentile).Seconds())
	}
	t.Measure(Lower(name+"_max", report.Seconds), durations.Max().Seconds())
	t.record.Distributions[name], err = durations.Distribution()
	return err
}

// Property is something that a trial looks for, with what a report should say if it fails.
type Property struct {
	Name     string
	Severity report.Severity
	// The rest is as in report.Check.
	Impact, Why, Remedy, Repeat string
	Story, Log                  []string
}

// Check records a judgement of a property. An earlier violation of it stands, unless that was
// expected and this one is not.
func (t *Trial) Check(p Property, expected report.Verdict, judgement history.Judgement) {
	check := report.Check{Expected: expected, Observed: judgement.Verdict, Evidence: judgement.Evidence, Severity: p.Severity}
	if earlier := t.record.Checks[p.Name]; earlier.Observed == report.Violated && (earlier.Outcome() == report.Finding || check.Outcome() != report.Finding) {
		return
	}
	if check.Observed == report.Violated {
		check.Impact, check.Why, check.Remedy = p.Impact, p.Why, p.Remedy
	}
	if check.Observed != report.Held {
		check.Repeat, check.Story, check.Log = p.Repeat, p.Story, p.Log
	}
	t.record.Checks[p.Name] = check
	if check.Outcome() == report.Finding {
		t.SawViolation()
	}
}

// LeaveOut records that a check turned out not to apply, and why.
func (t *Trial) LeaveOut(check, why string) { t.record.LeftOut[check] = why }

// Note records something that a reader of the figures has to know.
func (t *Trial) Note(note string) { t.record.Notes = append(t.record.Notes, note) }

// HeldUnless is what to expect of a check that, where excused, may go either way.
func HeldUnless(excused bool) report.Verdict {
	if excused {
		return report.Either
	}
	return report.Held
}

// Fact records an observation that is no number.
func (t *Trial) Fact(name, value string) { t.record.Facts[name] = []string{value} }

// Draw records a timeline.
func (t *Trial) Draw(timeline report.Timeline) {
	t.record.Timelines = append(t.record.Timelines, timeline)
}

// NewResult returns a result with nothing in it yet.
func NewResult(scenario string, params report.Params) report.Result {
	return report.Result{
		Scenario: scenario, Params: params,
		Metrics: map[string]report.Metric{}, Checks: map[string]report.Check{},
		LeftOut: map[string]string{}, Facts: map[string][]string{}, Distributions: map[string]report.Distribution{},
	}
}

// EndedEarly turns the failure of a load into a note, if the lab had stopped it to protect the cluster
// and there are figures to show. Otherwise it returns why the trial failed.
func (t *Trial) EndedEarly(done load.Result, failure error) error {
	full := context.Cause(t.Lab.Full())
	if full == nil || t.Context().Err() != nil {
		return failure
	}
	return t.CutShort(done, full)
}

// CutShort notes why a load covers less than was asked for, or returns that reason if it covers nothing.
func (t *Trial) CutShort(done load.Result, full error) error {
	if done.Count == 0 {
		return full
	}
	t.Note(fmt.Sprintf("The figures cover only %s, because the trial was %v.", report.Seconds.Format(done.Elapsed.Seconds()), full))
	return nil
}
