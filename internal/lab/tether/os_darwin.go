package tether

import (
	"syscall"

	"golang.org/x/sys/unix"
)

const seesWholeFamily = false

// bindFamily can do nothing here, so an orphan is known only by its process group.
func bindFamily(*syscall.SysProcAttr) error { return nil }

func processes() (all []process) {
	const stopped, zombie = 4, 5 // SSTOP and SZOMB
	table, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for _, row := range table {
		all = append(all, process{
			pid: int(row.Proc.P_pid), parent: int(row.Eproc.Ppid), group: int(row.Eproc.Pgid),
			stopped: row.Proc.P_stat == stopped, dead: row.Proc.P_stat == zombie,
		})
	}
	return all
}
