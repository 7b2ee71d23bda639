package status

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/retry"
	"github.com/etcdlab/etcdlab/internal/client/watch"
)

const (
	// A watch is silent both when nothing happens and when etcd is away, so a read in each pulse tells them apart.
	pulse = time.Second
	// After longestSilence without an answer, what the watch delivers may be old.
	longestSilence = 3 * time.Second
)

// A watcher feeds a follower, through outages.
type watcher struct{ follower }

// Watch reports the holders of a name, or of all names under a prefix, and then each change. Once it
// has begun, it returns only when ctx ends, when etcd refuses it, or when emit fails.
func Watch(ctx context.Context, client *clientv3.Client, name, prefix string, emit func(Event) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	w := watcher{follower: follower{reader: &reader{client: client}, name: name, prefix: prefix, trackers: map[string]*tracker{}}}
	w.emit = func(e Event) {
		if err := emit(e); err != nil {
			stop(err)
		}
	}
	if err := w.chooseKeys(ctx); err != nil {
		return err
	}
	latest, err := w.latest(ctx, 0)
	if err != nil {
		return err
	}
	if err := w.load(ctx, latest, false); err != nil {
		return err
	}
	if name != "" {
		w.follow(ctx, latest)
	} else if len(w.trackers) == 0 {
		w.say("note", "No lock is in use yet.")
	}
	for {
		if latest, err = w.reconnect(ctx); err != nil {
			return err
		}
		w.follow(ctx, latest)
	}
}

// chooseKeys finds the widest range that the user may watch. It has to be one, since only that keeps events in order.
func (w *watcher) chooseKeys(ctx context.Context) error {
	choices := []span{under(w.prefix)}
	if name := bare(w.name); name != "" {
		choices = []span{{name, under(name + "/").end}, under(name + "/"), only(name)}
	} else if w.name != "" {
		choices = []span{under("/")}
	}
	var err error
	for _, w.keys = range choices {
		if err = w.mayWatch(ctx); !denied(err) {
			return err
		}
	}
	return errNoPermission
}

func (w *watcher) mayWatch(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	resp, err := await.Receive(ctx, w.client.Watch(ctx, w.keys.from, w.keys.option(), clientv3.WithCreatedNotify()))
	if refusal := resp.Err(); refusal != nil && strings.Contains(refusal.Error(), rpctypes.ErrPermissionDenied.Error()) {
		return rpctypes.ErrPermissionDenied // A watch has its error only as text.
	}
	return err
}

// latest returns the cluster's revision. It fails if etcd does not have the history since another one.
func (w *watcher) latest(ctx context.Context, since int64) (int64, error) {
	resp, err := w.get(ctx, w.keys.from, clientv3.WithCountOnly(), clientv3.WithRev(since))
	if err != nil {
		return 0, err
	}
	return resp.Header.Revision, nil
}

// follow watches until that may have missed something, or have been held up. Changes up to the latest revision are old already.
func (w *watcher) follow(ctx context.Context, latest int64) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var answered atomic.Pointer[time.Time]
	answered.Store(new(time.Now()))
	// This also notices that our own process was stopped.
	silent := func() bool { return time.Since(*answered.Load()) > longestSilence }
	go func() {
		defer stop()
		for await.Sleep(ctx, pulse) == nil {
			asking, cancel := context.WithTimeout(ctx, longestSilence-pulse)
			_, err := w.latest(asking, 0)
			if cancel(); err != nil || silent() {
				return
			}
			answered.Store(new(time.Now()))
		}
	}()
	for resp := range watch.Responses(ctx, w.client, w.keys.from, w.keys.option(), clientv3.WithRev(w.revision)) {
		now := time.Now()
		var changes []*mvccpb.KeyValue
		for i, event := range resp.Events {
			revision := event.Kv.ModRevision
			if revision <= w.revision {
				continue
			}
			if changes = append(changes, event.Kv); i+1 < len(resp.Events) && resp.Events[i+1].Kv.ModRevision == revision {
				continue
			}
			if silent() || w.apply(ctx, changes, now, revision <= latest) != nil {
				return
			}
			changes = nil
		}
	}
}

// reconnect waits until the watch can go on, and returns the cluster's revision.
func (w *watcher) reconnect(ctx context.Context) (int64, error) {
	for away, limit := false, pulse; ; limit = answerLimit {
		asking, cancel := context.WithTimeout(ctx, limit)
		latest, err := w.latest(asking, w.revision)
		cancel()
		gap := errors.Is(err, rpctypes.ErrCompacted) || errors.Is(err, rpctypes.ErrFutureRev)
		if away && (err == nil || gap) {
			w.say("resumed", "etcd answers again. What changed meanwhile follows, without its time.")
		}
		if gap {
			err = w.skipGap(ctx, err)
		} else if away && err == nil { // After a restore, the same revision may stand for other keys.
			err = w.load(ctx, w.revision, true)
		}
		if (gap || away) && err == nil { // What changed while all that was read is old too.
			latest, err = w.latest(ctx, 0)
		}
		switch {
		case ctx.Err() != nil:
			return 0, context.Cause(ctx)
		case denied(err) || refused(err) || errors.Is(err, rpctypes.ErrAuthFailed):
			return 0, err
		case err == nil:
			return latest, nil
		case !away && !retry.Refused(err):
			away = true
			w.say("outage", "etcd does not answer, or has no quorum. The holders above may be out of date.")
		}
		_ = await.Sleep(ctx, pulse/4)
	}
}

// skipGap starts afresh, when etcd cannot tell what has happened since the last revision.
func (w *watcher) skipGap(ctx context.Context, why error) error {
	latest, err := w.latest(ctx, 0)
	if err != nil {
		return err
	}
	if errors.Is(why, rpctypes.ErrCompacted) {
		w.say("gap", "etcd has compacted its history, so holders between revisions %d and %d may have been missed.", w.revision, latest)
	} else {
		w.say("gap", "etcd has gone back from revision %d to %d, as after a restore, so holders may have been missed.", w.revision, latest)
	}
	return w.load(ctx, latest, true)
}
