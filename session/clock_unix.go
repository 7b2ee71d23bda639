//go:build unix

package session

import "golang.org/x/sys/unix"

func now() instant {
	var ts unix.Timespec
	if err := unix.ClockGettime(clockID, &ts); err != nil {
		panic("session: cannot read the clock: " + err.Error())
	}
	return instant(ts.Nano())
}
