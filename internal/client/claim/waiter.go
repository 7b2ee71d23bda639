package claim

import (
	"context"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/watch"
)

const (
	// firstPage is how many keys a look at the queue asks for: the one before the waiter's,
	// and a few in case that is not a contender.
	firstPage = 4
	// crowd is the number of keys above which a look costs enough to be worth making cheaper.
	crowd = 32
	// batonGrace lets a baton catch up with the deletion that it was written with.
	batonGrace = 10 * time.Millisecond
	// trustWatch is too short for etcd to be restored from a snapshot, which takes keys away without an event.
	trustWatch = 250 * time.Millisecond
)

// A page is some of the keys under a name's prefix, as of one revision.
type page struct {
	keys     []*mvccpb.KeyValue
	more     bool  // whether the limit left any out
	count    int64 // of all keys, whatever their age
	keysOnly bool
}

// unread stands for a page when nothing is known of the queue yet.
var unread = page{more: true}

func pageOf(ranges []*pb.ResponseOp) (p page) {
	for _, op := range ranges {
		r := op.GetResponseRange()
		p.keys, p.more, p.count = append(p.keys, r.Kvs...), p.more || r.More, p.count+r.Count
	}
	return p
}

// rivals reads the keys that cannot hold together with the claim. A reader skips the other readers' range.
func (c *Claim) rivals(opts ...clientv3.OpOption) []clientv3.Op {
	between := func(from, to string) clientv3.Op {
		return clientv3.OpGet(from, append(opts, clientv3.WithRange(to))...)
	}
	from, to := Prefix(c.name), clientv3.GetPrefixRangeEnd(Prefix(c.name))
	if !c.shared {
		return []clientv3.Op{between(from, to)}
	}
	return []clientv3.Op{between(from, c.name+readers), between(clientv3.GetPrefixRangeEnd(c.name+readers), to)}
}

func (c *Claim) newestRivals() []clientv3.Op { return c.rivals(newest(firstPage)...) }

// newest asks for the latest keys to be created.
func newest(limit int64) []clientv3.OpOption {
	return []clientv3.OpOption{clientv3.WithLimit(limit), clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortDescend)}
}

// A waiter watches the key before its own until there is none. It changes nothing in its claim.
type waiter struct {
	claim   *Claim
	name    string
	mode    Mode
	created int64
	seen    int64 // the revision of its latest page, at which its key existed
	limit   int64

	crowded  bool // whether looks read keys only
	misled   bool // whether such a look has taken data for a contender
	followed bool // whether somebody may have joined while it was not yet first
}

func (c *Claim) waiter(mode Mode) *waiter {
	return &waiter{claim: c, name: c.name, mode: mode, created: c.created, seen: c.seen, limit: firstPage}
}

// wait returns once one revision has had both the waiter's key and no rival before it.
// Keys only ever join behind, so that stays true for as long as the key exists.
func (w *waiter) wait(ctx context.Context, p page) (err error) {
	for err == nil {
		switch ahead, sole := w.predecessor(p); {
		case ahead != nil && w.mode == Try:
			return ErrBusy
		case sole && !p.keysOnly && !w.claim.shared:
			p, err = w.outlastHolder(ctx, ahead)
		case ahead != nil:
			p, err = w.outlast(ctx, ahead, p.keysOnly)
		case !p.more:
			return nil
		default:
			if len(p.keys) > 0 {
				w.limit *= 32
			}
			p, err = w.look(ctx, w.seen)
		}
	}
	return err
}

// predecessor returns the page's latest rival before the waiter, and whether that is the only one in the queue.
func (w *waiter) predecessor(p page) (ahead *mvccpb.KeyValue, sole bool) {
	contends := IsContender
	if p.keysOnly {
		contends = mayContend
	}
	for _, kv := range p.keys {
		if kv.CreateRevision < w.created && contends(w.name, kv) {
			if sole = ahead == nil && !p.more; kv.CreateRevision > ahead.GetCreateRevision() {
				ahead = kv
			}
		}
	}
	return ahead, sole
}

