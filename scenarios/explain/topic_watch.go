package explain

import (
	"context"
	"errors"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
)

var watchTopic = Topic{Name: "watch", Summary: "hearing of every change, in order, even after a break", script: func(d *demo) []step {
	writer, reader := d.client("writer"), d.client("reader")
	var seen int64
	var events clientv3.WatchChan
	var hangUp context.CancelFunc
	watch := func() {
		var watching context.Context
		watching, hangUp = context.WithCancel(d.ctx)
		events = reader.Watch(watching, "config/", clientv3.WithPrefix(), clientv3.WithRev(seen+1))
	}
	hear := func(n int) error {
		for n > 0 {
			resp, open := <-events
			if !open || resp.Err() != nil {
				return errors.Join(errors.New("the watch ended"), resp.Err())
			}
			for _, event := range resp.Events {
				n, seen = n-1, event.Kv.ModRevision
			}
		}
		return nil
	}
	return []step{
		{"A writer stores a setting.",
			func() error { return writer.put("config/color", "red") }},
		{"A reader gets all keys that begin with config/ (shown as config/*), and then watches them from the next revision on. So no change can slip in between the two requests.",
			func() error {
				resp, err := reader.Get(d.ctx, "config/", clientv3.WithPrefix())
				if err == nil {
					seen = resp.Header.Revision
					watch()
				}
				return err
			}},
		{"When the setting changes, etcd sends the reader an event, without being asked again.",
			func() error {
				if err := writer.put("config/color", "blue"); err != nil {
					return err
				}
				return hear(1)
			}},
		{"A key outside config/ takes a revision, but the reader hears nothing of it.",
			func() error { return writer.put("other", "x") }},
		{"The reader goes away, and misses a put and a delete.",
			func() error {
				hangUp()
				reader.note("stops watching; its last event was at revision %d", seen)
				if err := await.Sleep(d.ctx, settleTime); err != nil { // for etcd to hear of it
					return err
				}
				if err := writer.put("config/size", "large"); err != nil {
					return err
				}
				_, err := writer.Delete(d.ctx, "config/color")
				return err
			}},
		{"It watches again, from just after its last event, and etcd replays what it missed, in order. Had that history been compacted, it would have to start over with a get.",
			func() error { watch(); return hear(2) }},
	}
}}
