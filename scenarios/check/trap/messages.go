package trap

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// These traps lose or delay messages.

var deadline = trap{
	name: "deadline", severity: report.Liveness, needs: []subject.Ability{subject.Resident, subject.Cancel}, readers: true, ttl: longTTL,
	impact: "While etcd is away, callers hang past their deadlines and pile up.",
	why:    "After the deadline the call removes its key under the client's context, and that waits for etcd.",
	remedy: "Return at the deadline, and clean up in the background.",
	script: func(t *trial) history.Judgement {
		a := t.client("A").hold()
		waiting, expire := context.WithCancelCause(t.ctx)
		defer expire(nil)
		b := t.clientWith("B", linked).waitUnder(waiting, a)
		inject(t, fault.Stall, "B's link", b.Link)
		b.staysOut(runner.SettleTime, a, "when its link stalled")
		t.mark("B's deadline", "passes", report.SpanFault)
		if expire(context.DeadlineExceeded); !b.ends(promptly) {
			return history.Violated("B's call had not returned %v after its deadline", promptly)
		}
		if b.Err == nil {
			b.staysOut(0, a, "at its deadline")
		}
		return history.Held("B's call returned at its deadline")
	},
}

var lostReply = trap{
	name: "lost-reply", severity: report.Liveness, needs: []subject.Ability{subject.Resident}, readers: true, ttl: longTTL,
	impact: "One broken connection leaves a key that blocks the lock until its lease ends, which in a living session is never.",
	why:    "A write that fails may have been applied, and the session keeps the forgotten key alive.",
	remedy: "After an unknown outcome, retry until etcd confirms that the key is held or gone, or revoke the lease.",
	variants: always(
		variant{name: "an acquire's request", script: lostAcquire(wire.Message.IsWrite)},
		variant{name: "an acquire's reply", script: lostAcquire(answersWrite)},
		variant{name: "a release's request", script: lostRelease(wire.Message.IsWrite)},
		variant{name: "a release's reply", script: lostRelease(answersWrite)},
	),
}

func answersWrite(m wire.Message) bool { return wire.Message{Body: m.Request}.IsWrite() }

// loss is a hook that, once armed, loses one message of a kind.
type loss struct {
	t     *trial
	kind  func(wire.Message) bool
	armed atomic.Bool
}

func (l *loss) hook(m wire.Message) error {
	if !l.kind(m) || !l.armed.CompareAndSwap(true, false) {
		return nil
	}
	l.t.mark("A's message", "is lost", report.SpanFault)
	l.t.noteFault("", "A", "has its connection break, which loses: "+m.String())()
	return errors.New("the connection broke")
}

// judge wants the lock to reach the next client, and to stay with it.
func (l *loss) judge(a *client, b *call) history.Judgement {
	verdict := b.entersPromptly("A's message was lost, though nobody held")
	if a.needsView(); l.armed.Load() {
		l.t.leaveOut("it was seen to send no write that could be lost")
	}
	if verdict.Verdict == report.Held {
		b.keepsOut("C", "after A had made up for its lost message")
	}
	return verdict
}

func lostAcquire(kind func(wire.Message) bool) script {
	return func(t *trial) history.Judgement {
		loss := &loss{t: t, kind: kind}
		unlucky := t.clientWith("A", subject.Options{Hook: loss.hook})
		loss.armed.Store(true)
		a := unlucky.ask(t.ctx)
		if limit := 2 * promptly; !a.ends(limit) {
			return history.Violated("A was still waiting for a free lock %v after its message was lost", limit)
		}
		if a.Err == nil {
			a.keepsOut("D", "after its message had been lost").release()
		}
		return loss.judge(unlucky, t.client("B").ask(t.ctx))
	}
}

func lostRelease(kind func(wire.Message) bool) script {
	return func(t *trial) history.Judgement {
		loss := &loss{t: t, kind: func(m wire.Message) bool { return kind(m) || kind(asWrite(m)) }}
		a := t.clientWith("A", subject.Options{Hook: loss.hook}).hold()
		b := t.client("B").waitBehind(a)
		loss.armed.Store(true)
		t.within(promptly, a.releaseInBackground())
		return loss.judge(a.client, b)
	}
}

// asWrite lets a revocation count as a write, since some locks release by revoking their lease.
func asWrite(m wire.Message) wire.Message {
	if _, ok := m.Body.(*pb.LeaseRevokeRequest); ok {
		m.Body = &pb.DeleteRangeRequest{}
	}
	if _, ok := m.Request.(*pb.LeaseRevokeRequest); ok {
		m.Request = &pb.DeleteRangeRequest{}
	}
	return m
}

var lateWatch = trap{
	name: "late-watch", severity: report.Liveness, needs: []subject.Ability{subject.Resident}, readers: true, ttl: longTTL,
	impact: "Now and then a waiter sleeps on a free lock, and everybody queues behind it.",
	why:    "The watch starts from the present, so a release between the look and the watch is never seen.",
	remedy: "Watch from the revision of the look, or look again once the watch exists.",
	script: func(t *trial) history.Judgement {
		a := t.client("A").hold()
		watching := make(chan struct{})
		aboutToWatch := sync.OnceFunc(func() { close(watching) })
		holdingUp, letWatch := context.WithCancel(t.ctx)
		defer letWatch()
		var asking atomic.Bool
		waiter := t.clientWith("B", subject.Options{Hook: func(m wire.Message) error {
			if request, ok := m.Body.(*pb.WatchRequest); ok && request.GetCreateRequest() != nil && asking.Load() {
				aboutToWatch()
				<-holdingUp.Done()
			}
			return nil
		}})
		asking.Store(true)
		b := waiter.ask(t.ctx)
		if !t.within(promptly, watching) {
			t.must(b.AwaitAsked(t.ctx))
			b.staysOut(0, a, "before any fault")
			if b.needsView(); !await.Closed(watching) {
				t.leaveOut(noWatch)
			}
		}
		b.staysOut(0, a, "before any fault")
		a.release()
		t.mark("B's watch", "reaches etcd", report.SpanFault)
		letWatch()
		return b.entersPromptly("A released, just before B's watch began")
	},
}
