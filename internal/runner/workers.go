package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"

	"github.com/etcdlab/etcdlab/internal/runner/load"
	"github.com/etcdlab/etcdlab/internal/runner/workers"
	"github.com/etcdlab/etcdlab/report"
)

// This file keeps the workers of a run in step. They agree on the seed and on each trial's prefix,
// meet wherever a trial calls Combine, and end each attempt with the same record and the same error.

// WorkersParam is filled in by the runner, and only for a run from many hosts.
const WorkersParam = "workers"

// errAbandoned ends a trial in the workers that were still at it when another gave up.
var errAbandoned = errors.New("another worker has given the trial up")

// Worker returns this worker's index and the number of workers, which are 0 and 1 for a run in one process.
func (t *Trial) Worker() (index, of int) {
	if t.group == nil {
		return 0, 1
	}
	return t.group.Self().Index, t.group.Size()
}

// Group returns nil for a run in one process. A trial meets the other workers only through Combine.
func (t *Trial) Group() *workers.Group { return t.group }

// Together returns once every worker has called it.
func (t *Trial) Together() error {
	_, err := Combine(t, false, func(iter.Seq2[workers.Worker, bool]) (bool, error) { return true, nil })
	return err
}

// Combine waits for every worker's part, has the first worker combine them, and returns the outcome
// to all. What the first worker records in a trial is what all of them report.
func Combine[Part, Whole any](t *Trial, part Part, combine func(iter.Seq2[workers.Worker, Part]) (Whole, error)) (whole Whole, err error) {
	if t.group == nil {
		return combine(func(yield func(workers.Worker, Part) bool) { yield(workers.Worker{}, part) })
	}
	// A worker whose trial has ended sends no part, and then there is no whole.
	var combineErr error
	answer, err := workers.Gather(t.running, t.group, &part, func(parts iter.Seq2[workers.Worker, *Part]) (*Whole, error) {
		for _, part := range parts {
			if part == nil {
				return nil, nil
			}
		}
		whole, combineErr = combine(func(yield func(workers.Worker, Part) bool) {
			for worker, part := range parts {
				if !yield(worker, *part) {
					return
				}
			}
		})
		if combineErr != nil {
			return nil, nil
		}
		return &whole, nil
	})
	if err != nil || answer == nil {
		t.abandoned = true
		return whole, cmp.Or(err, combineErr, errAbandoned)
	}
	return *answer, nil
}

// MergeLoads records each worker's share, and returns the load of all. Only the first worker gets
// that, since it is large and only that worker's record counts.
func (t *Trial) MergeLoads(own load.Result) (load.Result, error) {
	if t.group == nil {
		return own, nil
	}
	all := load.NewResult()
	_, err := Combine(t, own, func(parts iter.Seq2[workers.Worker, load.Result]) (bool, error) {
		for worker, part := range parts {
			all.Merge(part)
			t.record.Workers = append(t.record.Workers, report.WorkerShare{
				Worker: worker.Index + 1, Host: worker.Host, Operations: part.Count,
				Elapsed: part.Elapsed.Seconds(), Waited: part.Waits.Sum().Seconds(), Longest: part.Waits.Max().Seconds(),
			})
		}
		return true, nil
	})
	return all, err
}

// agreeOnEnv gives every worker the first one's description of the run, which includes the seed.
func (r *run) agreeOnEnv(ctx context.Context) error {
	if r.group == nil {
		return nil
	}
	env, err := workers.Broadcast(ctx, r.group, r.results.env)
	if err != nil {
		return CannotMeasure(err)
	}
	r.results.env, r.seed = env, env.Seed
	return nil
}

// whyStopped returns nil while the run goes on. Otherwise it ends the run for the other workers too,
// and returns the reason that all of them give.
func (r *run) whyStopped(ctx context.Context) error {
	if r.group == nil || ctx.Err() == nil {
		return context.Cause(ctx)
	}
	return r.group.Fail(context.Cause(ctx))
}

// stopGroup stops the run for a reason that the file gives even if every trial has ended.
func (r *run) stopGroup(reason error) {
	r.groupTrouble = cmp.Or(r.groupTrouble, reason)
	r.stop(reason)
}

// lastTrouble returns what went wrong in the last trial without breaking it, such as a stop by the quota guard.
func (r *run) lastTrouble() error {
	if r.group != nil {
		return r.groupTrouble
	}
	return context.Cause(r.lab.Full())
}

// agreeOnPrefix has every worker use the first one's keys, but make random choices of its own.
func (r *run) agreeOnPrefix(ctx context.Context, t *Trial) error {
	if r.group == nil {
		return nil
	}
	t.group, t.running = r.group, ctx
	prefix, err := workers.Broadcast(ctx, r.group, t.Prefix)
	if err == nil {
		t.Prefix = prefix
		t.Rand = rand.New(rand.NewPCG(t.Rand.Uint64(), uint64(r.group.Self().Index)))
	}
	return err
}

// outcome is how an attempt ended, for one worker or for all.
type outcome struct {
	Record    report.Result
	Error     string
	Disturbed disturbance
	// Full is why a worker's lab has stopped writing.
	Full string
}

// agreeOnOutcome replaces the trial's record and error by those of the whole group. It comes before
// the clean-up, since any worker's clean-up removes the keys of all.
func (r *run) agreeOnOutcome(ctx context.Context, t *Trial, err error) error {
	if r.group == nil {
		return err
	}
	own := outcome{Record: only(t.record, func(check report.Check) bool { return check.Observed == report.Violated })}
	own.Record.Notes, own.Record.Timelines = t.record.Notes, nil
	if full := context.Cause(r.lab.Full()); full != nil {
		own.Full = full.Error()
	}
	own.Disturbed, _ = errors.AsType[disturbance](err)
	if err != nil && !errors.Is(err, errAbandoned) {
		own.Error = fmt.Sprintf("%v: %v", r.group.Self(), err)
	}
	if err != nil {
		t.Fail(err) // Its sessions then expire, and so cannot hold up the workers that go on.
	}
	if !t.abandoned {
		// The others may be waiting in Combine, or may have finished too. Either way this is their next step.
		_, _ = workers.Gather(ctx, r.group, nil, func(iter.Seq2[workers.Worker, *bool]) (*bool, error) { return nil, nil })
	}
	all, err := workers.Gather(ctx, r.group, own, func(parts iter.Seq2[workers.Worker, outcome]) (outcome, error) {
		all := outcome{Record: t.record}
		for _, part := range parts {
			all.Error = cmp.Or(all.Error, part.Error)
			if all.Disturbed == "" || part.Disturbed == paused { // Only a pause can explain two holders.
				all.Disturbed = part.Disturbed
			}
			if all.Full = cmp.Or(all.Full, part.Full); len(all.Record.Notes) > 0 {
				part.Record.Notes = nil // One worker's notes say enough.
			}
			if err := all.Record.Merge(part.Record); err != nil {
				return all, err
			}
		}
		return all, nil
	})
	if err != nil {
		r.stop(err)
		return err
	}
	if all.Full != "" {
		full := errors.New(all.Full)
		_ = r.group.End(full)
		r.stopGroup(full)
	}
	switch t.record = all.Record; {
	case all.Disturbed != "":
		return all.Disturbed
	case all.Error != "":
		return errors.New(all.Error)
	default:
		return nil
	}
}
