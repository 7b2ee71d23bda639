package claim

import (
	"context"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/retry"
	"github.com/etcdlab/etcdlab/internal/watch"
	"github.com/etcdlab/etcdlab/session"
)

// refusalPause is the wait before clean-up repeats a request that etcd refused.
const refusalPause = time.Second

// A slot is one session's use of one key. etcd cannot tell a session's callers apart, so they take turns here.
type slot struct {
	slotID
	client   *clientv3.Client
	turn     chan struct{}
	gone     int64 // the newest create revision known to be deleted; guarded by turn
	sweeping sync.Once
	users    int // guarded by slotsMu
}

type slotID struct {
	session *session.Session
	key     string
}

var (
	slotsMu sync.Mutex
	slots   = map[slotID]*slot{}
)

func openSlot(s *session.Session, key string) *slot {
	slotsMu.Lock()
	defer slotsMu.Unlock()
	id := slotID{s, key}
	sl := slots[id]
	if sl == nil {
		sl = &slot{slotID: id, client: s.Client(), turn: make(chan struct{}, 1)}
		slots[id] = sl
	}
	sl.users++
	return sl
}

func (sl *slot) close() {
	slotsMu.Lock()
	defer slotsMu.Unlock()
	if sl.users--; sl.users == 0 {
		delete(slots, sl.slotID)
	}
}

func (sl *slot) lock(ctx context.Context) error {
	select {
	case sl.turn <- struct{}{}:
		return nil
	case <-sl.session.Context().Done():
		return sl.session.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (sl *slot) unlock() { <-sl.turn }

func (sl *slot) owns(kv *mvccpb.KeyValue) bool {
	return kv.GetLease() == int64(sl.session.Lease())
}

// remove deletes the key that was created at a revision, and returns only when it is gone or the
// session has ended. It reports each outcome; missing means that somebody else had deleted the key.
func (sl *slot) remove(created int64, report func(missing bool, err error)) {
	ctx := sl.session.Context()
	inDoubt := false
	for ctx.Err() == nil {
		resp, err := retry.Do(ctx, func(ctx context.Context) (*clientv3.TxnResponse, error) {
			resp, err := sl.client.Txn(ctx).If(createdAt(sl.key, created)).Then(clientv3.OpDelete(sl.key)).Commit()
			inDoubt = inDoubt || retry.InDoubt(err)
			return resp, err
		})
		if err == nil {
			sl.gone = created
			report(!resp.Succeeded && !inDoubt, nil)
			return
		}
		report(false, err)
		_ = retry.Sleep(ctx, refusalPause)
	}
	report(false, context.Cause(ctx))
}

// startSweeping is called when a request to create the key went unanswered. It may still be applied
// at any time, and would leave a key that blocks everybody for as long as the session lives. So for
// that long the key is watched, and deleted whenever it is the session's but no caller's.
func (sl *slot) startSweeping() {
	sl.sweeping.Do(func() {
		openSlot(sl.session, sl.key)
		go func() {
			defer sl.close()
			for ctx := sl.session.Context(); ctx.Err() == nil; {
				sl.sweep(ctx)
			}
		}()
	})
}

func (sl *slot) sweep(ctx context.Context) {
	kv, rev, err := get(ctx, sl.client, sl.key)
	if err != nil {
		_ = retry.Sleep(ctx, refusalPause)
		return
	}
	sl.removeStray(ctx, kv)
	for resp := range watch.Responses(ctx, sl.client, sl.key, clientv3.WithRev(rev), clientv3.WithFilterDelete()) {
		for _, event := range resp.Events {
			sl.removeStray(ctx, event.Kv)
		}
	}
}

// removeStray waits its turn, by when a key that a caller was using is gone.
func (sl *slot) removeStray(ctx context.Context, kv *mvccpb.KeyValue) {
	if !sl.owns(kv) || sl.lock(ctx) != nil {
		return
	}
	defer sl.unlock()
	if kv.CreateRevision > sl.gone {
		sl.remove(kv.CreateRevision, func(bool, error) {})
	}
}
