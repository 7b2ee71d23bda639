// Package keyspace times plain requests to keys, each of which has one thread to itself, so that
// every reply can be foretold and checked.
package keyspace

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/load"
	"github.com/etcdlab/etcdlab/internal/property"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/report"
)

// Script is some threads that send one kind of request.
type Script struct {
	Operation                             *Operation
	Threads, Connections, Keys, ValueSize int
	Duration                              time.Duration
}

// Case returns the case that performs the script.
func (s Script) Case(conditions lab.Conditions) runner.Case {
	return runner.Case{
		Params: report.Params{
			"op": s.Operation.name, "threads": strconv.Itoa(s.Threads), "duration": s.Duration.String(),
			"value_size": strconv.Itoa(s.ValueSize), "connections": strconv.Itoa(s.Connections),
		},
		Limit:       3*s.Duration + conditions.Scale(2*time.Minute) + time.Duration(4*s.Keys/fillBatch)*conditions.Commit(),
		Connections: min(s.Connections, s.Threads) + 2,
		Run:         s.run,
	}
}

// run warms up, times the requests, and then reads the keys back to see whether the replies were true.
func (s Script) run(ctx context.Context, t *runner.Trial) error {
	keys, err := s.newKeyspace(ctx, t)
	if err != nil {
		return err
	}
	served, err := keys.load(ctx, s.Operation, s.Duration/10)
	if err == nil {
		var timed load.Result
		// If the lab stops the writes before any was timed, the warm-up's figures are all that there is.
		if timed, err = keys.load(ctx, s.Operation, s.Duration); timed.Count > 0 {
			served = timed
		}
	}
	if errors.Is(err, lab.ErrFull) {
		err = t.EndedEarly(served, err)
	}
	if err != nil {
		return err
	}
	judgement, err := keys.audit(ctx)
	if err != nil {
		return err
	}
	t.Check(property.RepliesTrue, report.Held, judgement)
	t.Measure(runner.Higher("requests", report.Count), float64(served.Count))
	t.Measure(runner.Higher("throughput", report.PerSecond).Gated(), served.Rate())
	return t.Distribute("latency", served.Waits)
}
