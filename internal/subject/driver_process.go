package subject

import (
	"context"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// driverProcess is a running driver, with all that it has started.
type driverProcess struct {
	*family
	remote *remote
	// stdin is the driver's end of its input, which we keep open to see how much it has left unread.
	stdin          *os.File
	killed, frozen atomic.Bool
}

func (p *driverProcess) Freeze() (clock.Instant, error) {
	p.frozen.Store(true)
	return p.freeze()
}

func (p *driverProcess) Thaw() (clock.Instant, error) {
	defer p.frozen.Store(false)
	return p.thaw()
}

// Kill ends the driver's holds as of the signal. Its output may close much later, if a child has inherited it.
func (p *driverProcess) Kill() (clock.Instant, error) {
	p.killed.Store(true)
	defer p.close()
	at, err := p.kill(p.SignalGroup)
	p.remote.endHolds(at)
	return at, err
}

// killAlone spares the driver's children, which find their input closed.
func (p *driverProcess) killAlone(input io.Closer) (clock.Instant, error) {
	p.killed.Store(true)
	at, err := p.kill(p.Signal)
	p.remote.endHolds(at)
	_ = input.Close()
	return at, err
}

// startDriver runs a driver until the sandbox closes. Whatever it does wrong meanwhile fails the client.
func startDriver(c *Client, words []string, readLimit time.Duration) (*remote, error) {
	stdin, to, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	from, stdout, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, stdin.Close(), to.Close())
	}
	defer stdout.Close()
	f, err := c.startFamily(words, nil, stdin, stdout)
	if err != nil {
		return nil, errors.Join(err, stdin.Close(), to.Close(), from.Close())
	}
	r := newRemote(c.sandbox.Context(), to, nil)
	r.abilities = c.subject.Abilities
	p := &driverProcess{family: f, remote: r, stdin: stdin}
	c.Process, c.KillHolder = p, func() (clock.Instant, error) { return p.killAlone(to) }
	c.sandbox.OnClose(f.close)
	// A write to a full pipe knows no context, and returns only when the pipe is closed.
	keepOpen := context.AfterFunc(c.sandbox.Context(), func() { _ = to.Close() })
	go func() {
		r.listen(from, func(mistake error) {
			if !p.killed.Load() {
				if mistake == nil {
					mistake = p.whySilent()
				}
				f.close()
				c.fail(mistake)
			}
		})
		_, _, _, _ = keepOpen(), to.Close(), from.Close(), stdin.Close()
	}()
	go func() {
		if err := p.watchInput(readLimit); err != nil {
			c.fail(err)
			f.close()
		}
	}()
	go func() {
		<-f.Exited() // Its children may keep its output open, which would pass for a driver that still holds.
		if !p.killed.Load() {
			f.close()
		}
		_ = from.SetReadDeadline(time.Now().Add(drainLimit))
	}()
	return r, nil
}

// whySilent explains the end of the driver's output.
func (p *driverProcess) whySilent() error {
	select {
	case <-p.Exited():
		return errors.New(p.ending() + " before its input had ended")
	case <-time.After(2 * drainLimit):
		return errors.New("closed its standard output before its input had ended")
	}
}
