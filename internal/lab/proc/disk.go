package proc

import (
	"context"
	"sync"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
)

// Disk stands between a child and the real disk, and makes its fsync and fdatasync calls wait.
// Calls wait side by side, so a delay adds latency without limiting throughput. One Disk may serve
// several children in turn, as when a server is restarted.
type Disk struct {
	delay time.Duration

	mu    sync.Mutex
	stall *stall // nil while the disk works
	calls int
	added time.Duration // the sum of the delays that those calls really met
}

type stall struct {
	held, over chan struct{}
	noteHeld   func()
}

// NewDisk returns a disk that adds delay to each call. It fails where the platform cannot intercept them.
func NewDisk(delay time.Duration) (*Disk, error) { return &Disk{delay: delay}, CanSlowDisks() }

// Stall holds every call from now on, until Resume. The channel is closed once a call is being held.
func (d *Disk) Stall() (held <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stall == nil {
		held := make(chan struct{})
		d.stall = &stall{held: held, over: make(chan struct{}), noteHeld: sync.OnceFunc(func() { close(held) })}
	}
	return d.stall.held
}

// Resume lets the held calls proceed.
func (d *Disk) Resume() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stall != nil {
		close(d.stall.over)
		d.stall = nil
	}
}

// Added returns the mean delay that the calls so far really met, apart from stalls, and how many there were.
func (d *Disk) Added() (mean time.Duration, calls int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.added / time.Duration(max(d.calls, 1)), d.calls
}

// hold returns when a call that arrived at the given time may proceed.
func (d *Disk) hold(ctx context.Context, arrived clock.Instant) {
	if clock.SleepUntil(ctx, arrived.Add(d.delay)) != nil {
		return
	}
	d.mu.Lock()
	d.calls++
	d.added += clock.Now().Sub(arrived)
	stall := d.stall
	d.mu.Unlock()
	if stall != nil {
		stall.noteHeld()
		_, _ = await.Receive(ctx, stall.over)
	}
}
