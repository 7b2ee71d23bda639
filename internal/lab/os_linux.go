package lab

import (
	"os"
	"regexp"
	"syscall"
)

// childAttributes has the kernel end a child even if the janitor is killed along with us.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// hardware returns the processor's name, and an identifier that differs between machines. Clones of
// one virtual machine share their name and machine-id, so it is that of the current boot.
func hardware() (processor, id string) {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	info, _ := os.ReadFile("/proc/cpuinfo")
	if match := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(info); match != nil {
		return string(match[1]), string(boot)
	}
	return "CPU", string(boot)
}
