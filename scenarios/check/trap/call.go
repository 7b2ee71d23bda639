package trap

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// call is a client's call to acquire.
type call struct {
	*subject.Call
	*client
	// heldUntil is set by release.
	heldUntil clock.Instant
}

// ask calls acquire in the background.
func (c *client) ask(ctx context.Context) *call {
	c.t.begin(c.who, "asks", report.SpanWaiting)
	call := &call{Call: c.Begin(ctx, c.name), client: c}
	c.t.calls = append(c.t.calls, call)
	return call
}

// hold acquires what nobody holds.
func (c *client) hold() *call {
	call := c.ask(c.t.ctx)
	if !call.ends(10*promptly+c.slack()) || call.Err != nil {
		c.t.end(history.Unknown("%s could not acquire with nobody in the way: %v", c.who, call.whyOut()))
	}
	return call
}

// waitBehind returns once the client has been seen to ask etcd, and has had time to set its watch.
func (c *client) waitBehind(holder *call) *call { return c.waitUnder(c.t.ctx, holder) }

func (c *client) waitUnder(ctx context.Context, holder *call) *call {
	call := c.ask(ctx)
	c.t.must(call.AwaitAsked(c.t.ctx))
	call.staysOut(runner.SettleTime+2*c.Startup(), holder, "before any fault")
	return call
}

// whyOut says why a call has not acquired the lock.
func (c *call) whyOut() error {
	if await.Closed(c.Done) {
		return c.Err
	}
	return errors.New("it was still waiting")
}

// ends reports whether the call returns in time.
func (c *call) ends(limit time.Duration) bool { return c.t.within(limit, c.Done) }

// enters reports whether the call succeeds in time. If it fails instead, the script cannot go on.
func (c *call) enters(limit time.Duration) bool {
	ended := c.ends(limit)
	if ended && c.Err != nil {
		c.t.must(fmt.Errorf("%s, while waiting: %w", c.who, c.Err))
	}
	return ended
}

// entersPromptly judges a wait that nothing should block any more.
func (c *call) entersPromptly(after string) history.Judgement {
	if limit := promptly + c.slack(); !c.enters(limit) {
		return history.Violated("%s was still waiting %v after %s", c.who, limit, after)
	}
	return history.Held("%s entered promptly after %s", c.who, after)
}

// staysOut ends the script if the call enters while somebody holds.
func (c *call) staysOut(limit time.Duration, holder *call, when string) {
	if c.enters(limit) {
		c.forbidOverlap(holder, when)
		c.t.end(history.Unknown("%s stopped before it was asked to, and %s entered only then", holder.who, c.who))
	}
}

// forbidOverlap fails the subject if a holder went on after this call had entered, whatever the trap looks for.
func (c *call) forbidOverlap(holder *call, when string) {
	if c.overlaps(holder) {
		c.t.severity = report.Safety
		c.t.end(history.Violated("%s entered while %s held, %s", c.who, holder.who, when))
	}
}

// overlaps reports whether an earlier holder was seen to go on after this call had entered.
func (c *call) overlaps(holder *call) bool {
	if holder.heldUntil != 0 {
		return holder.heldUntil > c.At
	}
	overlap := holder.heldAfter(c.At)
	if overlap && c.t.subject.Can(subject.Polled) {
		c.heldAfter(c.At) // The judge explains an overlap only once the newcomer has said yes a second time.
	}
	return overlap
}

func (c *call) heldAfter(moment clock.Instant) bool {
	held, err := c.Hold.HeldAfter(c.t.ctx, moment)
	c.t.must(err)
	return held
}

// stillHolds ends the script unless the client says, as of now, that it holds.
func (c *call) stillHolds() {
	if !c.heldAfter(clock.Now()) || c.Hold.Err() != nil {
		c.t.end(history.Unknown("%s lost its lock before any fault: %v", c.who, c.Hold.Err()))
	}
}

func (c *call) release() {
	c.letGo()
	c.t.must(c.Hold.Release(c.t.ctx))
	if c.t.subject.Can(subject.Polled) && c.Lease() != 0 {
		// A service may exit and leave its lease to expire. That is safe, and waiting for it would only cost a minute.
		_, _ = c.t.etcd().Revoke(c.t.ctx, c.Lease())
	}
}

// releaseInBackground is for a release that may fail or hang. The channel is closed when it has returned.
func (c *call) releaseInBackground() <-chan struct{} {
	c.letGo()
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		_ = c.Hold.Release(c.t.ctx)
	}()
	return returned
}

func (c *call) letGo() {
	last, _ := c.Hold.LastHeld()
	c.heldUntil = max(last, c.At)
	c.t.mark(c.who, "releases", report.SpanActive)
}

// handOverTo releases, and ends the script unless the waiter then acquires, which proves that it
// had really been waiting.
func (c *call) handOverTo(waiter *call) {
	c.release()
	expiry := c.t.ttl
	if c.t.trap.ttl == longTTL { // No lease is meant to expire, so waiting for that would only cost a minute.
		expiry = 2 * promptly
	}
	if !waiter.enters(expiry + promptly + waiter.slack()) {
		c.t.end(history.Unknown("%s did not enter after %s had released either", waiter.who, c.who))
	}
	waiter.forbidOverlap(c, "just before its release")
}

// keepsOut has a new client ask for the lock, and ends the script unless it has to wait until the
// release. It returns the new client, which then holds.
func (c *call) keepsOut(newcomer, when string) *call {
	call := c.t.clientWith(newcomer, patient).ask(c.t.ctx)
	c.t.must(call.AwaitAsked(c.t.ctx))
	call.staysOut(time.Second+call.slack(), c, when)
	c.handOverTo(call)
	return call
}

// draw adds to the timeline how the call ended, if it has.
func (c *call) draw() {
	switch {
	case !await.Closed(c.Done):
	case c.Err != nil:
		c.t.events.Add(history.Step{Who: c.who, What: "gets an error", Kind: report.SpanRefused, At: c.At})
	default:
		c.t.events.Add(history.Step{Who: c.who, What: "holds", Kind: report.SpanActive, At: c.At, Lasting: true})
	}
}
