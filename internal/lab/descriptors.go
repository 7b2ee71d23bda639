package lab

import (
	"fmt"
	"syscall"
)

const (
	// etcdReserve is how many descriptors a member keeps for its own files. Clients get the rest.
	etcdReserve = 150
	// spareDescriptors also covers what a run holds open besides its trials: clients, logs and pipes.
	spareDescriptors = etcdReserve + 32
)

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
