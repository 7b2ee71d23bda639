package claim

import (
	"context"
	"math"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/watch"
)

// lingering is how long a key stays watched after a wait, so that a caller that comes straight back need not set up a watch.
const lingering = 500 * time.Millisecond

// An inbox watches a waiter's own key for hand-offs from other clients.
type inbox struct {
	latest await.Latest[*mvccpb.KeyValue]
	expiry *time.Timer
}

// listen returns the values that are put in the key, and a function to call when the wait is over.
// If the key has no inbox, it starts one only if that is needed, and else returns a nil channel.
func (k *localKey) listen(needed bool) (_ <-chan *mvccpb.KeyValue, linger func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	in := k.inbox
	if in == nil || !in.expiry.Stop() {
		if !needed {
			return nil, func() {}
		}
		ctx, cancel := context.WithCancel(k.session.Context())
		in = &inbox{latest: await.NewLatest[*mvccpb.KeyValue]()}
		k.inbox, in.expiry = in, time.AfterFunc(math.MaxInt64, func() {
			cancel()
			k.mu.Lock()
			defer k.mu.Unlock()
			if k.inbox == in {
				k.inbox = nil
				k.dropIfUnused()
			}
		})
		go in.follow(ctx, k)
	}
	return in.latest, func() { in.expiry.Reset(lingering) }
}

// follow watches from the present, and a read covers the time before. If etcd refuses that, the waiter finds its turn without a hand-off.
func (in *inbox) follow(ctx context.Context, k *localKey) {
	for ctx.Err() == nil {
		for resp := range watch.Responses(ctx, k.client, k.key, clientv3.WithFilterDelete()) {
			if resp.Created {
				if kv, _, _ := readKey(ctx, k.client, resp.Header.Revision, k.key); kv != nil {
					in.latest.Set(kv)
				}
			}
			for _, event := range resp.Events {
				in.latest.Set(event.Kv)
			}
		}
	}
}
