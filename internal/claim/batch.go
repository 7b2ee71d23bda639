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

	"github.com/etcdlab/etcdlab/internal/retry"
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
	waiting  []*batched
	inFlight int
	timer    *time.Timer // set while a partial batch waits
	// These shrink if etcd's limits turn out to be lower.
	maxOps, maxBytes int
}

func newBatcher(client *clientv3.Client) *batcher {
	return &batcher{client: client, maxOps: maxBatchOps, maxBytes: maxBatchBytes}
}

// A batched is one caller's transaction.
type batched struct {
	ctx  context.Context
	txn  clientv3.Op
	size int
	// Both are guarded by the batcher's mutex.
	batch     *batch
	abandoned bool

	done chan struct{}
	resp *clientv3.TxnResponse
	err  error
}

type batch struct {
	members []*batched
	size    int
	awaited int // by how many of them; guarded by the batcher's mutex
	cancel  context.CancelFunc
}

// A batchRefusal tells a caller to send its transaction alone, since etcd does not say whose fault a refusal was.
type batchRefusal struct {
	error
	inDoubt bool
}

// do sends a transaction of about size bytes once.
func (b *batcher) do(ctx context.Context, txn clientv3.Op, size int) (*clientv3.TxnResponse, error) {
	b.mu.Lock()
	if b.inFlight < unbatched && len(b.waiting) == 0 || b.maxOps == 1 {
		b.inFlight++
		b.mu.Unlock()
		defer b.landed()
		return commit(ctx, b.client, txn)
	}
	member := &batched{ctx: ctx, txn: txn, size: size, done: make(chan struct{})}
	b.waiting = append(b.waiting, member)
	b.dispatch(false)
	b.mu.Unlock()

	select {
	case <-member.done:
		return member.resp, member.err
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if member.abandoned = true; member.batch != nil {
		if member.batch.awaited--; member.batch.awaited == 0 {
			member.batch.cancel()
		}
	}
	return nil, ctx.Err()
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
			go b.send(ctx, next)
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
		member := b.waiting[0]
		if member.abandoned {
			continue
		}
		if next.size+member.size > b.maxBytes && len(next.members) > 0 {
			break
		}
		member.batch, next.members, next.size = next, append(next.members, member), next.size+member.size
	}
	next.awaited = len(next.members)
	return next
}

func (b *batcher) send(ctx context.Context, sent *batch) {
	defer sent.cancel()
	txns := make([]clientv3.Op, len(sent.members))
	for i, member := range sent.members {
		txns[i] = member.txn
	}
	resp, err := commit(ctx, b.client, clientv3.OpTxn(nil, txns, firstPut(txns)))
	if err != nil && retry.Refused(err) {
		err = b.refused(sent, err)
	}
	b.landed()
	for i, member := range sent.members {
		if member.err = err; err == nil {
			member.resp = (*clientv3.TxnResponse)(resp.Responses[i].GetResponseTxn())
			member.resp.Header = resp.Header
		}
		close(member.done)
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

// refused keeps later batches within a limit that this one has met.
func (b *batcher) refused(sent *batch, err error) batchRefusal {
	b.mu.Lock()
	defer b.mu.Unlock()
	overgrown := status.Code(err) == codes.ResourceExhausted // gRPC's own limit, on the request or on the reply
	switch {
	case len(sent.members) == 1:
	case errors.Is(err, rpctypes.ErrTooManyOps):
		b.maxOps = min(b.maxOps, len(sent.members)/2)
	case errors.Is(err, rpctypes.ErrRequestTooLarge), overgrown:
		b.maxBytes = min(b.maxBytes, sent.size/2)
	}
	return batchRefusal{err, overgrown || retry.InDoubt(err)}
}
