package lab

import (
	"fmt"
	"syscall"
)

// spareDescriptors covers what a run holds open besides its trials: the lab's own clients, logs and pipes.
const spareDescriptors = 64

// CheckDescriptors fails if this process, or a member that it starts, could not open need more files
// and connections.
func CheckDescriptors(need int) error {
	var limit syscall.Rlimit // Go has already raised the soft limit as far as it can
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	if need += spareDescriptors; uint64(need) > limit.Cur {
		return fmt.Errorf("this needs about %d file descriptors, but the limit is %d; raise it with ulimit -n, or ask for fewer connections", need, limit.Cur)
	}
	return nil
}
