package scenarios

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

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/report"
)

// expiryScan is how often etcd looks for expired leases.
const expiryScan = 500 * time.Millisecond

// keptRevisions is far more history than any watch of a trial lags by.
const keptRevisions = 100_000

// maxAttempts bounds how often a disturbed trial is run.
const maxAttempts = 3

// Observer follows a run. Its methods are called one at a time.
type Observer interface {
	// Advanced counts trials.
	Advanced(done, total int)
	// CaseEnded gets the case's result, and the file as it stands so far.
	CaseEnded(report.Result, report.File)
}

// UsageError is a parameter that turned out wrong only once etcd could be asked.
type UsageError struct{ error }

// Run performs a study on a lab. An error means that nothing was measured. If ctx ends or etcd is
// lost on the way, the file has the cases that had finished, and says why it stopped.
func Run(ctx context.Context, l *lab.Lab, study Study, seed int64, observer Observer) (report.File, error) {
	if err := study.Check(l.Config()); err != nil {
		return report.File{}, UsageError{err}
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(l.Healthy(), func() { stop(context.Cause(l.Healthy())) })()

	r := &run{lab: l, seed: seed, stop: stop, ledger: newLedger(study, observer)}
	if err := r.prepare(ctx); err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return report.File{}, err
	}
	go l.Compact(ctx, keptRevisions)
	for i := range study.Plans {
		if plan := &study.Plans[i]; !plan.SideBySide {
			r.oneByOne(ctx, plan)
		}
	}
	// Starting a cluster is work, which trials on the shared one should not feel.
	for _, ownCluster := range []bool{false, true} {
		r.sideBySide(ctx, slices.DeleteFunc(slices.Clone(r.ledger.cases), func(c *tally) bool {
			return !c.plan.SideBySide || (c.Harm != Harmless) != ownCluster
		}))
	}
	return r.ledger.close(context.Cause(ctx)), nil
}

type run struct {
	lab    *lab.Lab
	seed   int64
	stop   context.CancelCauseFunc
	ledger *ledger
}

// prepare describes the cluster, and makes sure that it grants every TTL as asked.
func (r *run) prepare(ctx context.Context) error {
	cluster, err := r.lab.Describe(ctx)
	if err != nil {
		return err
	}
	r.ledger.env = report.Env{
		Etcd: cluster.Version, Members: cluster.Members, Cluster: cluster.ID, TLS: cluster.TLS, Auth: cluster.Auth,
		Machine: lab.Machine(), Seed: r.seed, Started: time.Now().UTC().Truncate(time.Second),
	}
	var ttls []time.Duration
	for _, c := range r.ledger.cases {
		ttls = append(ttls, c.TTL)
		if slices.Contains(c.plan.Section.Params, membersParam) {
			c.Params[membersParam] = strconv.Itoa(cluster.Members)
		}
	}
	for _, ttl := range slices.Compact(slices.Sorted(slices.Values(ttls))) {
		granted, err := r.lab.Verify(ctx, ttl)
		if err != nil {
			return err
		}
		if ttl != 0 && granted != ttl {
			return UsageError{fmt.Errorf("this etcd would raise a TTL of %v to %v, its minimum; use --ttl %[2]v or more", ttl, granted)}
		}
	}
	for _, plan := range r.ledger.study.Plans {
		if plan.Rehearse != nil {
			if err := plan.Rehearse(ctx, r.lab); err != nil {
				return err
			}
		}
	}
	return nil
}

// oneByOne interleaves the cases, so that a machine whose speed drifts hits them alike.
func (r *run) oneByOne(ctx context.Context, plan *Plan) {
	for round := range plan.Trials {
		for _, c := range r.ledger.casesOf(plan) {
			variants := max(c.Variants, 1)
			for variant := range variants {
				r.trial(ctx, c, round*variants+variant, 0)
			}
		}
	}
}

// sideBySide starts each trial at a random moment within a whole number of expiry scans. Trials
// that start together, or as the last one ends, would meet the scan alike and look too steady.
func (r *run) sideBySide(ctx context.Context, cases []*tally) {
	actors := 0
	for _, c := range cases {
		actors += c.planned() * c.Actors
	}
	const actorsPerScan = 16 // starting them takes most of one core
	window := time.Duration(1+min(actors, lab.MaxActors)/actorsPerScan) * expiryScan
	room := semaphore.NewWeighted(2 * lab.MaxActors)
	var running sync.WaitGroup
	for _, c := range cases {
		weight := int64(max(2*c.Actors, 1)) // a trial without a process takes half the room
		if c.Harm != Harmless {
			weight = max(weight, int64(2*lab.MaxActors*max(r.ledger.env.Members, c.Members)/maxOwnMembers))
		}
		for index := 0; index < c.planned() && room.Acquire(ctx, weight) == nil; index++ {
			running.Go(func() {
				defer room.Release(weight)
				r.trial(ctx, c, index, window)
			})
		}
	}
	running.Wait()
}

// trial repeats an attempt that an unplanned election disturbed, since that says nothing about the
// subject. One that showed a violation is never repeated, or trying again could hide it.
func (r *run) trial(ctx context.Context, c *tally, index int, stagger time.Duration) {
	for attempt := 1; ; attempt++ {
		t := &Trial{
			Rand: rand.New(rand.NewPCG(uint64(r.seed), uint64(c.number)<<32|uint64(index))),
			seed: r.seed, index: index, of: c.planned(), calm: time.Now().Add(stagger), record: newRecord(c.plan.Section.Scenario, c.Params),
		}
		if await.Sleep(ctx, time.Duration(t.Rand.Float64()*float64(stagger))) != nil {
			return
		}
		err := r.attempt(ctx, c, t)
		if errors.Is(err, errDisturbed) {
			if t.record.Outcome() == report.Finding {
				err = fmt.Errorf("%s was violated, but %w", failedChecks(t.record), err)
			} else if attempt < maxAttempts {
				r.ledger.repeat(c)
				continue
			}
		}
		if err != nil && ctx.Err() == nil {
			// If etcd is to blame, say so once and stop, rather than break every trial that follows.
			if _, trouble := r.lab.Verify(ctx, c.TTL); trouble != nil {
				r.stop(trouble)
			}
		}
		if err == nil || ctx.Err() == nil {
			r.ledger.add(c, t.record, err)
		}
		return
	}
}
