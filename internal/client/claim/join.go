package claim

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/session"
)

// join makes the reads and then puts the claim's keys, all at one revision, provided that none of the
// keys exists. It returns what the reads found, and asks for them only once it may send them.
// If a compare-and-swap lock's second key is taken, it returns ErrBusy.
func (c *Claim) join(ctx context.Context, reads func() []clientv3.Op) (page, error) {
	if err := c.queue.joining.Acquire(ctx, 1); err != nil {
		return unread, err
	}
	defer c.queue.joining.Release(1)

	lease, spent := c.session.Lease(), c.sweeper.spend(0)
	t := txn{then: slices.Clip(reads())}
	ranges := len(t.then)
	for _, key := range c.ownKeys() {
		t.conditions = append(t.conditions, createdAt(key, 0))
		t.then = append(t.then, clientv3.OpPut(key, c.value, clientv3.WithLease(lease)))
	}
	for {
		var o outcome
		if c.value == casMark { // its conditions often fail, which would fail a whole batch
			o = commit(ctx, c.client, txn{t.conditions, t.then, []clientv3.Op{clientv3.OpGet(c.key), clientv3.OpGet(c.name)}})
		} else {
			o = c.write(ctx, t)
		}
		if c.unsure = o.inDoubt && o.err != nil; o.inDoubt {
			c.sweeper.expect(c, c.value, sweepSoon)
		}
		if errors.Is(o.err, rpctypes.ErrLeaseNotFound) {
			return unread, fmt.Errorf("%w: lease %x was revoked or has expired", session.ErrLost, lease)
		}
		if o.err != nil {
			return unread, o.err
		}
		if c.seen = o.Header.Revision; o.Succeeded {
			c.created, c.modified = c.seen, c.seen
			c.link.MayRead(c.key)
			return pageOf(o.Responses[:ranges]), nil
		}
		var kv *mvccpb.KeyValue
		if c.value == casMark {
			kv = found(o.Responses[0])
		} else if kv, c.seen, o.err = readKey(ctx, c.client, c.seen, c.key); o.err != nil { // as a part of every join it would slow them
			c.unsure = true
			return unread, o.err
		}
		switch {
		case kv == nil && c.value != casMark: // it has gone meanwhile
		case kv == nil && found(o.Responses[1]).Lease == 0:
			return unread, fmt.Errorf("key %q exists and has no lease, so it is not a lock: choose another name", c.name)
		case kv == nil:
			return unread, ErrBusy
		case kv.Lease != int64(lease):
			return unread, fmt.Errorf("key %q exists, but not on this session's lease", c.key)
		// A hop may repeat a request without a sign. Only an empty value needs one, since a concurrency.Mutex has that too.
		case kv.CreateRevision > spent && firstValue(string(kv.Value)) == c.value && (o.inDoubt || c.value != ""):
			c.created, c.modified = kv.CreateRevision, kv.ModRevision
			return unread, nil
		case !c.isLeftover(kv):
			return unread, fmt.Errorf("key %q is in use by something else on this session's lease, such as a concurrency.Mutex: give that a lease of its own", c.key)
		default: // It is left from an earlier claim, whose token must not be issued again.
			if err := c.discard(ctx, kv); err != nil {
				return unread, err
			}
		}
	}
}
