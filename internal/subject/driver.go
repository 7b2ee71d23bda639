package subject

import (
	"context"
	"fmt"
	"slices"
	"time"
	"unicode"

	"github.com/etcdlab/etcdlab/driver"
	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/lab"
)

var driverPlaceholders = []string{"{endpoints}", "{ttl}"}

const (
	// answerLimit is how long a driver may take to read a line, or to acquire or release a free lock.
	// It is also the default of --start-timeout.
	answerLimit = 10 * time.Second
	maxNameSize = 40
)

// driverForm is a program that speaks the driver protocol. One process is one client.
type driverForm struct {
	template template
	// several says that it may be given more than one endpoint.
	several bool
	// firstIsDown puts an endpoint that refuses connections before the others.
	firstIsDown bool
	// startLimit is how long it may take to say "ready". It is longer in trials, where many start at once.
	startLimit time.Duration
	// readLimit is how long it may leave a line unread.
	readLimit time.Duration
	// startup is how long it took to get ready when it was alone.
	startup time.Duration
	// introduced gets its ready line.
	introduced func(driver.Line)
}

func (d driverForm) cost() int { return min(2+int(d.startup/(100*time.Millisecond)), Heavy) }

func (driverForm) acquireDelay() time.Duration { return 0 }

func (d driverForm) abilities() []Ability {
	if d.several {
		return []Ability{Resident, Names, Switches, Endpoints}
	}
	return []Ability{Resident, Names, Switches}
}

func (d driverForm) open(ctx context.Context, c *Client, options Options) error {
	if err := c.openLink(options); err != nil {
		return err
	}
	endpoints := c.Link.Endpoints()
	if !d.several {
		endpoints = endpoints[:1]
	}
	if d.firstIsDown {
		down, err := c.sandbox.Link(options.Via...)
		if err != nil {
			return err
		}
		down.Refuse()
		endpoints = slices.Concat(down.Endpoints(), endpoints)
	}
	r, err := startDriver(c, d.template.fill(endpoints, options.TTL, ""), d.readLimit)
	if err != nil {
		return fmt.Errorf("%s %w", c.subject.Name, err)
	}
	c.acquire, r.cancels = r.acquire, c.subject.Can(Cancel)
	c.sandbox.AllowForStartup(2 * d.startup)
	defer c.failAfter(d.startLimit, `did not say "ready"`, "; if it is slow to start, raise --start-timeout")()
	select {
	case ready := <-r.ready:
		if d.introduced != nil {
			d.introduced(ready)
		}
		return nil
	case <-c.sandbox.Context().Done():
		return context.Cause(c.sandbox.Context())
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// failAfter ends the trial unless it is stopped in time. It counts short sleeps, so that a pause of
// etcdlab's own is not held against the command.
func (c *Client) failAfter(limit time.Duration, silence, advice string) (stop func()) {
	ctx, stop := context.WithCancel(c.sandbox.Context())
	go func() {
		const steps = 50
		for range steps {
			if await.Sleep(ctx, limit/steps) != nil {
				return
			}
		}
		c.fail(fmt.Errorf("%s within %v (it has to flush its output after each line%s)", silence, limit, advice))
	}()
	return stop
}

// introduceDriver starts a driver, learns its name and its abilities, and has it take a free lock.
func introduceDriver(ctx context.Context, l *lab.Lab, text string, command template, timeout StartTimeout) (Subject, error) {
	s := Subject{Name: fmt.Sprintf("the driver %.60q", text), Flags: timeout.after("--driver", text), Caveat: command.caveat(driverPlaceholders)}
	var ready driver.Line
	var startup time.Duration
	options, began := Options{Params: Params{TTL: rehearsalTTL}}, time.Now()
	form := driverForm{template: command, startLimit: timeout.or(answerLimit), readLimit: max(time.Duration(timeout), answerLimit)}
	first := form
	first.introduced = func(line driver.Line) { ready, startup = line, time.Since(began) }
	s.Form = first
	if err := rehearse(ctx, l, s, options, takeFreeLock); err != nil && s.Caveat != "" {
		return s, fmt.Errorf("%s, and %w", s.Caveat, err)
	} else if err != nil {
		return s, err
	}
	if len(ready.ID) > maxNameSize || slices.ContainsFunc([]rune(ready.ID), func(r rune) bool { return !unicode.IsPrint(r) }) {
		return s, fmt.Errorf("%s calls itself %.60q; a name has to be printable, and at most %d bytes long", s.Name, ready.ID, maxNameSize)
	}
	s.Name = ready.ID
	for _, ability := range []Ability{Token, Lost, Cancel, Concurrent, FIFO, Login} {
		if slices.Contains(ready.Words, string(ability)) {
			s.Abilities = append(s.Abilities, ability)
		}
	}

	// Not every library takes a list of endpoints. One that does gets past a first one that is down.
	second := form
	second.several, second.firstIsDown = true, true
	s.Form = second
	options.Via = l.Endpoints()[:1]
	trying, stop := context.WithTimeout(ctx, 2*time.Second+3*time.Since(began))
	defer stop()
	form.several = rehearse(trying, l, s, options, takeFreeLock) == nil
	form.startLimit, form.startup = 6*form.readLimit, startup
	s.Form = form
	return s, context.Cause(ctx)
}

func takeFreeLock(ctx context.Context, c *Client) error {
	// The second is for the error about a driver that does not even read, which says more.
	limit := c.subject.Form.(driverForm).readLimit + time.Second
	stop := c.failAfter(limit, `did not answer "acquire" for a free lock`, "")
	hold, err := c.Acquire(ctx, c.sandbox.Prefix+"lock")
	if stop(); err != nil {
		return c.blame(fmt.Errorf("could not acquire a free lock: %w", err))
	}
	defer c.failAfter(limit, `did not answer "release"`, "")()
	if err := hold.Release(ctx); err != nil {
		return c.blame(fmt.Errorf("could not release its lock: %w", err))
	}
	return nil
}
