package lab

import "syscall"

func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func processorName() string {
	name, _ := syscall.Sysctl("machdep.cpu.brand_string")
	return name
}
