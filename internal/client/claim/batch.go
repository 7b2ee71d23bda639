package claim

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/etcdlab/etcdlab/internal/client/await"
)

const (
	// While fewer than unbatched requests are in flight, a transaction is sent at once.
	unbatched = 4
	// batchDelay, for each request in flight, is the longest that a transaction waits for others.
	// So batches grow with the load, and neither a long round trip nor a silent member holds anybody up.
	batchDelay = 250 * time.Microsecond
	// maxInFlight batches are few enough for etcd to answer them all before they time out.
	maxInFlight = 64
	// These leave room within etcd's default limits of 128 operations, nested ones included, and 1.5 MiB.
	maxBatchOps   = 100
	maxBatchBytes = 256 << 10
)

// A batcher nests the transactions of a client's callers in one, which costs etcd and the client far
// less than a request each. The transactions must not touch each other's keys.
type batcher struct {
	client *clientv3.Client

	mu       sync.Mutex
	waiting  []*member
	inFlight int
	timer    *time.Timer // set while a partial batch waits
	// These shrink if etcd's limits turn out to be lower.
	maxOps, maxBytes int
}

func newBatcher(client *clientv3.Client) *batcher {
	return &batcher{client: client, maxOps: maxBatchOps, maxBytes: maxBatchBytes}
}

// A member is one caller's part of a batch.
type member struct {
	ctx  context.Context
	txn  clientv3.Op
	size int
	// Both are guarded by the batcher's mutex.
	batch     *batch
	abandoned bool

	done chan struct{} // closed once the outcome is set
	outcome
}

type batch struct {
	members []*member
	size    int
	awaited int // by how many of them; guarded by the batcher's mutex
	cancel  context.CancelFunc
}

// send sends a transaction of about size bytes until etcd answers it, or ctx ends.
func (b *batcher) send(ctx context.Context, txn clientv3.Op, size int) outcome {
	alone := func() outcome { return sendWrite(ctx, b.client, func() clientv3.Op { return txn }) }
	b.mu.Lock()
	if b.inFlight < unbatched && len(b.waiting) == 0 || b.maxOps == 1 {
		b.inFlight++
		b.mu.Unlock()
		defer b.landed()
		return alone()
	}
	m := &member{ctx: ctx, txn: txn, size: size, done: make(chan struct{})}
	b.waiting = append(b.waiting, m)
	b.dispatch(false)
	b.mu.Unlock()

	if _, err := await.Receive(ctx, m.done); err != nil {
		return outcome{err: err, inDoubt: b.abandon(m)}
	}
	if m.err == nil {
		return m.outcome
	}
	o := alone() // etcd refused the batch, and does not say for whose fault
	o.inDoubt = o.inDoubt || m.inDoubt
	return o
}

// abandon leaves a member out of later attempts, and reports whether there has been one with it.
func (b *batcher) abandon(m *member) (sent bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if m.abandoned = true; m.batch == nil {
		return false
	}
	if m.batch.awaited--; m.batch.awaited == 0 {
		m.batch.cancel()
	}
	return true
}

func (b *batcher) landed() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inFlight--
	b.dispatch(b.inFlight < unbatched)
}

// dispatch sends the batches that are full, and if due is set the rest too. The caller holds the mutex.
func (b *batcher) dispatch(due bool) {
	for b.inFlight < maxInFlight && (len(b.waiting) >= b.maxOps || due && len(b.waiting) > 0) {
		if next := b.take(); len(next.members) > 0 {
			// One caller's context supplies the values, such as a trace, but cannot end the request alone.
			var ctx context.Context
			ctx, next.cancel = context.WithCancel(context.WithoutCancel(next.members[0].ctx))
			b.inFlight++
			go b.sendBatch(ctx, next)
		}
	}
	switch {
	case len(b.waiting) == 0 && b.timer != nil:
		b.timer.Stop()
		b.timer = nil
	case len(b.waiting) > 0 && b.timer == nil:
		b.timer = time.AfterFunc(time.Duration(b.inFlight)*batchDelay, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.timer = nil
			b.dispatch(true)
		})
	}
}

// take returns as many of the waiting transactions as fit in a batch.
func (b *batcher) take() *batch {
	next := new(batch)
	for ; len(b.waiting) > 0 && len(next.members) < b.maxOps; b.waiting[0], b.waiting = nil, b.waiting[1:] {
		m := b.waiting[0]
		if m.abandoned {
			continue
		}
		if next.size+m.size > b.maxBytes && len(next.members) > 0 {
			break
		}
		m.batch, next.members, next.size = next, append(next.members, m), next.size+m.size
	}
	next.awaited = len(next.members)
	return next
}

func (b *batcher) sendBatch(ctx context.Context, sent *batch) {
	defer sent.cancel()
	o := sendWrite(ctx, b.client, func() clientv3.Op {
		b.mu.Lock()
		defer b.mu.Unlock()
		sent.members = slices.DeleteFunc(sent.members, func(m *member) bool { return m.abandoned })
		txns := make([]clientv3.Op, len(sent.members))
		for i, m := range sent.members {
			txns[i] = m.txn
		}
		return clientv3.OpTxn(nil, txns, firstPut(txns))
	})
	if o.err != nil {
		o.inDoubt = b.shrink(sent, o.err) || o.inDoubt
	}
	b.landed()
	for i, m := range sent.members {
		if m.outcome = o; o.err == nil {
			m.resp = (*clientv3.TxnResponse)(o.resp.Responses[i].GetResponseTxn())
			m.resp.Header = o.resp.Header
		}
		close(m.done)
	}
}

// firstPut returns a put for a batch's other branch, which is never taken. Older
// versions of etcd overlook nested puts, and would let a batch write past their quota.
func firstPut(txns []clientv3.Op) []clientv3.Op {
	for _, txn := range txns {
		_, then, _ := txn.Txn()
		if i := slices.IndexFunc(then, clientv3.Op.IsPut); i >= 0 {
			return then[i : i+1]
		}
	}
	return nil
}

// shrink keeps later batches within a limit that this one has met. It reports whether
// that was one of gRPC's own, which also refuses the reply to a batch that was applied.
func (b *batcher) shrink(sent *batch, err error) (inDoubt bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	inDoubt = status.Code(err) == codes.ResourceExhausted
	switch {
	case len(sent.members) < 2:
	case errors.Is(err, rpctypes.ErrTooManyOps):
		b.maxOps = min(b.maxOps, len(sent.members)/2)
	case errors.Is(err, rpctypes.ErrRequestTooLarge), inDoubt:
		b.maxBytes = min(b.maxBytes, sent.size/2)
	}
	return inDoubt
}
