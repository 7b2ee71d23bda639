package claim

import (
	"context"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
)

// refusalPause is the wait before clean-up repeats a request that etcd refused.
const refusalPause = time.Second

// remove deletes the claim's key, gives up its turn, and then reports to Release. If ctx ends or
// etcd refuses, it goes on in the background until the key is gone or the session has ended.
func (c *Claim) remove(ctx context.Context) {
	alive := c.slot.session.Context()
	passed, gone, err := c.leave(ctx)
	switch {
	case gone || alive.Err() != nil:
		c.slot.exit(c, passed)
	case ctx.Err() != nil:
		go c.remove(withValues(alive, ctx))
		return
	default:
		go func(ctx context.Context) {
			for !gone && await.Sleep(ctx, refusalPause) == nil {
				_, gone, _ = c.leave(ctx)
			}
			c.slot.exit(c, "")
		}(withValues(alive, ctx))
	}
	c.removalErr = err
	close(c.removed)
}

// leave makes one attempt to delete the key, and returns the baton that it passed on.
func (c *Claim) leave(ctx context.Context) (passed baton, gone bool, err error) {
	if err := context.Cause(ctx); err != nil {
		return "", false, err
	}
	if c.won.IsZero() {
		gone, err = c.giveUp(ctx)
		return "", gone, err
	}
	if c.successors != nil {
		if passed, err = await.Receive(ctx, c.successors); err != nil {
			return "", false, err
		}
		c.successors <- passed // for the next attempt
	}
	if passed != "" {
		resp, err := c.delete(ctx, len(passed), passed.pass(c.name))
		if resp != nil {
			if resp.Succeeded && last(resp).GetResponseTxn().Succeeded {
				return passed, true, err
			}
			if !resp.Succeeded || passed.missed(last(resp).GetResponseTxn()) {
				go c.wake(resp.Header.Revision)
			}
			return "", true, err
		}
		// A baton can be refused, for want of space, where a deletion is not.
	}
	resp, err := c.delete(ctx, 0)
	return "", resp != nil, err
}

// giveUp deletes the key of a claim that never won.
func (c *Claim) giveUp(ctx context.Context) (gone bool, err error) {
	sl := c.slot
	if err := sl.line.enterGate(ctx); err != nil {
		return false, err
	}
	defer sl.line.exitGate()
	if c.created == 0 { // its join went unanswered; the sweeper finds whatever this misses
		if kv, _, err := get(ctx, sl.client, sl.key, 0); err == nil && sl.isLeftover(kv) {
			err = sl.discard(ctx, kv)
			return err == nil, err
		}
		return true, nil
	}
	resp, err := c.delete(ctx, 0)
	if resp == nil {
		return false, err
	}
	hadBaton := resp.Succeeded && strings.HasPrefix(string(resp.Responses[0].GetResponseDeleteRange().PrevKvs[0].Value), batonMark)
	if hadBaton || c.unlooked {
		go c.wake(resp.Header.Revision)
	}
	return true, err
}

// delete deletes the claim's keys, and does also if it finds them there. There is a reply if they
// are gone, and with it an error that matches session.ErrLost if somebody else had deleted one.
func (c *Claim) delete(ctx context.Context, size int, also ...clientv3.Op) (*clientv3.TxnResponse, error) {
	var opts []clientv3.OpOption
	if c.won.IsZero() {
		opts = append(opts, clientv3.WithPrevKV())
	}
	resp, inDoubt, err := c.slot.write(ctx, deletion(c.keys(), c.created, opts, also), size)
	if c.unsure = c.unsure || inDoubt; err != nil {
		return nil, err
	}
	c.slot.sweeper.deleted(c)
	if !resp.Succeeded && !c.unsure {
		return resp, errDeleted(c.slot.key)
	}
	return resp, nil
}

// discard deletes a key that no claim is using. The caller has the slot's turn.
func (sl *slot) discard(ctx context.Context, kv *mvccpb.KeyValue) error {
	keys := []string{sl.key}
	if string(kv.Value) == casMark {
		keys = append(keys, sl.line.name)
	}
	sl.sweeper.condemn(kv)
	_, _, err := sl.write(ctx, deletion(keys, kv.CreateRevision, nil, nil), 0)
	return err
}

// deletion deletes those of the keys that were created at a revision. It succeeds, and does also, if all were.
func deletion(keys []string, created int64, opts []clientv3.OpOption, also []clientv3.Op) clientv3.Op {
	var present []clientv3.Cmp
	var all, each []clientv3.Op
	for _, key := range keys {
		present, all = append(present, createdAt(key, created)), append(all, clientv3.OpDelete(key, opts...))
		if len(keys) > 1 {
			each = append(each, clientv3.OpTxn([]clientv3.Cmp{createdAt(key, created)}, []clientv3.Op{clientv3.OpDelete(key)}, nil))
		}
	}
	return clientv3.OpTxn(present, append(all, also...), each)
}
