package session

import "golang.org/x/sys/windows"

// now counts sleep and hibernation. It moves in steps of up to 16 ms, which the margin covers.
func now() instant { return windows.DurationSinceBoot() }
