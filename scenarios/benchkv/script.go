// Package benchkv times plain requests to keys, each of which has one thread to itself, so that
// every reply can be predicted and checked.
package benchkv

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/load"
	"github.com/etcdlab/etcdlab/report"
)

// leastKeysPerThread keeps a worker's part of the keys from being used up at once.
const leastKeysPerThread = 10

// Script is some threads that send one kind of request.
type Script struct {
	Operation                             *Operation
	Threads, Connections, Keys, ValueSize int
	Duration                              time.Duration
	// Rate is 0 for as many requests as the threads can send.
	Rate float64
	// Workers divide the keys and the rate among them. It is 0 for a run in one process.
	Workers int
}

// Case returns the case that performs the script.
func (s Script) Case(conditions lab.Conditions) runner.Case {
	params := report.Params{
		"op": s.Operation.name, "threads": strconv.Itoa(s.Threads), "duration": s.Duration.String(),
		"value_size": strconv.Itoa(s.ValueSize), "connections": strconv.Itoa(s.Connections),
	}
	if s.Rate > 0 {
		params["rate"] = strconv.FormatFloat(s.Rate, 'f', -1, 64)
	}
	if s.Workers > 0 {
		s.Keys = max(s.Keys/s.Workers, fillBatch, leastKeysPerThread*s.Threads)
	}
	return runner.Case{
		Params:      params,
		Limit:       3*s.Duration + conditions.Scale(2*time.Minute) + time.Duration(4*s.Keys/fillBatch)*conditions.Commit() + time.Duration(s.Workers)*time.Second,
		Connections: min(s.Connections, s.Threads) + 2,
		Run:         s.run,
	}
}

// run warms up, times the requests, and then reads the keys back to see whether the replies were true.
func (s Script) run(ctx context.Context, t *runner.Trial) error {
	defer t.ProbeSparingly()()
	keys, err := s.newKeyspace(ctx, t)
	if err != nil {
		return err
	}
	// A reply that contradicts those before it stands, even if the trial breaks before the keys are read back.
	defer func() {
		if slices.ContainsFunc(keys.records, func(k history.Key) bool { return k.Contradictions > 0 }) {
			t.Check(bench.RepliesTrue, report.Held, history.Violated("a reply contradicted those before it"))
		}
	}()
	t.OutlastFull()
	own, last, err := keys.load(ctx, t, s.Operation, s.Duration/10)
	if err == nil && last.Refusal == "" {
		var timed load.Result
		// If the lab stops the writes before any was timed, the warm-up's figures are all that there is.
		if timed, last, err = keys.load(ctx, t, s.Operation, s.Duration); last.Count > 0 {
			own = timed
		}
	}
	if err != nil {
		return err
	}
	served, err := t.MergeLoads(own)
	if err != nil {
		return err
	}
	judgement, err := keys.audit(ctx)
	if err != nil {
		return err
	}
	t.Check(bench.RepliesTrue, report.Held, judgement)
	if worker, _ := t.Worker(); worker > 0 {
		return nil
	}
	if last.Refusal != "" {
		if err := t.CutShort(served, errors.New(last.Refusal)); err != nil {
			return err
		}
	}
	t.Measure(runner.Higher("requests", report.Count), float64(served.Count))
	t.Measure(runner.Higher("throughput", report.PerSecond).Gated(), served.Rate())
	bench.RecordBacklog(t, keys.pace, served, 0)
	return t.Distribute("latency", served.Waits)
}
