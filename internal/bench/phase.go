package bench

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
)

// Phase is where in a client's cycle of lease renewals a fault strikes.
type Phase string

const (
	// AtRandom is what production sees.
	AtRandom Phase = "random"
	// AtRenewal is the worst case, since the lease has a whole TTL left.
	AtRenewal Phase = "renewal"
)

// ErrNoRenewal means that a client does not renew, or that its renewals cannot be read on the wire.
var ErrNoRenewal = errors.New("no renewal of the lease was seen for a whole TTL")

// Await returns at the moment to strike. It measures the client's cycle, since each library has its own.
func (p Phase) Await(ctx context.Context, t *runner.Trial, client *subject.Client, ttl time.Duration) error {
	previous, err := NextRenewal(ctx, t, client, ttl) // It may be long past.
	if err != nil {
		return err
	}
	latest, err := NextRenewal(ctx, t, client, ttl)
	if err != nil {
		return err
	}
	return p.AwaitInCycle(ctx, t, latest, latest.Sub(previous))
}

// NextRenewal waits until etcd acknowledges one of the client's renewals, and returns when it did.
func NextRenewal(ctx context.Context, t *runner.Trial, client *subject.Client, ttl time.Duration) (clock.Instant, error) {
	ctx, stop := context.WithTimeoutCause(ctx, ttl, ErrNoRenewal)
	defer stop()
	renewal, err := await.Receive(ctx, client.Renewals)
	if errors.Is(err, ErrNoRenewal) {
		err = cmp.Or(t.Stalled(), err)
	}
	return renewal.Acknowledged, err
}

// AwaitInCycle is Await for a cycle of renewals whose start and length are known.
func (p Phase) AwaitInCycle(ctx context.Context, t *runner.Trial, began clock.Instant, cycle time.Duration) error {
	if p == AtRenewal {
		return nil
	}
	return await.Sleep(ctx, began.Add(time.Duration(t.Spread()*float64(cycle))).Sub(clock.Now()))
}
