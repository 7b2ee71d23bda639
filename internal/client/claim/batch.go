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
	// batchTimeout is how long a batch is retried, before each caller that is left goes on alone.
	batchTimeout = 8 * time.Second
	// etcd allows 128 operations and 1.5 MiB by default. A large operation counts as one for each bytesPerOp.
	maxBatchSize = 128
	bytesPerOp   = 2 << 10
)

// A batcher merges the writes of a client's callers into one transaction, with all their conditions
// and all their operations. That costs etcd and the client far less than a request each. Nothing is
// nested, because older versions of etcd check neither permissions nor the quota inside a nested transaction.
type batcher struct {
	client *clientv3.Client

	mu          sync.Mutex
	waiting     []*part
	waitingSize int
	inFlight    int
	timer       *time.Timer // set while a partial batch waits
	maxSize     int         // it shrinks if etcd's limits turn out to be lower
}

// A part is one caller's share of a batch.
type part struct {
	ctx context.Context
	txn
	size int
	done chan outcome // which has no reply unless the batch succeeded
}

// size allows for each key to be spelt out in a range and in a condition too.
func (t txn) size() int {
	bytes := 0
	for _, op := range t.then {
		bytes += 3*len(op.KeyBytes()) + len(op.ValueBytes())
	}
	return max(len(t.conditions), len(t.then), bytes/bytesPerOp)
}

// write sends a transaction on the key, which may share a request with those on other names.
func (k *localKey) write(ctx context.Context, t txn) outcome {
	md, _ := metadata.FromOutgoingContext(ctx)
	delete(md, rpctypes.MetadataRequireLeaderKey)
	if len(md) > 0 || !k.queue.batching.TryLock() { // a caller's own metadata would not be true of a batch
		return commit(ctx, k.client, t)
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
		return commit(ctx, b.client, t)
	}
	p := &part{ctx, t, t.size(), make(chan outcome, 1)}
	b.waiting, b.waitingSize = append(b.waiting, p), b.waitingSize+p.size
	b.dispatch(false)
	b.mu.Unlock()

	shared, err := await.Receive(ctx, p.done)
	if err != nil {
		return outcome{err: err, inDoubt: true}
	} else if shared.TxnResponse != nil {
		return shared
	}
	alone := commit(ctx, b.client, t) // the batch failed as a whole, and etcd does not say for whose sake
	alone.inDoubt = alone.inDoubt || shared.inDoubt
	return alone
}

func (b *batcher) finished() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inFlight--
	b.dispatch(b.inFlight < unbatched)
}

// dispatch sends the batches that are full, and if due is set the rest too. The caller holds the mutex.
func (b *batcher) dispatch(due bool) {
	for b.inFlight < maxInFlight && len(b.waiting) > 0 && (due || b.waitingSize >= b.maxSize) {
		n, size := 1, b.waiting[0].size
		for ; n < len(b.waiting) && size+b.waiting[n].size <= b.maxSize; n++ {
			size += b.waiting[n].size
		}
		b.inFlight++
		go b.sendBatch(slices.Clone(b.waiting[:n]), size)
		b.waiting, b.waitingSize = slices.Delete(b.waiting, 0, n), b.waitingSize-size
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

func (b *batcher) sendBatch(parts []*part, size int) {
	defer b.finished()
	if parts = slices.DeleteFunc(parts, func(p *part) bool { return p.ctx.Err() != nil }); len(parts) == 0 {
		return
	}
	all := txn{conditions: make([]clientv3.Cmp, 0, size), then: make([]clientv3.Op, 0, size)}
	for _, p := range parts {
		all.conditions, all.then = append(all.conditions, p.conditions...), append(all.then, p.then...)
	}
	// One caller's context supplies the values, such as a trace, but cannot end the request.
	ctx, cancel := context.WithTimeout(withValues(b.client.Ctx(), parts[0].ctx), batchTimeout)
	defer cancel()
	o := commit(ctx, b.client, all)
	tooLarge := status.Code(o.err) == codes.ResourceExhausted // gRPC says that also of the reply to a batch that was applied
	if len(parts) > 1 && (tooLarge || errors.Is(o.err, rpctypes.ErrTooManyOps) || errors.Is(o.err, rpctypes.ErrRequestTooLarge)) {
		b.mu.Lock()
		b.maxSize = min(b.maxSize, size/2)
		b.mu.Unlock()
	}
	for _, p := range parts {
		own := outcome{inDoubt: o.inDoubt || tooLarge}
		if o.err == nil && o.Succeeded {
			own.TxnResponse = &clientv3.TxnResponse{Header: o.Header, Succeeded: true, Responses: o.Responses[:len(p.then)]}
			o.Responses = o.Responses[len(p.then):]
		}
		p.done <- own
	}
}
