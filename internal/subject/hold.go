package subject

import (
	"context"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
)

// Hold is one acquisition: a lock that is held, a leadership or a listing.
type Hold struct {
	// Token is 0 for a subject that has none.
	Token int64
	// Shared marks a reader.
	Shared bool
	// Since was read after the subject had said that it holds.
	Since clock.Instant
	// Resolution is by how much Since may be late, for a subject that is polled.
	Resolution time.Duration
	// Joined is the revision of the acquisition's first write, as seen on the wire, or 0.
	Joined int64
	holder
}

// holder is the subject's own view of a hold, which may differ from etcd's.
type holder interface {
	// Context ends when the subject says that the hold may be lost, or its process is gone.
	Context() context.Context
	// Err is nil for as long as the subject reports that it holds.
	Err() error
	// Release gives the hold up. It may be called once.
	Release(context.Context) error
	// Probe has a subject with the ability Probed keep asking itself whether it holds. For a frozen
	// victim, that is the first thing that it does when it wakes.
	Probe()
	// LastHeld returns the latest moment so far at which the subject surely reported that it held,
	// and whether it has stopped since.
	LastHeld() (_ clock.Instant, ended bool)
}

// HeldAfter waits until the subject has either been seen to hold after a moment, or has stopped without.
func (h *Hold) HeldAfter(ctx context.Context, moment clock.Instant) (bool, error) {
	h.Probe()
	for {
		if last, ended := h.LastHeld(); last > moment || ended {
			return last > moment, nil
		}
		if err := await.Sleep(ctx, time.Millisecond); err != nil {
			return false, err
		}
	}
}

// AwaitEnd waits until the subject stops reporting that it holds, and returns the last moment at
// which it still did. If ctx ends first, it returns the latest such moment so far, with the error.
func (h *Hold) AwaitEnd(ctx context.Context) (clock.Instant, error) {
	h.Probe()
	for {
		last, ended := h.LastHeld()
		if ended {
			return last, nil
		}
		if err := await.Sleep(ctx, time.Millisecond); err != nil {
			return last, err
		}
	}
}
