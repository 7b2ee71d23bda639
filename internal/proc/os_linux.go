package proc

import "syscall"

// childAttributes has the kernel end a child even if the janitor is killed along with us.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
