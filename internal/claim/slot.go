package claim

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/retry"
	"github.com/etcdlab/etcdlab/internal/watch"
	"github.com/etcdlab/etcdlab/session"
)

// refusalPause is the wait before clean-up repeats a request that etcd refused.
const refusalPause = time.Second

var errSlotTaken = fmt.Errorf("%w on this session", ErrBusy)

// A slot is one session's use of one key. etcd cannot tell a session's callers apart, so they take turns here.
type slot struct {
	slotID
	client   *clientv3.Client
	gate     *gate
	turn     chan struct{}
	gone     int64 // the newest create revision known to be deleted; guarded by turn
	sweeping sync.Once
	callers  atomic.Int64 // those that wait or hold; unlike turn, it does not count clean-up
	// A hand-off lock's slot has more, guarded by turn.
	tidy  func(created int64) []clientv3.Op // deletes what was written along with the key
	inbox *inbox

	users int // guarded by slotsMu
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
		sl = &slot{slotID: id, client: s.Client(), gate: openGate(s.Client()), turn: make(chan struct{}, 1)}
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
		sl.gate.close()
	}
}

// admit counts a caller in, unless it only tries and is not the first.
func (sl *slot) admit(manner Manner) bool {
	if manner == Try {
		return sl.callers.CompareAndSwap(0, 1)
	}
	sl.callers.Add(1)
	return true
}

func (sl *slot) dismiss() { sl.callers.Add(-1) }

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

// delete deletes the key that was created at a revision, and does also if it finds it there.
// The error matches session.ErrLost if somebody else had deleted it.
func (sl *slot) delete(created int64, also ...clientv3.Op) (*clientv3.TxnResponse, error) {
	inDoubt := false
	resp, err := retry.Send(sl.session.Context(), sl.client, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		resp, err := sl.client.Txn(ctx).If(createdAt(sl.key, created)).
			Then(append([]clientv3.Op{clientv3.OpDelete(sl.key)}, also...)...).
			Commit()
		inDoubt = inDoubt || retry.InDoubt(err)
		return resp, err
	})
	if err != nil {
		return nil, err
	}
	if !resp.Succeeded && sl.tidy != nil { // too rare to weigh down every release as an Else
		tidied, err := retry.Send(sl.session.Context(), sl.client, func(ctx context.Context) (*clientv3.TxnResponse, error) {
			return sl.client.Txn(ctx).Then(sl.tidy(created)...).Commit()
		})
		if err != nil {
			return nil, err
		}
		resp.Header, resp.Responses = tidied.Header, tidied.Responses
	}
	sl.gone = created
	if !resp.Succeeded && !inDoubt {
		return resp, sl.errDeleted()
	}
	return resp, nil
}

// remove returns only when the key that was created at a revision is gone, or the session has ended.
func (sl *slot) remove(created int64) {
	for ctx := sl.session.Context(); sl.gone < created && ctx.Err() == nil; {
		var tidy []clientv3.Op
		if sl.tidy != nil {
			tidy = sl.tidy(created)
		}
		if resp, _ := sl.delete(created, tidy...); resp == nil {
			_ = await.Sleep(ctx, refusalPause)
		}
	}
}

func (sl *slot) errDeleted() error {
	return fmt.Errorf("%w: key %q was deleted, or its lease ended", session.ErrLost, sl.key)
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

// sweep returns once it has removed the session's key, or seen it come. It never waits for its turn
// with a watch open, since events would pile up meanwhile.
func (sl *slot) sweep(ctx context.Context) {
	kv, rev, err := get(ctx, sl.client, sl.key, 0)
	if err != nil {
		_ = await.Sleep(ctx, refusalPause)
		return
	}
	if sl.owns(kv) {
		if sl.lock(ctx) == nil { // by then a key that a caller was using is gone
			defer sl.unlock()
			sl.remove(kv.CreateRevision)
		}
		return
	}
	for resp := range watch.Responses(ctx, sl.client, sl.key, clientv3.WithRev(rev), clientv3.WithFilterDelete()) {
		if slices.ContainsFunc(resp.Events, func(event *mvccpb.Event) bool { return sl.owns(event.Kv) }) {
			return
		}
	}
}
