package scenarios

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// succession is the record of an incumbent, c0, that was deposed while c1, c2 and so on waited.
type succession struct {
	// tenures are the incumbent's, and then those of everybody who was let in, in order.
	tenures []history.Tenure
	joins   []int64
	deposed clock.Instant
}

// successionLimit is ample for two renewals and an expiry.
func successionLimit(ttl time.Duration) time.Duration { return 3*ttl + 30*time.Second }

func depose(ctx context.Context, t *runner.Trial, at seat, install install, when phase, contenders int) (succession, error) {
	first, err := install(ctx, t, at)
	if err != nil {
		return succession{}, err
	}
	var names []string
	for i := 1; i < contenders; i++ {
		names = append(names, fmt.Sprintf("c%d", i))
	}
	at.TTL = cmp.Or(first.rivalTTL, at.TTL)
	waiting, err := lineUp(ctx, t, at, names...)
	if err != nil {
		return succession{}, err
	}
	if err := t.Settle(ctx); err != nil {
		return succession{}, err
	}
	if err := when.await(ctx, t, first.renewals); err != nil {
		return succession{}, err
	}
	deposed, err := first.depose()
	if err != nil {
		return succession{}, err
	}
	successor, err := waiting.next(ctx)
	if err != nil {
		return succession{}, err
	}
	tenure := history.Tenure{Who: "c0", From: first.since, To: deposed}
	if first.linger != nil {
		believed, err := first.linger()
		if err != nil {
			return succession{}, err
		}
		tenure.To = max(deposed, believed)
	}
	entered, err := admit(ctx, successor, waiting)
	return succession{append([]history.Tenure{tenure}, entered...), waiting.joins, deposed}, err
}

// admit waits a little after the successor, in case a second one is let in as well.
func admit(ctx context.Context, successor arrival, waiting *rivals) ([]history.Tenure, error) {
	if err := await.Sleep(ctx, runner.SettleTime); err != nil {
		return nil, err
	}
	arrivals := []arrival{successor}
	for len(waiting.arrivals) > 0 {
		next, err := waiting.next(ctx)
		if err != nil {
			return nil, err
		}
		arrivals = append(arrivals, next)
	}
	var tenures []history.Tenure
	for _, next := range arrivals {
		next.To = clock.Now()
		if err := next.held.Err(); err != nil {
			return nil, fmt.Errorf("%s, just after it entered: %w", next.Who, err)
		}
		tenures = append(tenures, next.Tenure)
	}
	slices.SortFunc(tenures, history.ByStart)
	return tenures, nil
}

func (s succession) successor() history.Tenure { return s.tenures[1] }

// vacancy is the time from the fault until the successor entered.
func (s succession) vacancy() time.Duration { return s.successor().From.Sub(s.deposed) }

// overlap is the time for which the incumbent and its successor both believed that they held.
func (s succession) overlap() time.Duration { return max(0, s.tenures[0].To.Sub(s.successor().From)) }

// measure records the vacancy. A successor that came before the fault left none.
func (s succession) measure(t *runner.Trial, vacancy runner.Metric) {
	if s.vacancy() >= 0 {
		t.Measure(vacancy, s.vacancy().Seconds())
	}
}

// spreadColumns show a metric whose trials differ by design.
func spreadColumns(metric string, more ...report.Column) []report.Column {
	return append([]report.Column{
		{Heading: "trials", Metric: metric, Stat: report.Trials},
		{Heading: "min", Metric: metric, Stat: report.Min},
		{Heading: "median", Metric: metric},
		{Heading: "max", Metric: metric, Stat: report.Max},
	}, more...)
}
