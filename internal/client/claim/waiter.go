package claim

import (
	"context"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/watch"
)

const (
	// firstPage is how many keys a read of the queue asks for: the one before the waiter's,
	// and a few in case that is not a contender.
	firstPage = 4
	// crowd is the number of keys above which a read costs enough to be worth making cheaper.
	crowd = 32
	// handoffGrace lets a hand-off catch up with the deletion that it was written with.
	handoffGrace = 10 * time.Millisecond
	// trustWatch is too short for etcd to be restored from a snapshot, which takes keys away without an event.
	trustWatch = 250 * time.Millisecond
)

// A page is some of the keys under a name's prefix.
type page struct {
	keys     []*mvccpb.KeyValue
	more     bool  // whether the limit left any out
	count    int64 // of all keys, whatever their age
	keysOnly bool  // if so, any of them may be a contender
}

// unread stands for a page when nothing is known of the queue yet.
var unread = page{more: true}

func pageOf(ranges []*pb.ResponseOp) page {
	p := page{more: len(ranges) == 0}
	for _, op := range ranges {
		p.add(op.GetResponseRange())
	}
	return p
}

func (p *page) add(r *pb.RangeResponse) {
	p.keys, p.more, p.count = append(p.keys, r.Kvs...), p.more || r.More, p.count+r.Count
}

// rivalRanges has the keys that cannot hold together with the claim. A reader skips the other readers.
func (c *Claim) rivalRanges() [][2]string {
	from, to := Prefix(c.name), clientv3.GetPrefixRangeEnd(Prefix(c.name))
	if c.shared {
		return [][2]string{{from, c.name + readers}, {clientv3.GetPrefixRangeEnd(c.name + readers), to}}
	}
	return [][2]string{{from, to}}
}

func (c *Claim) rivals(opts ...clientv3.OpOption) (reads []clientv3.Op) {
	for _, r := range c.rivalRanges() {
		reads = append(reads, clientv3.OpGet(r[0], append(opts, clientv3.WithRange(r[1]))...))
	}
	return reads
}

func (c *Claim) newestRivals() []clientv3.Op { return c.rivals(newest(firstPage)...) }

// newest asks for the latest keys to be created.
func newest(limit int64) []clientv3.OpOption {
	return []clientv3.OpOption{clientv3.WithLimit(limit), clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortDescend)}
}

// A waiter watches the key before its own until there is none. It changes nothing in its claim.
type waiter struct {
	claim   *Claim
	mode    Mode
	created int64
	seen    int64 // the revision of its latest page, at which its key existed
	limit   int64

	crowded  bool // whether it reads keys only
	misled   bool // whether that has made it take data for a contender
	followed bool // whether somebody may have joined while it was not yet first
}

func (c *Claim) waiter(mode Mode) *waiter {
	return &waiter{claim: c, mode: mode, created: c.created, seen: c.seen, limit: firstPage}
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
			p, err = w.readQueue(ctx, w.seen)
		}
	}
	return err
}

// predecessor returns the page's latest rival before the waiter, and whether that is the only one in the queue.
func (w *waiter) predecessor(p page) (ahead *mvccpb.KeyValue, sole bool) {
	for _, kv := range p.keys {
		if kv.CreateRevision < w.created && (p.keysOnly || IsContender(w.claim.name, kv)) {
			if sole = ahead == nil && !p.more; kv.CreateRevision > ahead.GetCreateRevision() {
				ahead = kv
			}
		}
	}
	return ahead, sole
}

