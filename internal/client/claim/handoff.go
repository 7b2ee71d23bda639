package claim

import (
	"context"
	"math"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/watch"
)

const (
	// turnTime is how long a waiter counts on a hand-off for each turn before its predecessor's.
	// In a queue that moves more slowly than that, the cost of watching the predecessor does not matter.
	turnTime = 25 * time.Millisecond
	// maxHandoffWait bounds the delay when a hand-off does not come.
	maxHandoffWait = 500 * time.Millisecond
	// maxHandoffBytes bounds what a hand-off takes of etcd's quota. It holds up to about 16 places.
	maxHandoffBytes = 80
	// minScan is how many keys a scan reads at least.
	minScan = 24
)

func handoffWait(turns int64) time.Duration {
	return min(time.Duration(turns)*turnTime, maxHandoffWait)
}

// A place is the key of a writer, which is named after its lease.
type place struct {
	lease   clientv3.LeaseID
	created int64
}

// successors are places that follow each other in the queue with nobody in between.
type successors []place

// A handoff tells a waiter that at a revision its key existed, and no older one did.
type handoff struct {
	revision int64
	rest     successors // those that are known to come after it
}

// encode returns the value that hands the lock to the first. It lists as many of
// the others as fit, each as the differences of its lease and revision from the one before.
func (s successors) encode() string {
	value := []byte(handoffMark)
	for i := 1; i < len(s); i++ {
		longer := append(strconv.AppendInt(value, int64(s[i].lease-s[i-1].lease), 36), '.')
		if longer = append(strconv.AppendInt(longer, s[i].created-s[i-1].created, 36), ' '); len(longer) > maxHandoffBytes {
			break
		}
		value = longer
	}
	return string(value)
}

// decode reads a hand-off from a waiter's key. It takes as much of the list as it understands.
func decode(kv *mvccpb.KeyValue) (h handoff, ok bool) {
	list, ok := strings.CutPrefix(string(kv.Value), handoffMark)
	h.revision = kv.ModRevision
	at := place{clientv3.LeaseID(kv.Lease), kv.CreateRevision}
	for step := range strings.FieldsSeq(list) {
		a, b, _ := strings.Cut(step, ".")
		lease, leaseErr := strconv.ParseInt(a, 36, 64)
		created, err := strconv.ParseInt(b, 36, 64)
		if leaseErr != nil || err != nil {
			break
		}
		at = place{at.lease + clientv3.LeaseID(lease), at.created + created}
		h.rest = append(h.rest, at)
	}
	return h, ok
}

// turnsUntil is about how many hand-offs there are until the key that was created at a revision, or 0 if none is on its way.
func (s successors) turnsUntil(created int64) int64 {
	for i, p := range s {
		if p.created >= created {
			return int64(i + 1)
		}
	}
	if len(s) == 0 {
		return 0
	}
	// Others may have joined between the last of the list and this key. Only a few
	// are allowed for, since one of them may be of a kind that hands nothing on.
	return int64(len(s)) + min(created-s[len(s)-1].created, firstPage)
}

// write returns the transaction that hands the lock to the first, if its key still exists and accepts that.
// If not, the last of its replies has that key.
func (s successors) write(name string) txn {
	key := keyOf(name, s[0].lease)
	return txn{
		[]clientv3.Cmp{createdAt(key, s[0].created), clientv3.Compare(clientv3.Value(key), "=", waitingMark)},
		[]clientv3.Op{clientv3.OpPut(key, s.encode(), clientv3.WithIgnoreLease())},
		[]clientv3.Op{clientv3.OpGet(key, clientv3.WithKeysOnly())},
	}
}

// missed reports whether that transaction failed because the key had gone.
func (s successors) missed(o outcome) bool {
	return !o.Succeeded && found(o.Responses[len(o.Responses)-1]).GetCreateRevision() != s[0].created
}

