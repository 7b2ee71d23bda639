package runner

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner/workers"
	"github.com/etcdlab/etcdlab/report"
)

const (
	// ExpiryScan is how often etcd looks for expired leases.
	ExpiryScan = 500 * time.Millisecond
	// keptRevisions is far more history than any watch of a trial lags by.
	keptRevisions = 100_000
	// maxAttempts bounds how often a disturbed trial is run.
	maxAttempts = 5
)

// Observer follows a run. Its methods are called one at a time.
type Observer interface {
	// Advanced counts trials, and offers the file as it stands.
	Advanced(done, total int, soFar func() report.File)
	// CaseEnded gets a case's result.
	CaseEnded(report.Result)
}

// MeasureError means that nothing could be measured. Any other error of a study is wrong usage.
type MeasureError struct{ error }

// CannotMeasure marks an error as no fault of the command line.
func CannotMeasure(err error) error { return MeasureError{err} }

// Run performs a study on a lab. An error means that nothing was measured. If ctx ends or etcd is
// lost on the way, the file has the trials that had finished, and says why it stopped.
func Run(ctx context.Context, l *lab.Lab, study Study, seed int64, observer Observer) (report.File, error) {
	if err := study.Check(l.Config()); err != nil {
		return report.File{}, err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(l.Healthy(), func() { stop(context.Cause(l.Healthy())) })()

	r := &run{lab: l, seed: seed, stop: stop, group: study.Group, results: newResults(study, l.Config(), observer)}
	if r.group != nil {
		defer context.AfterFunc(r.group.Context(), func() { stop(context.Cause(r.group.Context())) })()
		defer context.AfterFunc(ctx, func() { _ = r.whyStopped(ctx) })()
	}
	if err := r.prepare(ctx); err != nil {
		if ctx.Err() != nil {
			err = CannotMeasure(context.Cause(ctx))
		}
		stop(err)
		_ = r.whyStopped(ctx)
		return report.File{}, err
	}
	// A trial that is interrupted still has to know whether a pause explains what it saw.
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWatching()
	r.pauses = watchPauses(watching)
	if r.group == nil || r.group.Leads() { // The probes of many workers would be a load of their own.
		r.stalls = watchStalls(ctx, l, l.Ping)
	}
	go l.Compact(ctx, keptRevisions)
	// All plans that run side by side do so together, in the place of the first.
	together := sync.OnceFunc(func() {
		// Starting a cluster is work, which trials on the shared one should not feel.
		for _, ownCluster := range []bool{false, true} {
			r.sideBySide(ctx, slices.DeleteFunc(slices.Clone(r.results.cases), func(c *caseRun) bool {
				return !c.plan.SideBySide || (c.OwnCluster != nil) != ownCluster
			}))
		}
	})
	for i := range study.Plans {
		if plan := &study.Plans[i]; plan.SideBySide {
			together()
		} else {
			r.oneByOne(ctx, plan)
		}
	}
	file := r.results.file(fmt.Sprint(r.whyStopped(ctx)))
	if trouble := r.lastTrouble(); trouble != nil && file.Stopped == "" {
		file.Stopped = trouble.Error() // The last trial was cut short, though it may have figures.
	}
	return file, nil
}

type run struct {
	lab            *lab.Lab
	seed           int64
	stop           context.CancelCauseFunc
	group          *workers.Group
	groupTrouble   error
	results        *results
	pauses, stalls *monitor
	reference      timing
}

// prepare describes the cluster, and makes sure that it grants every TTL as asked.
func (r *run) prepare(ctx context.Context) error {
	cluster, err := r.lab.Describe(ctx)
	if err != nil {
		return CannotMeasure(err)
	}
	r.results.env = report.Env{
		DriversApart: true,
		Etcd:         cluster.Version, Members: cluster.Members, Cluster: cluster.ID, TLS: cluster.TLS, Auth: cluster.Auth,
		Storage: storageOf(cluster), Conditions: conditionsOf(cluster, r.results.study.HasPeers(r.lab.Config())),
		Machine: lab.Machine(), Seed: r.seed, Started: time.Now().UTC().Truncate(time.Second),
	}
	var ttls []time.Duration
	for _, c := range r.results.cases {
		ttls = append(ttls, c.TTL)
		if r.group != nil && slices.Contains(c.plan.Section.Params, WorkersParam) {
			c.Params[WorkersParam] = strconv.Itoa(r.group.Size())
		}
		if slices.Contains(c.plan.Section.Params, MembersParam) {
			c.Params[MembersParam] = strconv.Itoa(cluster.Members)
			if cluster.Proxy {
				c.Params[MembersParam] = "unknown"
			}
		}
	}
	for _, ttl := range slices.Compact(slices.Sorted(slices.Values(ttls))) {
		granted, err := r.lab.Verify(ctx, ttl)
		if err != nil {
			return CannotMeasure(err)
		}
		if ttl != 0 && granted != ttl {
			return fmt.Errorf("this etcd would raise a TTL of %v to %v, the shortest that it grants; use a TTL of %[2]v or more", ttl, granted)
		}
	}
	return r.agreeOnEnv(ctx)
}

// oneByOne interleaves the cases, so that a machine whose speed drifts hits them alike.
func (r *run) oneByOne(ctx context.Context, plan *Plan) {
	for round := range plan.Trials {
		for _, c := range r.results.casesOf(plan) {
			variants := max(c.Variants, 1)
			for variant := range variants {
				for attempt := 1; r.trial(ctx, c, round*variants+variant, attempt, 0); {
					attempt++
				}
			}
		}
	}
}

// sideBySide starts each trial at a random moment within a whole number of expiry scans. Trials
// that start together, or as the last one ends, would meet the scan alike and look too steady.
func (r *run) sideBySide(ctx context.Context, cases []*caseRun) {
	var load int64
	for _, c := range cases {
		load += int64(c.planned()) * c.weight(c.cluster)
	}
	const loadPerScan = 16 // Starting that much takes about one core.
	window := time.Duration(1+min(load, capacity)/loadPerScan) * ExpiryScan
	room := semaphore.NewWeighted(capacity)
	var running sync.WaitGroup
	for _, c := range cases {
		for index := 0; index < c.planned() && room.Acquire(ctx, c.weight(c.cluster)) == nil; index++ {
			running.Go(func() {
				weight := c.weight(c.cluster)
				for attempt := 1; ; attempt++ {
					again := r.trial(ctx, c, index, attempt, window)
					room.Release(weight)
					// Trials that were disturbed together may have been the cause, so fewer run at once each time.
					if weight = min(2*weight, capacity); !again || room.Acquire(ctx, weight) != nil {
						return
					}
				}
			})
		}
	}
	running.Wait()
}

// trial makes one attempt, which starts at a random moment of the window. It reports whether the
// attempt was disturbed and has to be made again.
func (r *run) trial(ctx context.Context, c *caseRun, index, attempt int, window time.Duration) (again bool) {
	t := &Trial{
		Seed: r.seed, Rand: rand.New(rand.NewPCG(uint64(r.seed), uint64(c.number)<<32|uint64(index))), Index: index, Attempt: attempt, Doubted: r.results.doubted(c, index),
		of: c.planned(), allStarted: time.Now().Add(window), record: NewResult(c.plan.Section.Scenario, c.Params),
	}
	t.Advance = func(ended, planned int) { r.results.advance(c, ended, planned) }
	if await.Sleep(ctx, time.Duration(t.Rand.Float64()*float64(window))) != nil {
		return false
	}
	err := r.withReference(c, t, func() error { return r.attempt(ctx, c, t) })
	t.excuseIfPaused(err)
	violations := only(t.record, unsafe)
	if cause, disturbed := errors.AsType[disturbance](err); disturbed && ctx.Err() == nil {
		switch {
		case violations.Outcome() == report.Finding: // No further attempt could take that back.
		case cause == elected && t.record.Outcome() == report.Finding:
			// Nothing says whether the election came before the failure, and trying again could hide a real one.
			err = fmt.Errorf("%s failed, but %w", failedChecks(t.record), err)
		case attempt < maxAttempts:
			r.results.repeat(c, t, cause)
			return true
		}
	}
	if err != nil && ctx.Err() == nil {
		// If etcd is to blame, say so once and stop, rather than break every trial that follows.
		if _, trouble := r.lab.Verify(ctx, c.TTL); trouble != nil {
			r.stop(trouble)
		}
	}
	if err == nil || ctx.Err() == nil {
		r.results.add(c, index, t.record, err)
	} else if len(violations.Checks) > 0 {
		r.results.add(c, index, violations, context.Cause(ctx))
	}
	return false
}
