package session

import "time"

// An instant is a reading of a clock that is never set and never stops.
// Go's own monotonic clock stands still while the system is suspended; etcd's does not.
type instant = time.Duration
