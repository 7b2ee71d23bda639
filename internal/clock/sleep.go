package clock

import (
	"context"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
)

// SleepUntil waits until an instant, or until ctx ends, and then returns why it ended. On Linux, Go's
// own timers wake an idle process up to a millisecond late, which would double a delay that imitates
// a network. This does not.
func SleepUntil(ctx context.Context, due Instant) error {
	if err := await.Sleep(ctx, due.Sub(Now())-2*time.Millisecond); err != nil {
		return err
	}
	if left := due.Sub(Now()); left > 0 {
		sleepExactly(left)
	}
	return context.Cause(ctx)
}