// outlast waits until a key has gone, or the watch breaks, and then reads the queue again.
//
// A watch from a past revision waits up to 100 ms for etcd to catch it up. So this one starts
// from the present, and a read covers the time before it.
func (w *waiter) outlast(ctx context.Context, ahead *mvccpb.KeyValue, unconfirmed bool) (page, error) {
	c, key := w.claim, string(ahead.Key)
	for resp := range watch.Responses(ctx, c.client, key, clientv3.WithFilterPut()) {
		if resp.Created && (resp.Header.Revision > w.seen || unconfirmed) {
			kv, rev, err := readKey(ctx, c.client, max(resp.Header.Revision, w.seen), key)
			if err != nil {
				return unread, err
			}
			w.misled = w.misled || kv != nil && !IsContender(c.name, kv)
			if kv.GetCreateRevision() != ahead.CreateRevision || !IsContender(c.name, kv) {
				return w.readQueue(ctx, rev)
			}
		}
		for _, event := range resp.Events {
			if event.Kv.ModRevision <= w.seen { // a member that lags may report an earlier key of that name
				continue
			}
			if w.crowded && c.value == waitingMark {
				_ = await.Sleep(ctx, handoffGrace)
			}
			return w.readQueue(ctx, event.Kv.ModRevision)
		}
	}
	return w.readQueue(ctx, 0)
}

// outlastHolder is outlast for the only rival left. One watch covers that key and the waiter's, so it
// reports their deletions in order, and the waiter needs no read between a quick release and its entry.
func (w *waiter) outlastHolder(ctx context.Context, holder *mvccpb.KeyValue) (page, error) {
	ours, theirs, began := w.claim.key, string(holder.Key), time.Now()
	for resp := range watch.Responses(ctx, w.claim.client, min(theirs, ours), clientv3.WithRange(max(theirs, ours)+"\x00"), clientv3.WithFilterPut()) {
		if resp.Created && resp.Header.Revision > w.seen {
			p, err := w.readQueue(ctx, resp.Header.Revision)
			if ahead, _ := w.predecessor(p); err != nil || ahead.GetCreateRevision() != holder.CreateRevision {
				return p, err
			}
		}
		var released int64
		for _, event := range resp.Events {
			switch key := string(event.Kv.Key); {
			case event.Kv.ModRevision <= w.seen:
			case key == ours:
				return unread, errDeleted(key)
			case key == theirs:
				released = event.Kv.ModRevision
			}
		}
		if released != 0 && time.Since(began) > trustWatch {
			return w.readQueue(ctx, released)
		} else if released != 0 {
			w.seen, w.followed = released, true
			return page{}, nil
		}
	}
	return w.readQueue(ctx, 0)
}

// readQueue reads the keys before the waiter's, and fails if that has gone. Any revision from atLeast on will do.
//
// A writer's own key comes in the same read. A reader's is outside its ranges, so it reads that
// last: older keys can only have gone meanwhile. Its page is then as old as its first read.
func (w *waiter) readQueue(ctx context.Context, atLeast int64) (p page, _ error) {
	if err := context.Cause(ctx); err != nil {
		return unread, err
	}
	c := w.claim
	p.keysOnly = w.crowded && !w.misled && w.mode == Wait
	opts := keysOnlyIf(p.keysOnly, append(newest(w.limit+1), clientv3.WithMaxCreateRev(w.created))...)
	for i, r := range c.rivalRanges() {
		resp, err := read(ctx, c.client, atLeast, r[0], append(opts, clientv3.WithRange(r[1]))...)
		if err != nil {
			return unread, err
		}
		if atLeast = resp.Header.Revision; i == 0 {
			w.seen = atLeast
		}
		p.add((*pb.RangeResponse)(resp))
	}
	isOwn := func(kv *mvccpb.KeyValue) bool { return kv.GetCreateRevision() == w.created && string(kv.Key) == c.key }
	if !slices.ContainsFunc(p.keys, isOwn) { // a writer's too may be crowded out, by the nested names in its batch
		kv, _, err := readKey(ctx, c.client, atLeast, c.key)
		if err != nil {
			return unread, err
		}
		if !isOwn(kv) {
			return unread, errDeleted(c.key)
		}
	}
	w.crowded, w.followed = p.count > crowd, p.count > 1
	return p, nil
}
