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
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/etcdlab/etcdlab/internal/client/await"
)

const (
	// While fewer than unbatched requests are in flight, a write is sent at once.
	unbatched = 4
	// batchDelay, for each request in flight, is the longest that a write waits for others.
	// So batches grow with the load, and neither a long round trip nor a silent member holds anybody up.
	batchDelay = 250 * time.Microsecond
	// maxInFlight batches are few enough for etcd to answer them all before they time out.
	maxInFlight = 64
	// These are within etcd's default limits of 128 operations and 1.5 MiB.
	maxBatchOps   = 128
	maxBatchBytes = 256 << 10
)

// A batcher merges the writes of a client's callers into one transaction, with all their conditions
// and all their operations. That costs etcd and the client far less than a request each. Nothing is
// nested, because older versions of etcd check neither permissions nor the quota inside a nested transaction.
type batcher struct {
	client *clientv3.Client

	mu         sync.Mutex
	waiting    []*part
	waitingOps int
	inFlight   int
	timer      *time.Timer // set while a partial batch waits
	// These shrink if etcd's limits turn out to be lower.
	maxOps, maxBytes int
}

// A part is one caller's share of a batch.
type part struct {
	ctx context.Context
	txn
	// Both are guarded by the batcher's mutex.
	batch     *batch
	abandoned bool

	done chan struct{} // closed once the outcome is set; it has no reply unless the batch succeeded
	outcome
}

type batch struct {
	parts      []*part
	ops, bytes int
	awaited    int // by how many of the parts; guarded by the batcher's mutex
	cancel     context.CancelFunc
}

// ops is what counts against etcd's limit.
func (t txn) ops() int { return max(len(t.conditions), len(t.then)) }

// bytes allows for each operation's key to be spelt out in a range and in a condition too.
func (t txn) bytes() (n int) {
	for _, op := range t.then {
		n += 3*len(op.KeyBytes()) + len(op.ValueBytes())
	}
	return n
}

// write sends a transaction on the key, which may share a request with those on other names.
func (k *localKey) write(ctx context.Context, t txn) outcome {
	md, _ := metadata.FromOutgoingContext(ctx)
	delete(md, rpctypes.MetadataRequireLeaderKey)
	if len(md) > 0 || !k.queue.batching.TryLock() { // a caller's own metadata would not be true of a batch
		return commit(ctx, k.client, t.op)
	}
	defer k.queue.batching.Unlock()
	return k.batcher.send(ctx, t)
}

func (b *batcher) send(ctx context.Context, t txn) outcome {
	b.mu.Lock()
	if b.inFlight < unbatched && len(b.waiting) == 0 {
		b.inFlight++
		b.mu.Unlock()
		defer b.finished()
		return commit(ctx, b.client, t.op)
	}
	p := &part{ctx: ctx, txn: t, done: make(chan struct{})}
	b.waiting, b.waitingOps = append(b.waiting, p), b.waitingOps+t.ops()
	b.dispatch(false)
	b.mu.Unlock()

	if _, err := await.Receive(ctx, p.done); err != nil {
		return outcome{err: err, inDoubt: b.abandon(p)}
	}
	if p.TxnResponse != nil {
		return p.outcome
	}
	alone := commit(ctx, b.client, t.op) // the batch failed as a whole, and etcd does not say for whose sake
	alone.inDoubt = alone.inDoubt || p.inDoubt
	return alone
}

// abandon leaves a part out of later attempts, and reports whether there has been one with it.
func (b *batcher) abandon(p *part) (sent bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if p.abandoned = true; p.batch == nil {
		return false
	}
	if p.batch.awaited--; p.batch.awaited == 0 {
		p.batch.cancel()
	}
	return true
}

func (b *batcher) finished() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inFlight--
	b.dispatch(b.inFlight < unbatched)
}

// dispatch sends the batches that are full, and if due is set the rest too. The caller holds the mutex.
func (b *batcher) dispatch(due bool) {
	for b.inFlight < maxInFlight && len(b.waiting) > 0 && (due || b.waitingOps >= b.maxOps) {
		if next := b.take(); len(next.parts) > 0 {
			// One caller's context supplies the values, such as a trace, but cannot end the request alone.
			var ctx context.Context
			ctx, next.cancel = context.WithCancel(context.WithoutCancel(next.parts[0].ctx))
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

// take returns as many of the waiting writes as fit in a batch.
func (b *batcher) take() *batch {
	next := new(batch)
	for ; len(b.waiting) > 0; b.waiting[0], b.waiting = nil, b.waiting[1:] {
		p := b.waiting[0]
		ops, bytes := next.ops+p.ops(), next.bytes+p.bytes()
		if len(next.parts) > 0 && (ops > b.maxOps || bytes > b.maxBytes) {
			break
		}
		if b.waitingOps -= p.ops(); !p.abandoned {
			p.batch, next.parts, next.ops, next.bytes = next, append(next.parts, p), ops, bytes
		}
	}
	next.awaited = len(next.parts)
	return next
}

func (b *batcher) sendBatch(ctx context.Context, sent *batch) {
	defer sent.cancel()
	o := commit(ctx, b.client, func() clientv3.Op {
		b.mu.Lock()
		defer b.mu.Unlock()
		sent.parts = slices.DeleteFunc(sent.parts, func(p *part) bool { return p.abandoned })
		all := txn{conditions: make([]clientv3.Cmp, 0, sent.ops), then: make([]clientv3.Op, 0, sent.ops)}
		for _, p := range sent.parts {
			all.conditions, all.then = append(all.conditions, p.conditions...), append(all.then, p.then...)
		}
		return all.op()
	})
	if o.err != nil {
		o.inDoubt = b.shrink(sent, o.err) || o.inDoubt
	}
	b.finished()
	from := 0
	for _, p := range sent.parts {
		if p.inDoubt = o.inDoubt; o.err == nil && o.Succeeded {
			p.TxnResponse = &clientv3.TxnResponse{Header: o.Header, Succeeded: true, Responses: o.Responses[from : from+len(p.then)]}
			from += len(p.then)
		}
		close(p.done)
	}
}

// shrink keeps later batches within a limit that this one has met. It reports whether
// that was one of gRPC's own, which also refuses the reply to a batch that was applied.
func (b *batcher) shrink(sent *batch, err error) (inDoubt bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	inDoubt = status.Code(err) == codes.ResourceExhausted
	switch {
	case len(sent.parts) < 2:
	case errors.Is(err, rpctypes.ErrTooManyOps):
		b.maxOps = min(b.maxOps, sent.ops/2)
	case errors.Is(err, rpctypes.ErrRequestTooLarge), inDoubt:
		b.maxBytes = min(b.maxBytes, sent.bytes/2)
	}
	return inDoubt
}
