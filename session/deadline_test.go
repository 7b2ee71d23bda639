package session

import (
	"context"
	"errors"
	"math"
	"testing"
	"time"
)

// The keeper never runs, as in a process that has only just woken.
func TestErrKeepsTheMarginWithoutTheKeeper(t *testing.T) {
	for age, want := range map[time.Duration]error{time.Minute: nil, 98700 * time.Millisecond: ErrLost} {
		s := &Session{keeper: &Keeper{ctx: t.Context()}, ttl: 100 * time.Second}
		s.ctx, s.end = context.WithCancelCause(t.Context())
		s.deadline.Store(math.MinInt64) // the machine may have only just started
		s.extend(now()-age, s.ttl)
		if err := s.Err(); !errors.Is(err, want) || !errors.Is(context.Cause(s.Context()), want) {
			t.Errorf("%v after a renewal: got %v, want %v", age, err, want)
		}
	}
}
