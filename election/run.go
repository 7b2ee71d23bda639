package election

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/session"
)

const (
	defaultTTL = 10 * time.Second
	// maxPause bounds the random pause before another campaign, which spreads out candidates that lost together.
	maxPause = 500 * time.Millisecond
)

// A Candidate is who stands in [Run].
type Candidate struct {
	// Election is the election's name.
	Election string
	// Value is what observers see while the candidate leads.
	Value string
	// TTL is that of the candidate's sessions, and so about how long a crash leaves nobody leading. 0 means 10 s.
	TTL time.Duration
}

// Run campaigns, and calls lead for each term that the candidate wins. lead must return soon after
// its context ends, which it does when the term may be lost or ctx ends. It never runs twice at once.
//
// After a lost term Run campaigns again on a new session, whatever lead returned. It waits out
// outages. It returns lead's result if lead returns during its term, the cause of ctx if that ends
// while the candidate does not lead, and an error if the keeper is closed or etcd refuses the campaign.
//
// The term is kept until lead has returned, also when ctx has ended, so no successor starts while
// lead winds down. Run then resigns, and fails if etcd has not confirmed that within one TTL.
func Run(ctx context.Context, keeper *session.Keeper, candidate Candidate, lead func(context.Context, *Leadership) error) error {
	for {
		again, err := candidate.serve(ctx, keeper, lead)
		if !again {
			return err
		}
		if err := await.Sleep(ctx, rand.N(maxPause)); err != nil {
			return err
		}
	}
}

// serve takes one session through one campaign and term.
func (c Candidate) serve(ctx context.Context, keeper *session.Keeper, lead func(context.Context, *Leadership) error) (again bool, err error) {
	s, err := keeper.Open(ctx, cmp.Or(c.TTL, defaultTTL))
	if err != nil {
		return passes(ctx, err), fmt.Errorf("campaign in %q: %w", c.Election, err)
	}
	// Closing the session resigns. If that fails, the lease expires by itself.
	var term *Leadership
	defer func() {
		if failed := s.Close(context.WithoutCancel(ctx)); failed != nil && term != nil {
			err = errors.Join(err, fmt.Errorf("resign from %q: %w", c.Election, failed))
		}
	}()
	term, err = New(s, c.Election).Campaign(ctx, c.Value)
	if err != nil {
		return passes(ctx, err), err
	}
	leading, cancel := await.Either(ctx, term.Context())
	defer cancel()
	err = lead(leading, term)
	return errors.Is(term.Err(), session.ErrLost), err
}

// passes reports whether a later campaign may fare better. If ctx has ended, the pause before it says why.
func passes(ctx context.Context, err error) bool {
	return ctx.Err() != nil || errors.Is(err, session.ErrLost) || errors.Is(err, rpctypes.ErrNoSpace)
}
