package proc

import "os"

// These are the first arguments with which this package runs its own program again.
const (
	janitorCommand = "__janitor"
	diskCommand    = "__disk"
)

// IsHelper reports whether this package started the process for its own needs. If so, main must
// call RunHelper and nothing else.
func IsHelper() bool {
	return len(os.Args) > 2 && (os.Args[1] == janitorCommand || os.Args[1] == diskCommand)
}

// RunHelper does the job that the process was started for.
func RunHelper() error {
	if os.Args[1] == janitorCommand {
		return runJanitor(os.Args[2])
	}
	return execOnDisk(os.Args[2], os.Args[3:])
}
