package claim

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/session"
)

// The hand-off lock is a queue with shortcuts. docs/handoff.md says why they are safe.

const (
	// patience is how long a waiter counts on a baton alone, before it also watches the node before its own.
	patience = 500 * time.Millisecond
	// batonGrace lets a baton catch up with the deletion that it was written with.
	batonGrace = 10 * time.Millisecond
)

// Handoff is one session's way into the hand-off queue of a name.
type Handoff struct {
	Session *session.Session
	Name    string
	// quiet says that the last join did not have to wait, so that the next expects a short queue.
	quiet atomic.Bool
}

// Write joins the queue, and waits until no node is older.
func (h *Handoff) Write(ctx context.Context, manner Manner) (*Claim, error) {
	return h.contend(ctx, writerID(h.Session.Lease()), manner, manner)
}

// Read joins the queue, and waits until no writer's node is older.
// A session's readers must not wait for each other, so each takes a key that is not in use.
func (h *Handoff) Read(ctx context.Context, manner Manner) (*Claim, error) {
	for n := 0; ; n++ {
		if c, err := h.contend(ctx, readerID(h.Session.Lease(), n), Try, manner); !errors.Is(err, errSlotTaken) {
			return c, err
		}
	}
}

// A node is one place in a hand-off queue.
type node struct {
	*Claim
	layout
	id       nodeID
	patience time.Duration
	// tailless nodes scan the queue as they join, and so spare an idle lock the cost of the tail.
	tailless bool

	waitingSince time.Time // zero if it never had to wait
	held         bool
	behind       baton // the writers known to be next; only a writer that holds knows any
}

func (h *Handoff) contend(ctx context.Context, id nodeID, inProcess, inQueue Manner) (*Claim, error) {
	if h.Name == "" {
		return nil, ErrNoName
	}
	if strings.Contains(h.Name, reserved) {
		return nil, fmt.Errorf("%q is reserved for the lock's own keys: choose another name", reserved)
	}
	n := &node{layout: layoutOf(h.Name), id: id, patience: patience, tailless: h.quiet.Load()}
	if deadline, ok := ctx.Deadline(); ok {
		n.patience = min(patience, time.Until(deadline)/2)
	}
	return win(ctx, h.Session, n.node(id), inProcess, func(ctx, patient context.Context, c *Claim) error {
		n.Claim, c.leave, c.slot.tidy = c, n.leave, n.tidy
		err := n.enter(ctx, patient, inQueue)
		n.held = err == nil
		h.quiet.Store(n.held && n.waitingSince.IsZero())
		return err
	})
}

func (n *node) enter(ctx, patient context.Context, manner Manner) error {
	ahead := line{prefix: n.rivals(n.id), grace: batonGrace}
	page, err := n.join(ctx, patient, ahead, manner)
	if err != nil {
		return err
	}
	w := n.waiter(ahead, manner)
	w.listed = 0 // the page may be from the tail, whose node somebody may have deleted
	if page == unread {
		if page, err = w.look(ctx, firstPage, n.seen); err != nil {
			return err
		}
	}
	if manner == Try || w.predecessor(page) == nil {
		return w.wait(ctx, page) // it has nothing to wait for
	}
	n.waitingSince = time.Now()
	return n.await(ctx, w, page)
}

// join creates the node, and returns a page with a rival before it, if there is any. The tail names
// one without a scan. It is never taken to mean that there is none, nor to turn a try away.
func (n *node) join(ctx, patient context.Context, ahead line, manner Manner) (*pb.RangeResponse, error) {
	also := []clientv3.Op{ahead.newest(firstPage)}
	if !n.tailless {
		also[0] = when(createdAt(n.tail(), 0), also[0], clientv3.OpGet(n.tail()))
		if n.id.writes() {
			also = append(also, clientv3.OpPut(n.tail(), string(n.id), clientv3.WithLease(n.slot.session.Lease())))
		}
	}
	kv, resp, err := n.create(ctx, patient, "", also...)
	switch {
	case err != nil:
		return nil, err
	case !n.slot.owns(kv):
		return nil, fmt.Errorf("key %q exists, but not on this session's lease", n.slot.key)
	case !resp.Succeeded: // an earlier request made the node, perhaps with a tail
		n.tailless = false
		return unread, nil
	case n.tailless:
		return resp.Responses[1].GetResponseRange(), nil
	}
	read := resp.Responses[1].GetResponseTxn()
	page := read.Responses[0].GetResponseRange()
	if scanned := read.Succeeded; scanned {
		return page, nil
	}
	if manner == Try {
		return unread, nil
	}
	tail := page.Kvs[0]
	return &pb.RangeResponse{More: true, Kvs: []*mvccpb.KeyValue{
		{Key: []byte(n.node(nodeID(tail.Value))), CreateRevision: tail.ModRevision},
	}}, nil
}

// await returns when a baton comes or, since those ahead may die without sending one, when w finds the way clear.
func (n *node) await(ctx context.Context, w *waiter, page *pb.RangeResponse) error {
	inbox := n.slot.listen(n.inbox(n.id))
	defer inbox.linger()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	looked := make(chan error, 1)
	defer time.AfterFunc(n.patience, func() { looked <- w.wait(ctx, page) }).Stop()
	for {
		select {
		case kv := <-inbox.latest:
			if to, behind := baton(kv.Value).cut(); to == (place{n.id, n.created}) {
				n.seen, n.behind = kv.ModRevision, behind
				return nil
			}
		case err := <-looked:
			n.seen = w.seen
			return err
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
