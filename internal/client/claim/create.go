package claim

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/session"
)

// create makes the reads and then puts the claim's keys, all at one revision, provided that none of
// the keys exists. If one does, the reply has each of them instead. It leaves created at 0 only if
// a compare-and-swap lock's second key is taken. It asks for the reads only once it may send them.
func (c *Claim) create(ctx context.Context, reads func() []clientv3.Op) (*clientv3.TxnResponse, error) {
	sl, lease := c.slot, c.slot.session.Lease()
	if err := sl.line.enterGate(ctx); err != nil {
		return nil, err
	}
	defer sl.line.exitGate()

	var absent []clientv3.Cmp
	var gets []clientv3.Op
	then := slices.Clip(reads())
	for _, key := range c.keys() {
		absent, gets = append(absent, createdAt(key, 0)), append(gets, clientv3.OpGet(key))
		then = append(then, clientv3.OpPut(key, c.value, clientv3.WithLease(lease)))
	}
	spent := sl.sweeper.spent.Load()
	for {
		resp, inDoubt, err := sl.write(ctx, clientv3.OpTxn(absent, then, gets), len(c.value))
		if c.unsure = inDoubt && err != nil; inDoubt {
			sl.sweeper.expect(c)
		}
		if errors.Is(err, rpctypes.ErrLeaseNotFound) {
			return nil, fmt.Errorf("%w: lease %x was revoked or has expired", session.ErrLost, lease)
		}
		if err != nil {
			return nil, err
		}
		c.seen = resp.Header.Revision
		if resp.Succeeded {
			c.created, c.modified = c.seen, c.seen
			return resp, nil
		}
		kv := only(resp.Responses[0])
		switch {
		case kv == nil:
			return resp, nil
		case kv.Lease != int64(lease):
			return nil, fmt.Errorf("key %q exists, but not on this session's lease", sl.key)
		case !sl.sweeper.recognizes(kv):
			return nil, fmt.Errorf("key %q is in use by something else on this session's lease, such as a concurrency.Mutex: give that a lease of its own", sl.key)
		case inDoubt && kv.CreateRevision > spent && withoutBaton(string(kv.Value)) == c.value: // made by a request whose reply was lost
			c.created, c.modified = kv.CreateRevision, kv.ModRevision
			return resp, nil
		}
		// The key is left from an earlier claim, whose token must not be issued again.
		if err := sl.discard(ctx, kv); err != nil {
			return nil, err
		}
	}
}

func (l *line) enterGate(ctx context.Context) error {
	select {
	case l.gate <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (l *line) exitGate() { <-l.gate }
