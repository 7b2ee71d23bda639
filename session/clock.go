package session

import (
	"time"

	"golang.org/x/sys/unix"
)

// An instant is a reading of a clock that is never set and never stops.
// Go's own monotonic clock stands still while the system is suspended; etcd's does not.
type instant = time.Duration

func now() instant {
	var ts unix.Timespec
	if err := unix.ClockGettime(clockID, &ts); err != nil {
		panic("session: cannot read the clock: " + err.Error())
	}
	return instant(ts.Nano())
}