// scan lists the oldest writers from a create revision on, up to the first contender of another kind, as
// of a revision from atLeast on. Hand-offs are only for speed, so if it cannot, it lists none.
//
// It reads only the keys, which etcd has in memory, unless it meets one that could be anything.
func (c *Claim) scan(ctx context.Context, from, atLeast int64, keysOnly bool) (list successors) {
	resp, err := read(ctx, c.client, atLeast, Prefix(c.name), keysOnlyIf(keysOnly, clientv3.WithPrefix(), clientv3.WithMinCreateRev(from),
		clientv3.WithLimit(int64(max(minScan, c.queuedHere()))), clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend))...)
	if err != nil {
		return nil
	}
	for _, kv := range resp.Kvs {
		lease, _ := strconv.ParseInt(string(kv.Key[len(c.name)+1:]), 16, 64)
		switch p := (place{clientv3.LeaseID(lease), kv.CreateRevision}); {
		case !keysOnly && !IsContender(c.name, kv):
		case string(kv.Key) == keyOf(c.name, p.lease):
			list = append(list, p)
		case keysOnly && !IsReader(c.name, kv):
			return c.scan(ctx, from, atLeast, false)
		default:
			return list
		}
	}
	return list
}

func keysOnlyIf(keysOnly bool, opts ...clientv3.OpOption) []clientv3.OpOption {
	if keysOnly {
		return append(opts, clientv3.WithKeysOnly())
	}
	return opts
}

// accept is for a writer that has won after a wait. Unless it is told who is next, it finds out
// while it holds. Whoever joins after that finds only the holder ahead, and expects no hand-off.
func (c *Claim) accept(ctx context.Context, h handoff) error {
	next := make(chan successors, 1)
	if c.seen, c.next = h.revision, next; len(h.rest) > 0 {
		next <- h.rest
		return nil
	}
	go func() {
		ctx, cancel := context.WithTimeout(withValues(c.session.Context(), ctx), maxHandoffWait)
		defer cancel()
		next <- c.scan(ctx, c.created+1, c.seen, true)
	}()
	return nil
}

// restartHandoffs hands the lock to the front of the queue, after the claim has left at a revision
// without doing so. It gives up after maxHandoffWait, by when the waiters are reading the queue themselves.
func (c *Claim) restartHandoffs(left int64) {
	ctx, cancel := context.WithTimeout(c.session.Context(), maxHandoffWait)
	defer cancel()
	for {
		front := c.scan(ctx, 0, left, true)
		if len(front) == 0 || front[0].created < c.created { // nobody, or one that the claim did not keep out
			return
		}
		o := commit(ctx, c.client, front.write(c.name))
		if o.err != nil || !front.missed(o) {
			return
		}
		left = o.Header.Revision
	}
}

// lingering is how long a key stays watched after a wait, so that a caller that comes straight back need not set up a watch.
const lingering = 500 * time.Millisecond

// An inbox watches a waiter's own key for hand-offs from other clients.
type inbox struct {
	latest await.Latest[*mvccpb.KeyValue]
	expiry *time.Timer
}

// listen returns the values that are put in the key, and a function to call when the wait is over.
// If the key has no inbox, it starts one only if that is needed, and else returns a nil channel.
func (k *localKey) listen(needed bool) (_ <-chan *mvccpb.KeyValue, linger func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	in := k.inbox
	if in == nil || !in.expiry.Stop() {
		if !needed {
			return nil, func() {}
		}
		ctx, cancel := context.WithCancel(k.session.Context())
		in = &inbox{latest: await.NewLatest[*mvccpb.KeyValue]()}
		k.inbox, in.expiry = in, time.AfterFunc(math.MaxInt64, func() {
			cancel()
			k.mu.Lock()
			defer k.mu.Unlock()
			if k.inbox == in {
				k.inbox = nil
				k.dropIfUnused()
			}
		})
		go in.follow(ctx, k)
	}
	return in.latest, func() { in.expiry.Reset(lingering) }
}

// follow watches from the present, and a read covers the time before. If etcd refuses that, the waiter finds its turn without a hand-off.
func (in *inbox) follow(ctx context.Context, k *localKey) {
	for ctx.Err() == nil {
		for resp := range watch.Responses(ctx, k.client, k.key, clientv3.WithFilterDelete()) {
			if resp.Created {
				if kv, _, _ := readKey(ctx, k.client, resp.Header.Revision, k.key); kv != nil {
					in.latest.Set(kv)
				}
			}
			for _, event := range resp.Events {
				in.latest.Set(event.Kv)
			}
		}
	}
}
