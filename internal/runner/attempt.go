package runner

import (
	"cmp"
	"context"
	"errors"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
)

// attempt runs a trial once, in a fresh sandbox and within its time. If something that the trial
// did not ask for spoiled it, the error is a disturbance.
func (r *run) attempt(ctx context.Context, c *caseRun, t *Trial) (err error) {
	t.began, t.Lab, t.pauses, t.stalls = clock.Now(), r.lab, r.pauses, r.stalls
	if c.OwnCluster != nil {
		if t.Lab, err = lab.Open(ctx, c.cluster); err != nil {
			return errors.Join(t.paused(), err)
		}
		t.began, t.stalls = clock.Now(), nil
	}
	t.Sandbox = t.Lab.NewSandbox(ctx)
	if err = r.agreeOnPrefix(ctx, t); err == nil {
		err = r.perform(c, t)
	}
	if ctx.Err() == nil {
		err = t.disturbedOr(ctx, err)
	} else if err != nil {
		err = cmp.Or(t.paused(), err)
	}
	err = r.agreeOnOutcome(ctx, t, err)
	if closeErr := r.cleanUp(t); closeErr != nil && r.group != nil {
		r.stopGroup(r.group.Fail(closeErr)) // The other workers have already counted the trial.
	} else if err == nil {
		err = closeErr
	}
	return err
}

func (r *run) perform(c *caseRun, t *Trial) (err error) {
	// A deadline would travel with every request, and cost etcd a timer for each.
	defer t.FailAfter(c.Limit)()
	defer r.pauses.onGap(func() {
		if paused := t.paused(); paused != nil {
			t.Fail(paused)
		}
	})()
	ctx := t.Context()
	if t.term, err = t.Lab.Term(ctx); err == nil {
		err = c.Run(ctx, t)
	}
	if full := t.Refused(); full != nil {
		t.record = only(t.record, unsafe) // A subject whose writes were refused is not to blame for failing.
		return full
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (r *run) cleanUp(t *Trial) error {
	if t.Lab == r.lab {
		return t.Close()
	}
	err := t.Lab.Close()
	_ = t.Close() // It cannot remove the keys, which have gone with the cluster.
	return err
}
