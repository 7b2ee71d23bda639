package claim

import (
	"context"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/watch"
)

// remove deletes the claim's key, gives up its turn, and then reports to Release. If ctx ends or
// etcd refuses, it goes on in the background until the key is gone or the session has ended.
func (c *Claim) remove(ctx context.Context) {
	alive := c.session.Context()
	handedTo, gone, err := c.leave(ctx)
	switch {
	case gone || alive.Err() != nil:
		c.exit(handedTo)
	case ctx.Err() != nil:
		go c.remove(withValues(alive, ctx))
		return
	default:
		go func(ctx context.Context) {
			for !gone && await.Sleep(ctx, watch.RefusalPause) == nil {
				_, gone, _ = c.leave(ctx)
			}
			c.exit(nil)
		}(withValues(alive, ctx))
	}
	c.removalErr = err
	close(c.removed)
}

// leave makes one attempt to delete the key. If it hands the lock on, it returns the list that begins with the new holder.
func (c *Claim) leave(ctx context.Context) (next successors, gone bool, err error) {
	if err := context.Cause(ctx); err != nil {
		return nil, false, err
	}
	if c.won.IsZero() {
		gone, err = c.giveUp(ctx)
		return nil, gone, err
	}
	if c.next != nil {
		if next, err = await.Receive(ctx, c.next); err != nil {
			return nil, false, err
		}
		c.next <- next // for the next attempt
	}
	if len(next) > 0 {
		// A waiter of this client is told directly, so the transaction need only show that its key exists.
		t, local := next.write(c.name), c.nextIfLocal(next[0])
		if local != nil {
			t.conditions, t.then = t.conditions[:1], nil
		}
		switch o := c.delete(ctx, t); {
		case o.TxnResponse == nil: // a hand-off can be refused, for want of space, where a deletion is not
		case o.Succeeded:
			if local != nil {
				local.handed.Set(handoff{o.Header.Revision, next[1:]})
			}
			return next, true, nil
		default:
			if o.err != nil || next.missed(o) {
				go c.restartHandoffs(o.Header.Revision)
			}
			return nil, true, o.err
		}
	}
	o := c.delete(ctx, txn{})
	return nil, o.TxnResponse != nil, o.err
}

// giveUp deletes the key of a claim that never won.
func (c *Claim) giveUp(ctx context.Context) (gone bool, err error) {
	if err := c.queue.joining.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer c.queue.joining.Release(1)
	if c.created == 0 { // its join went unanswered; the sweeper finds whatever this misses
		err := c.discardLeftover(ctx)
		return err == nil, err
	}
	o := c.delete(ctx, txn{})
	if o.TxnResponse == nil {
		return false, o.err
	}
	// A hand-off may have been on its way to it. And a stream of waiters that all
	// leave before they read the queue could miss a holder's death for ever.
	if c.wasOldest() {
		go c.restartHandoffs(o.Header.Revision)
	}
	return true, o.err
}

// delete deletes the claim's keys, and at the same revision makes another write if all conditions
// hold. There is a reply if the keys are gone, and with it an error that matches session.ErrLost if somebody else had deleted one.
func (c *Claim) delete(ctx context.Context, also txn) outcome {
	t := deletion(c.ownKeys(), c.created)
	combined := len(also.conditions) > 0
	if combined {
		t = txn{append(t.conditions, also.conditions...), append(t.then, also.then...), append([]clientv3.Op{t.op()}, also.otherwise...)}
	}
	o := c.write(ctx, t)
	if c.unsure = c.unsure || o.inDoubt; o.err != nil {
		return outcome{err: o.err}
	}
	c.sweeper.spend(c.created)
	c.sweeper.expect(c, c.value, sweepUsually)
	if deleted := o.Succeeded || combined && o.Responses[0].GetResponseTxn().Succeeded; !deleted && !c.unsure {
		o.err = errDeleted(c.key)
	}
	return o
}

// discardLeftover deletes the key if an earlier claim left it. The caller has the key's turn.
func (k *localKey) discardLeftover(ctx context.Context) error {
	if kv, _, err := readKey(ctx, k.client, 0, k.key); err == nil && k.isLeftover(kv) {
		return k.discard(ctx, kv)
	}
	return nil
}

func (k *localKey) discard(ctx context.Context, kv *mvccpb.KeyValue) error {
	keys := []string{k.key}
	if string(kv.Value) == casMark {
		keys = append(keys, k.queue.name)
	}
	k.sweeper.spend(kv.CreateRevision) // no later claim may adopt a key whose deletion is on its way
	return k.write(ctx, deletion(keys, kv.CreateRevision)).err
}

// deletion deletes those of the keys that were created at a revision. It succeeds if all were.
func deletion(keys []string, created int64) (t txn) {
	for _, key := range keys {
		t.conditions, t.then = append(t.conditions, createdAt(key, created)), append(t.then, clientv3.OpDelete(key))
		if len(keys) > 1 {
			t.otherwise = append(t.otherwise, deletion([]string{key}, created).op())
		}
	}
	return t
}
