package subject

import (
	"context"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/etcdlab/etcdlab/internal/client/await"
)

// inputPoll is how often a driver's input is checked for lines that it has not read.
const inputPoll = 100 * time.Millisecond

// backlog reports whether the driver has left lines in its input that it ought to read, and how
// many bytes it has read so far.
func (p *driverProcess) backlog() (overdue bool, read int64) {
	sent := p.remote.sent.Load()
	unread := unreadBytes(p.stdin)
	read = sent - int64(unread)
	return unread > 0 && !p.frozen.Load() && !p.remote.busy(read), read
}

// unreadBytes returns how much is waiting in a pipe, or 0 once that has been closed.
func unreadBytes(pipe *os.File) (n int) {
	if conn, err := pipe.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { n, _ = unix.IoctlGetInt(int(fd), bytesWaiting) })
	}
	return n
}

// watchInput fails once the driver has read nothing of its backlog for the limit, and returns nil when
// the driver has ended. It counts polls, so that a pause of etcdlab is not held against the driver.
func (p *driverProcess) watchInput(limit time.Duration) error {
	var idle time.Duration
	for before := int64(0); await.Sleep(p.remote.ended, inputPoll) == nil; {
		overdue, read := p.backlog()
		if idle += inputPoll; !overdue || read != before {
			idle = 0
		}
		if before = read; idle >= limit {
			return fmt.Errorf("has stopped reading its input: a line has waited there for %v", limit)
		}
	}
	return nil
}

// AwaitInputRead waits until a driver has read what it was sent. Call it before accusing a lock of
// being slow: if the driver has stopped reading, the trial ends with an error about the driver.
func (c *Client) AwaitInputRead(ctx context.Context) error {
	p, isDriver := c.Process.(*driverProcess)
	for isDriver {
		if overdue, _ := p.backlog(); !overdue {
			break
		}
		if err := await.Sleep(ctx, inputPoll); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}
