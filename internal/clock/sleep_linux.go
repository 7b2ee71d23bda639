package clock

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// sleepExactly waits on a timer of the kernel's through Go's poller. Unlike nanosleep, that takes no
// thread, however many goroutines wait.
func sleepExactly(d time.Duration) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil { // no descriptor is left, and late is better than early
		time.Sleep(d)
		return
	}
	// This fails only for a bad descriptor or a negative time.
	_ = unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(d.Nanoseconds())}, nil)
	timer := os.NewFile(uintptr(fd), "timer")
	defer timer.Close()
	_, _ = timer.Read(make([]byte, 8))
}
