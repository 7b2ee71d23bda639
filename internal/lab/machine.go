package lab

import (
	"crypto/sha256"
	"fmt"
	"os"
	"runtime"
)

// Machine describes this computer well enough to tell it from another, without naming it.
func Machine() string {
	host, _ := os.Hostname()
	id, _ := os.ReadFile("/etc/machine-id") // where there is none, the host name has to do
	digest := sha256.Sum256(append([]byte("etcdlab "+host), id...))
	return fmt.Sprintf("%s/%s, %d x %s, %x", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), processorName(), digest[:4])
}
