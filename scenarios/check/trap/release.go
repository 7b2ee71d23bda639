package trap

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

var staleRelease = trap{
	name: "stale-release", severity: report.Safety, readers: true, victims: 1, clients: 4,
	impact:   "A holder whose release comes late frees its successor's lock, and a third client enters beside that one.",
	why:      "The release deletes the key without making sure, in the same step, that it is still the releaser's own.",
	remedy:   "Delete in a transaction that compares the key's create revision with the one that was acquired.",
	variants: always(variant{name: "A is frozen", script: frozenRelease}, variant{name: "A's write is held up", script: delayedRelease}),
}

func frozenRelease(t *trial) history.Judgement {
	a := t.clientWith("A", victim).hold()
	b, frozen := t.freezeUntilSucceeded(a, a.Process, t.clientWith("B", patient))
	return b.outlastsRelease(func() <-chan struct{} {
		// Send the release while A is still frozen, so that A reads it before it can learn of its loss.
		released := a.releaseInBackground()
		t.sleep(50 * time.Millisecond)
		t.heal("A", frozen)
		return released
	})
}

// delayedRelease catches a release that checks that the key is its own, and deletes it in a second step.
func delayedRelease(t *trial) history.Judgement {
	var releasing atomic.Bool
	writing := make(chan struct{})
	aboutToWrite := sync.OnceFunc(func() { close(writing) })
	holdingUp, letWrite := context.WithCancel(t.ctx)
	defer letWrite()
	a := t.clientWith("A", subject.Options{Linked: true, Hook: func(m wire.Message) error {
		if releasing.Load() && m.IsWrite() {
			aboutToWrite()
			<-holdingUp.Done()
		}
		return nil
	}}).hold()
	b := t.clientWith("B", patient).waitBehind(a)
	a.stillHolds()
	releasing.Store(true)
	released := a.releaseInBackground()
	if t.eventually(promptly, func() bool { return await.Closed(writing) || await.Closed(released) }); !await.Closed(writing) {
		t.leaveOut("its release was seen to send no write that could be held up")
	}
	inject(t, fault.Stall, "A's link", a.Link)
	if limit := t.ttl + 2*promptly + b.slack(); !b.enters(limit) {
		return history.Unknown("the lock had not passed on %v after A's link stalled", limit)
	}
	return b.outlastsRelease(func() <-chan struct{} {
		t.mark("A's write", "reaches etcd", report.SpanFault)
		a.Link.Resume()
		letWrite()
		return released
	})
}

// outlastsRelease lets C wait behind the new holder, and judges what the old one's release then does.
func (c *call) outlastsRelease(release func() (returned <-chan struct{})) history.Judgement {
	t := c.t
	waiter := t.clientWith("C", patient).waitBehind(c)
	c.stillHolds()
	if limit := 5 * promptly; !t.within(limit, release()) {
		return history.Unknown("A's release had not returned after %v", limit)
	}
	// C may poll too seldom to notice a free lock, whereas a new client reads the key at once.
	newcomer := t.clientWith("D", patient).ask(t.ctx)
	t.must(newcomer.AwaitAsked(t.ctx))
	limit := promptly + newcomer.slack()
	switch intruder := t.firstToEnter(limit, waiter, newcomer); {
	case intruder != nil && intruder.overlaps(c):
		return history.Violated("after A's late release, %s entered while B held", intruder.who)
	case intruder != nil:
		return history.Violated("A's late release took the lock from B, and gave it to %s", intruder.who)
	}
	c.stillHolds()
	c.release()
	if t.firstToEnter(limit, waiter, newcomer) == nil {
		return history.Unknown("nobody entered after B had released either")
	}
	return history.Held("after A's late release, the others stayed out until B released")
}
