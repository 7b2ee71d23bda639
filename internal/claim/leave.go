package claim

import (
	"context"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/retry"
)

const (
	// frontPage is how many nodes a scan of the front reads, and so how many hand-offs share its cost.
	frontPage = 128
	// maxBatons keeps a transaction within etcd's default limit of 128 operations.
	maxBatons = 100
)

// leave deletes the node, and lets in those whom it kept out.
func (n *node) leave() error {
	if !n.held {
		return n.giveUp()
	}
	if n.id.writes() && n.behind == "" && !n.waitingSince.IsZero() {
		n.learnWhoIsNext()
	}
	if n.behind == "" {
		return n.leaveThenWake()
	}
	resp, err := n.delete(n.pass(n.behind))
	if resp == nil { // a baton can be refused, for want of space or permission, where a deletion is not
		return n.leaveThenWake()
	}
	if !resp.Succeeded || !last(resp).GetResponseTxn().Succeeded {
		n.wake(resp.Header.Revision)
	}
	return err
}

func (n *node) leaveThenWake() error {
	resp, err := n.delete(clientv3.OpGet(n.rivals(n.id), clientv3.WithPrefix(), clientv3.WithCountOnly()))
	if resp != nil && (!resp.Succeeded || last(resp).GetResponseRange().Count > 0) {
		n.wake(resp.Header.Revision)
	}
	return err
}

// giveUp wakes the front if a baton had just come, or if the node leaves before it has had a look of
// its own: else a stream of impatient waiters could miss a holder's death for ever. Those that have
// waited longer spare etcd the scan, since they may be leaving a long queue by the thousand.
func (n *node) giveUp() error {
	if err := n.slot.gate.enter(n.slot.session.Context()); err != nil {
		return err
	}
	defer n.slot.gate.exit()
	if n.waitingSince.IsZero() || time.Since(n.waitingSince) < patience {
		return n.leaveThenWake()
	}
	resp, err := n.delete()
	if resp != nil && last(resp).GetResponseDeleteRange().Deleted > 0 {
		n.wake(resp.Header.Revision)
	}
	return err
}

// delete deletes the node along with what belongs to it, and does also if it finds it there.
func (n *node) delete(also ...clientv3.Op) (*clientv3.TxnResponse, error) {
	if n.tailless {
		return n.slot.delete(n.created, append([]clientv3.Op{clientv3.OpDelete(n.inbox(n.id))}, also...)...)
	}
	return n.slot.delete(n.created, append(n.tidy(n.created), also...)...)
}

// tidy deletes the tail, if it still names the node that was created at a revision, and last the node's baton.
func (n *node) tidy(created int64) []clientv3.Op {
	return []clientv3.Op{
		when(clientv3.Compare(clientv3.ModRevision(n.tail()), "=", created), clientv3.OpDelete(n.tail())),
		clientv3.OpDelete(n.inbox(n.id)),
	}
}

// pass puts a baton in the inbox of the first node that it names, if that node still exists.
func (n *node) pass(b baton) clientv3.Op {
	to, _ := b.cut()
	return when(createdAt(n.node(to.id), to.created), clientv3.OpPut(n.inbox(to.id), string(b), clientv3.WithLease(to.id.lease())))
}

func (n *node) learnWhoIsNext() {
	ctx, cancel := context.WithTimeout(n.slot.session.Context(), patience)
	defer cancel()
	front, _ := n.front(ctx, n.seen, frontPage)
	n.behind = batonOf(slices.DeleteFunc(front, func(p place) bool { return p.created == n.created }))
}

// wake sends batons to the nodes that this one kept out, and that nothing does now that it is gone.
// It gives up after patience, by when they are looking for themselves.
func (n *node) wake(gone int64) {
	ctx, cancel := context.WithTimeout(n.slot.session.Context(), patience)
	defer cancel()
	for {
		front, more := n.front(ctx, gone, frontPage)
		if more && n.id.writes() && !slices.ContainsFunc(front, place.writes) {
			front, _ = n.front(ctx, gone, 0) // the readers go on past the page
		}
		missed := false
		for passes := range slices.Chunk(n.admit(front), maxBatons) {
			resp, err := retry.Send(ctx, n.slot.client, func(ctx context.Context) (*clientv3.TxnResponse, error) {
				return n.slot.client.Txn(ctx).Then(passes...).Commit()
			})
			if err != nil {
				return
			}
			for _, pass := range resp.Responses {
				missed = missed || !pass.GetResponseTxn().Succeeded
			}
			gone = resp.Header.Revision
		}
		if !missed {
			return
		}
	}
}

// admit passes to the writer at the front, or to the readers there, if this node had been in their way.
func (n *node) admit(front []place) (passes []clientv3.Op) {
	for i, p := range front {
		if p.writes() {
			if i == 0 && p.created > n.created {
				passes = append(passes, n.pass(batonOf(front)))
			}
			break
		}
		if n.id.writes() && p.created > n.created {
			passes = append(passes, n.pass(baton(p.String())))
		}
	}
	return passes
}

// front reads the oldest nodes, oldest first, at a revision from atLeast on. If it cannot, it returns none.
func (n *node) front(ctx context.Context, atLeast, limit int64) (front []place, more bool) {
	resp, err := readSince(ctx, n.slot.client, atLeast, func(opts ...clientv3.OpOption) clientv3.Op {
		return clientv3.OpGet(n.nodes(), append(opts, clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithLimit(limit),
			clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend))...)
	})
	if err != nil {
		return nil, false
	}
	page := resp.Responses[0].GetResponseRange()
	for _, kv := range page.Kvs {
		front = append(front, place{nodeID(kv.Key[len(n.nodes()):]), kv.CreateRevision})
	}
	return front, page.More
}
