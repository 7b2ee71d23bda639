package main

import (
	"os"
	"os/signal"
	"syscall"
	"time"
)

// dieOf ends the process by a signal. It returns if Go would not let that signal kill us quietly.
func dieOf(fatal syscall.Signal) {
	if fatal == syscall.SIGINT || fatal == syscall.SIGTERM || fatal == syscall.SIGHUP {
		signal.Reset(fatal)
		_ = syscall.Kill(os.Getpid(), fatal)
		time.Sleep(time.Second) // Another thread may be the one to receive it.
	}
}
