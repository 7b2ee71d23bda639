package lab

import (
	"syscall"

	"golang.org/x/sys/unix"
)

func processorName() string {
	name, _ := syscall.Sysctl("machdep.cpu.brand_string")
	return name
}

func inMemory(folder string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(folder, &fs) == nil && unix.ByteSliceToString(fs.Fstypename[:]) == "tmpfs"
}
