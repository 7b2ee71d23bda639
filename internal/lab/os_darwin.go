package lab

import "syscall"

func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// hardware returns the processor's name, and the identifier of the current boot.
func hardware() (processor, id string) {
	processor, _ = syscall.Sysctl("machdep.cpu.brand_string")
	id, _ = syscall.Sysctl("kern.bootsessionuuid")
	return processor, id
}
