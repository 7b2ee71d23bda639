package main

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// dieOf ends the process by a signal. It returns only in a container's first process, which is immune.
func dieOf(signal syscall.Signal) {
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // A core file could hold the password.
	// Go has no call for the default action: after signal.Reset, SIGQUIT dumps the stacks and SIGUSR1 is ignored.
	var defaultAction [4]uint64
	const maskBytes = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&defaultAction)), 0, maskBytes, 0, 0)
	runtime.LockOSThread()
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), signal)
}
