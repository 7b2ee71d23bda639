package proc

import (
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// childAttributes has the kernel end a child even if the janitor is killed along with us.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// hasSockets reports whether a process has as many sockets as its limit on descriptors, less spare.
func hasSockets(pid int, spare uint64) bool {
	var limit unix.Rlimit
	if unix.Prlimit(pid, unix.RLIMIT_NOFILE, nil, &limit) != nil || limit.Cur <= spare {
		return false
	}
	// The kernel hands out the lowest free number, so checking for one high number usually saves counting them.
	folder, most := fmt.Sprintf("/proc/%d/fd/", pid), limit.Cur-spare
	if _, err := os.Lstat(fmt.Sprint(folder, most)); err != nil {
		return false
	}
	descriptors, _ := os.ReadDir(folder)
	var sockets uint64
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(folder + descriptor.Name()); strings.HasPrefix(target, "socket:") {
			sockets++
		}
	}
	return sockets >= most
}
