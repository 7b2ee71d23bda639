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

// An inbox follows what is put in a slot's key.
type inbox struct {
	latest await.Latest[*mvccpb.KeyValue]
	expiry *time.Timer
}

// listen returns the slot's inbox, which is followed until the caller lets it linger.
// If there is none, it starts one only if that is needed, and else returns nil.
func (sl *slot) listen(needed bool) *inbox {
	sl.mu.Lock()
	defer sl.mu.Unlock()
	if sl.inbox != nil && sl.inbox.expiry.Stop() {
		return sl.inbox
	}
	if !needed {
		return nil
	}
	ctx, cancel := context.WithCancel(sl.session.Context())
	in := &inbox{latest: await.NewLatest[*mvccpb.KeyValue]()}
	in.expiry = time.AfterFunc(time.Hour, func() {
		cancel()
		sl.mu.Lock()
		defer sl.mu.Unlock()
		if sl.inbox == in {
			sl.inbox = nil
			sl.dropIfUnused()
		}
	})
	in.expiry.Stop()
	sl.inbox = in
	go func() {
		for ctx.Err() == nil {
			if in.follow(ctx, sl) != nil {
				_ = await.Sleep(ctx, refusalPause)
			}
		}
	}()
	return in
}

func (in *inbox) linger() { in.expiry.Reset(lingering) }

// follow returns when the watch breaks. It starts from the present, and a read covers the time
// before, unless the key's turn is too far off for a baton to have come.
func (in *inbox) follow(ctx context.Context, sl *slot) error {
	for resp := range watch.Responses(ctx, sl.client, sl.key, clientv3.WithCreatedNotify(), clientv3.WithFilterDelete()) {
		if resp.Created && !sl.isFarBack() {
			kv, _, err := get(ctx, sl.client, sl.key, resp.Header.Revision)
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
