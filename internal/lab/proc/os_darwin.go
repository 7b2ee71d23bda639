package proc

import (
	"errors"
	"syscall"
)

func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// CanSlowDisks fails where a child's fsync calls cannot be intercepted.
func CanSlowDisks() error { return errors.New("slowing or stalling a disk needs Linux") }

func (w *Workspace) startOnDisk(Command) (*Process, error) { return nil, CanSlowDisks() }

func execOnDisk(string, []string) error { return CanSlowDisks() }

func hasSockets(int, uint64) bool { return false }
