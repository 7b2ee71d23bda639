package scenarios

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab"
)

var errDisturbed = errors.New("etcd elected a new leader meanwhile, which stops writes and extends every lease")

// attempt runs a trial once: on a fresh sandbox, within its time, and with no Raft election but its own.
func (r *run) attempt(ctx context.Context, c *tally, t *Trial) (err error) {
	t.Lab = r.lab
	if c.Harm != Harmless {
		if t.Lab, err = lab.Open(ctx, c.Harm.cluster(c.sized(r.lab.Config()))); err != nil {
			return err
		}
	}
	// A deadline would travel with every request, and cost etcd a timer for each.
	limited, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(c.Limit, func() { cancel(fmt.Errorf("did not finish within %v", c.Limit)) }).Stop()
	t.Sandbox = t.Lab.NewSandbox(limited)
	if c.plan.SideBySide {
		t.ShareLogin()
	}
	if t.term, err = t.Lab.Term(limited); err == nil {
		err = c.Run(limited, t)
	}
	if err != nil && limited.Err() != nil {
		err = context.Cause(limited)
	}
	// An election also explains a failure, so it is looked for either way.
	if t.term != 0 {
		if disturbed := t.undisturbed(ctx); err == nil || errors.Is(disturbed, errDisturbed) {
			err = disturbed
		}
	}
	if closeErr := r.tidyUp(t); err == nil {
		err = closeErr
	}
	return err
}

func (r *run) tidyUp(t *Trial) error {
	if t.Lab == r.lab {
		return t.Close()
	}
	err := t.Lab.Close()
	_ = t.Close() // it cannot remove keys, which have gone with the cluster
	return err
}

func (t *Trial) undisturbed(ctx context.Context) error {
	term, err := t.Lab.Term(ctx)
	if err == nil && term != t.term {
		return errDisturbed
	}
	return err
}

// unseat strikes etcd's leader, and waits for the one election that the trial may then have.
func (t *Trial) unseat(ctx context.Context, strike func(leader *lab.Member) error) error {
	leader, err := t.Lab.Leader(ctx)
	if err != nil {
		return err
	}
	if err := t.undisturbed(ctx); err != nil {
		return err
	}
	t.term = 0 // until the election is over, no term is the wrong one
	if err := strike(leader); err != nil {
		return err
	}
	successor, err := t.Lab.Leader(ctx)
	if err != nil {
		return err
	}
	if successor == leader {
		return fmt.Errorf("the fault missed: %s still leads", leader.Name)
	}
	if t.term = successor.Status(ctx).Term; t.term == 0 {
		return fmt.Errorf("%s fell silent just after its election", successor.Name)
	}
	return nil
}
