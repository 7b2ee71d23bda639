package leasefile

import (
	"os"

	"golang.org/x/sys/unix"
)

// isLocal names the file systems that are known to keep their locks in this kernel.
func isLocal(file *os.File) bool {
	var stat unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &stat) != nil {
		return false
	}
	name := unix.ByteSliceToString(stat.Fstypename[:])
	return name == "apfs" || name == "hfs"
}

func bootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
}
