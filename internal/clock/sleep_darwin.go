package clock

import "time"

// sleepExactly needs nothing special here, since kqueue takes its timeout in nanoseconds.
func sleepExactly(d time.Duration) { time.Sleep(d) }
