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
	model, id := hardware()
	digest := sha256.Sum256([]byte("etcdlab\x00" + host + "\x00" + id))
	return fmt.Sprintf("%s/%s, %d x %s, %x", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), model, digest[:4])
}
