package lab

import (
	"fmt"
	"os"

	"github.com/etcdlab/etcdlab/internal/proc"
	"github.com/etcdlab/etcdlab/internal/tether"
)

// childCommand is the first argument of every process in which the lab runs its own binary again.
const childCommand = "__child"

// IsChild reports whether a lab started this process. If so, main must call RunChild and no more.
func IsChild() bool {
	return len(os.Args) == 4 && os.Args[1] == childCommand || tether.IsGuard() || proc.IsHelper()
}

// RunChild plays the part that this process was started for.
func RunChild() error {
	if tether.IsGuard() {
		return tether.RunGuard()
	}
	if proc.IsHelper() {
		return proc.RunHelper()
	}
	switch part, argument := os.Args[2], os.Args[3]; part {
	case "proxy":
		return runProxy(argument)
	case "member":
		return runMember(argument)
	case "actor":
		return runActor(argument)
	case "job":
		return runJob(argument)
	default:
		return fmt.Errorf("no such child: %q", part)
	}
}

func childArgs(part, argument string) ([]string, error) {
	self, err := os.Executable()
	return []string{self, childCommand, part, argument}, err
}
