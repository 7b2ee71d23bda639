package tether

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// seesWholeFamily says that a guard with no children left has no descendants either.
const seesWholeFamily = true

// bindFamily names the guard, has orphans fall to it whatever group or session they have moved to,
// and has the kernel end the command even if the guard is killed.
func bindFamily(command *syscall.SysProcAttr) error {
	_ = os.WriteFile("/proc/self/comm", []byte(guardName), 0)
	command.Pdeathsig = syscall.SIGKILL
	return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

func processes() (all []process) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		afterName := stat[bytes.LastIndexByte(stat, ')')+1:]
		p, state := process{pid: pid}, ""
		if _, err := fmt.Sscan(string(afterName), &state, &p.parent, &p.group); err == nil {
			p.stopped, p.dead = state == "T" || state == "t", state == "Z" || state == "X"
			all = append(all, p)
		}
	}
	return all
}
