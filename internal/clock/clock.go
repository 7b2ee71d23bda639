// Package clock stamps events with an instant that all processes of this machine share.
package clock

import (
	"time"

	"golang.org/x/sys/unix"
)

// Instant is a reading of the system-wide monotonic clock. Unlike the monotonic part of a
// time.Time, it can be compared between processes.
type Instant int64

// Now reads the clock.
func Now() Instant {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // fails only for a clock that does not exist
	return Instant(now.Nano())
}

// Sub returns the time from earlier to i.
func (i Instant) Sub(earlier Instant) time.Duration { return time.Duration(i - earlier) }

// Add returns the instant d after i.
func (i Instant) Add(d time.Duration) Instant { return i + Instant(d) }
