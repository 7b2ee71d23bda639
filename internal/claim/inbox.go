package claim

import (
	"context"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/watch"
)

// lingering is how long an inbox stays watched after a wait, so that the next one need not set up a watch.
const lingering = 10 * time.Second

// An inbox follows what is put under one key.
type inbox struct {
	latest await.Latest[*mvccpb.KeyValue]
	expiry *time.Timer
}

// listen returns the slot's inbox, which is followed until the caller lets it linger.
func (sl *slot) listen(key string) *inbox {
	if sl.inbox != nil && sl.inbox.expiry.Stop() {
		return sl.inbox
	}
	ctx, cancel := context.WithCancel(sl.session.Context())
	in := &inbox{await.NewLatest[*mvccpb.KeyValue](), time.AfterFunc(lingering, cancel)}
	in.expiry.Stop()
	sl.inbox = in
	openSlot(sl.session, sl.key)
	go func() {
		defer sl.close()
		for ctx.Err() == nil {
			if in.follow(ctx, sl.client, key) != nil {
				_ = await.Sleep(ctx, refusalPause)
			}
		}
	}()
	return in
}

func (in *inbox) linger() { in.expiry.Reset(lingering) }

// follow returns when the watch breaks. It starts from the present, and a read covers the time before.
func (in *inbox) follow(ctx context.Context, client *clientv3.Client, key string) error {
	for resp := range watch.Responses(ctx, client, key, clientv3.WithCreatedNotify(), clientv3.WithFilterDelete()) {
		if resp.Created {
			kv, _, err := get(ctx, client, key, resp.Header.Revision)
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
