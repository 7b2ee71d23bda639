package tether

import (
	"slices"
	"syscall"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
)

const pollPause = 10 * time.Millisecond

// process is a row of the kernel's table.
type process struct {
	pid, parent, group int
	stopped, dead      bool
}

// tree finds a family in the kernel's table.
type tree struct {
	guard, command int
	// reaped is closed once the command's PID may be reused.
	reaped <-chan struct{}
}

// members lists the live processes of the family, parents first. A process belongs to it if its parent or the
// leader of its group does.
func (t tree) members() (members []process) {
	others := slices.DeleteFunc(processes(), func(p process) bool { return p.pid == t.guard })
	family := map[int]bool{t.guard: true}
	// The kernel does not reuse a PID while a process group has that ID. So if the command's PID has been
	// reused, a group with that ID is not ours.
	family[t.command] = !await.Closed(t.reaped) || !slices.ContainsFunc(others, func(p process) bool { return p.pid == t.command })
	for before := -1; before != len(others); {
		before = len(others)
		others = slices.DeleteFunc(others, func(p process) bool {
			if !family[p.pid] && !family[p.parent] && !family[p.group] {
				return false
			}
			family[p.pid] = true
			if !p.dead {
				members = append(members, p)
			}
			return true
		})
	}
	return members
}

// signal returns the members as it found them.
func (t tree) signal(signal syscall.Signal) []process {
	members := t.members()
	for _, p := range members {
		_ = syscall.Kill(p.pid, signal)
	}
	return members
}

// kill goes on until nobody is left, since a member may fork meanwhile.
func (t tree) kill() {
	for len(t.signal(syscall.SIGKILL)) > 0 {
		time.Sleep(pollPause)
	}
}
