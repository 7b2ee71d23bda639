package claim

import (
	"context"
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

// listen returns the key's inbox, which lasts until the caller lets it linger.
// If there is none, it starts one only if that is needed, and else returns nil.
func (k *localKey) listen(needed bool) *inbox {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.inbox != nil && k.inbox.expiry.Stop() {
		return k.inbox
	}
	if !needed {
		return nil
	}
	ctx, cancel := context.WithCancel(k.session.Context())
	in := &inbox{latest: await.NewLatest[*mvccpb.KeyValue]()}
	in.expiry = time.AfterFunc(time.Hour, func() {
		cancel()
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.inbox == in {
			k.inbox = nil
			k.dropIfUnused()
		}
	})
	in.expiry.Stop()
	k.inbox = in
	go func() {
		for ctx.Err() == nil {
			if in.follow(ctx, k) != nil {
				_ = await.Sleep(ctx, watch.RefusalPause)
			}
		}
	}()
	return in
}

// received is nil, and so never ready, for a nil inbox.
func (in *inbox) received() <-chan *mvccpb.KeyValue {
	if in == nil {
		return nil
	}
	return in.latest
}

func (in *inbox) linger() {
	if in != nil {
		in.expiry.Reset(lingering)
	}
}

// follow returns when the watch breaks. It starts from the present, and a read covers the time before.
func (in *inbox) follow(ctx context.Context, k *localKey) error {
	for resp := range watch.Responses(ctx, k.client, k.key, clientv3.WithFilterDelete()) {
		if resp.Created {
			kv, _, err := readKey(ctx, k.client, resp.Header.Revision, k.key)
			if err != nil {
				return err
			}
			if kv != nil {
				in.latest.Set(kv)
			}
		}
		for _, event := range resp.Events {
			in.latest.Set(event.Kv)
		}
	}
	return nil
}