// outlast waits until a key has gone, or the watch breaks, and then looks again.
//
// A watch from a past revision waits up to 100 ms for etcd to catch it up. So this one starts
// from the present, and a read covers the time before it.
func (w *waiter) outlast(ctx context.Context, ahead *mvccpb.KeyValue, unconfirmed bool) (page, error) {
	key, client := string(ahead.Key), w.claim.slot.client
	for resp := range watch.Responses(ctx, client, key, clientv3.WithCreatedNotify(), clientv3.WithFilterPut()) {
		if resp.Created && (resp.Header.Revision > w.seen || unconfirmed) {
			kv, rev, err := get(ctx, client, key, max(resp.Header.Revision, w.seen))
			if err != nil {
				return unread, err
			}
			w.misled = w.misled || kv != nil && !IsContender(w.name, kv)
			if kv.GetCreateRevision() != ahead.CreateRevision || !IsContender(w.name, kv) {
				return w.look(ctx, rev)
			}
		}
		for _, event := range resp.Events {
			if event.Kv.ModRevision <= w.seen { // a member that lags may report an earlier key of that name
				continue
			}
			if w.crowded && w.claim.value == takesBatons {
				_ = await.Sleep(ctx, batonGrace)
			}
			return w.look(ctx, event.Kv.ModRevision)
		}
	}
	return w.look(ctx, 0)
}

// outlastHolder is outlast for the only rival left. One watch covers that key and the waiter's, so it
// reports their deletions in order, and the waiter needs no look between a quick release and its entry.
func (w *waiter) outlastHolder(ctx context.Context, holder *mvccpb.KeyValue) (page, error) {
	sl, theirs, began := w.claim.slot, string(holder.Key), time.Now()
	for resp := range watch.Responses(ctx, sl.client, min(theirs, sl.key), clientv3.WithRange(max(theirs, sl.key)+"\x00"),
		clientv3.WithCreatedNotify(), clientv3.WithFilterPut()) {
		if resp.Created && resp.Header.Revision > w.seen {
			p, err := w.look(ctx, resp.Header.Revision)
			if ahead, _ := w.predecessor(p); err != nil || ahead.GetCreateRevision() != holder.CreateRevision {
				return p, err
			}
		}
		var released int64
		for _, event := range resp.Events {
			switch key := string(event.Kv.Key); {
			case event.Kv.ModRevision <= w.seen:
			case key == sl.key:
				return unread, errDeleted(key)
			case key == theirs:
				released = event.Kv.ModRevision
			}
		}
		if released != 0 && time.Since(began) > trustWatch {
			return w.look(ctx, released)
		} else if released != 0 {
			w.seen, w.followed = released, true
			return page{}, nil
		}
	}
	return w.look(ctx, 0)
}

// look reads the keys before the waiter's, provided that it still exists. Any revision from atLeast on will do.
func (w *waiter) look(ctx context.Context, atLeast int64) (page, error) {
	if err := context.Cause(ctx); err != nil {
		return unread, err
	}
	sl, keysOnly := w.claim.slot, w.crowded && !w.misled && w.mode == Wait
	resp, err := readSince(ctx, sl.client, atLeast, func(opts ...clientv3.OpOption) []clientv3.Op {
		if keysOnly {
			opts = append(opts, clientv3.WithKeysOnly())
		}
		return w.claim.rivals(append(append(opts, newest(w.limit)...), clientv3.WithMaxCreateRev(w.created-1))...)
	}, createdAt(sl.key, w.created))
	if err != nil {
		return unread, err
	}
	if !resp.Succeeded {
		return unread, errDeleted(sl.key)
	}
	p := pageOf(resp.Responses)
	p.keysOnly = keysOnly
	w.seen, w.crowded, w.followed = resp.Header.Revision, p.count > crowd, p.count > 1
	return p, nil
}
