package locks_test

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/pkg/v3/traceutil"
	"go.etcd.io/etcd/server/v3/etcdserver/txn"
	"go.etcd.io/etcd/server/v3/lease"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

// A sim is etcd's own store and transaction code behind a network that moves only when told to.
// Each request, reply and watch response is a move, which the explorer makes when it pleases.
type sim struct {
	sync.Mutex // the explorer holds it while it makes a move
	store      mvcc.KV
	leases     *lease.FakeLessor
	prefix     string
	bug        bug
	granted    int64
	batches    int // requests that carried the transactions of several callers

	moves   []move
	watches []*simWatch
	rev     int64
	keys    []*mvccpb.KeyValue
	events  []*mvccpb.Event
	written func() // called at each new revision
}

type move struct {
	name string
	do   func()
}

func newStore(t *testing.T) mvcc.KV {
	config := backend.DefaultBackendConfig(zap.NewNop())
	config.Path, config.UnsafeNoFsync, config.MmapSize = filepath.Join(t.TempDir(), "db"), true, 1<<28
	disk := backend.New(config)
	store := mvcc.NewStore(zap.NewNop(), disk, &lease.FakeLessor{}, mvcc.StoreConfig{})
	t.Cleanup(func() { _, _ = store.Close(), disk.Close() })
	return bubbleStore{store}
}

// bubbleStore avoids etcd's concurrent reads, whose WaitGroup cannot serve one synctest bubble after another.
type bubbleStore struct{ mvcc.KV }

func (b bubbleStore) Read(_ mvcc.ReadTxMode, trace *traceutil.Trace) mvcc.TxnRead {
	return b.KV.Read(mvcc.SharedBufReadTxMode, trace)
}

func (s *sim) offer(name string, do func()) { s.moves = append(s.moves, move{name, do}) }

func (s *sim) apply(request *pb.TxnRequest, view mvcc.KV) (*pb.TxnResponse, error) {
	resp, _, err := txn.Txn(context.Background(), zap.NewNop(), request, true, view, s.leases, false)
	if err != nil { // no other refusal is possible
		return nil, rpctypes.ErrGRPCLeaseNotFound
	}
	if !txn.IsTxnReadonly(request) {
		s.publish()
	}
	return resp, nil
}

// remove deletes keys at one revision, as the end of a lease does.
func (s *sim) remove(doomed func(*mvccpb.KeyValue) bool) {
	write := s.store.Write(traceutil.TODO())
	for _, kv := range s.keys {
		if doomed(kv) {
			write.DeleteRange(kv.Key, nil)
		}
	}
	write.End()
	s.publish()
}

// publish turns what the last write changed into events.
func (s *sim) publish() {
	read := s.store.Read(mvcc.SharedBufReadTxMode, traceutil.TODO())
	now := must.Get(read.Range(context.Background(), []byte(s.prefix), []byte(clientv3.GetPrefixRangeEnd(s.prefix)), mvcc.RangeOptions{}))
	read.End()
	for _, old := range s.keys {
		if !slices.ContainsFunc(now.KVs, func(kv *mvccpb.KeyValue) bool { return string(kv.Key) == string(old.Key) }) {
			s.events = append(s.events, &mvccpb.Event{Type: mvccpb.Event_DELETE, Kv: &mvccpb.KeyValue{Key: old.Key, ModRevision: now.Rev}})
		}
	}
	for _, kv := range now.KVs {
		if !slices.ContainsFunc(s.keys, func(old *mvccpb.KeyValue) bool { return old.ModRevision == kv.ModRevision }) {
			s.events = append(s.events, &mvccpb.Event{Kv: kv})
		}
	}
	s.keys, s.rev = now.KVs, now.Rev
	s.written()
	for _, w := range s.watches {
		w.catchUp()
	}
}

// A simConn is one client's connection to the sim. Its fields are the faults that it has.
type simConn struct {
	pb.KVClient
	*sim
	name string

	loseRequest, loseReply, delay, refuse, resend bool  // each befalls the next write
	lagsAt                                        int64 // the revision at which serializable reads are stuck
}

func (w *simConn) client() *clientv3.Client {
	client := clientv3.NewCtxClient(context.Background())
	client.KV, client.Watcher, client.Lease = clientv3.NewKVFromKVClient(w, nil), w, granter{sim: w.sim}
	return client
}

type granter struct {
	clientv3.Lease
	sim *sim
}

func (granter) Close() error { return nil }

func (g granter) Grant(_ context.Context, ttl int64) (*clientv3.LeaseGrantResponse, error) {
	g.sim.Lock()
	defer g.sim.Unlock()
	g.sim.granted++
	g.sim.leases.LeaseSet[lease.LeaseID(g.sim.granted)] = struct{}{}
	return &clientv3.LeaseGrantResponse{ID: clientv3.LeaseID(g.sim.granted), TTL: ttl}, nil
}

func (granter) KeepAlive(ctx context.Context, _ clientv3.LeaseID) (<-chan *clientv3.LeaseKeepAliveResponse, error) {
	renewals := make(chan *clientv3.LeaseKeepAliveResponse)
	context.AfterFunc(ctx, func() { close(renewals) })
	return renewals, nil
}

func (g granter) TimeToLive(_ context.Context, id clientv3.LeaseID, _ ...clientv3.LeaseOption) (*clientv3.LeaseTimeToLiveResponse, error) {
	g.sim.Lock()
	defer g.sim.Unlock()
	resp := new(clientv3.LeaseTimeToLiveResponse)
	for _, kv := range g.sim.keys {
		if kv.Lease == int64(id) && !g.sim.bug.unswept {
			resp.Keys = append(resp.Keys, kv.Key)
		}
	}
	return resp, nil
}

func (s *sim) revoke(id clientv3.LeaseID) {
	delete(s.leases.LeaseSet, lease.LeaseID(id))
	s.remove(func(kv *mvccpb.KeyValue) bool { return kv.Lease == int64(id) })
}

func (w *simConn) DeleteRange(ctx context.Context, request *pb.DeleteRangeRequest, _ ...grpc.CallOption) (*pb.DeleteRangeResponse, error) {
	resp, err := w.Txn(ctx, &pb.TxnRequest{Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: request}}}})
	if err != nil {
		return nil, err
	}
	return resp.Responses[0].GetResponseDeleteRange(), nil
}

func (w *simConn) Range(ctx context.Context, request *pb.RangeRequest, _ ...grpc.CallOption) (*pb.RangeResponse, error) {
	resp, err := w.Txn(ctx, &pb.TxnRequest{Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestRange{RequestRange: request}}}})
	if err != nil {
		return nil, err
	}
	return resp.Responses[0].GetResponseRange(), nil
}

func (w *simConn) Txn(ctx context.Context, request *pb.TxnRequest, _ ...grpc.CallOption) (*pb.TxnResponse, error) {
	if await.Closed(ctx.Done()) {
		return nil, ctx.Err()
	}
	request = proto.CloneOf(request)
	w.bug.rewrite(request)
	var resp *pb.TxnResponse
	answer := make(chan error, 1)
	name := w.name + " " + describe(request)
	strikes := func(fault *bool) (struck bool) {
		if !txn.IsTxnReadonly(request) {
			struck, *fault = *fault, false
		}
		return struck
	}
	w.Lock()
	if isBatch(request) {
		w.batches++
	}
	w.offer(name, func() {
		switch {
		case strikes(&w.refuse):
			answer <- rpctypes.ErrGRPCRequestTooManyRequests
		case strikes(&w.loseRequest):
			answer <- libtest.ErrBroken
		case strikes(&w.delay):
			answer <- libtest.ErrBroken
			w.offer(name+late, func() { _, _ = w.apply(request, w.store) })
		default:
			if strikes(&w.resend) {
				_, _ = w.apply(request, w.store)
				_ = ctx.Err() // as etcd's client does before it sends a request again
			}
			view := w.store
			if w.lagsAt > 0 && txn.IsTxnSerializable(request) {
				view = laggingStore{w.store, w.lagsAt}
			}
			var err error
			if resp, err = w.apply(request, view); strikes(&w.loseReply) {
				err = libtest.ErrBroken
			}
			w.offer(name+": reply", func() { answer <- err })
		}
	})
	w.Unlock()
	select {
	case err := <-answer:
		if err != nil {
			return nil, err
		}
		return resp, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// late marks a write that its sender has given up on.
const late = ", late"

func isBatch(request *pb.TxnRequest) bool {
	return len(request.Compare) > 1 && len(request.Failure) == 0
}

func describe(request *pb.TxnRequest) string {
	var writes []string
	for _, op := range request.Success {
		if libtest.Deletes(op) {
			writes = append(writes, "deletes "+string(op.GetRequestDeleteRange().Key))
		} else if libtest.Puts(op) {
			writes = append(writes, "puts "+string(op.GetRequestPut().Key))
		}
	}
	slices.Sort(writes)
	return cmp.Or(strings.Join(writes, ", "), "reads "+string(request.Success[0].GetRequestRange().GetKey()))
}

type laggingStore struct {
	mvcc.KV
	rev int64
}

func (l laggingStore) Read(mode mvcc.ReadTxMode, trace *traceutil.Trace) mvcc.TxnRead {
	return laggingRead{l.KV.Read(mode, trace), l.rev}
}

type laggingRead struct {
	mvcc.TxnRead
	rev int64
}

func (l laggingRead) Rev() int64 { return l.rev }

func (l laggingRead) Range(ctx context.Context, key, end []byte, options mvcc.RangeOptions) (*mvcc.RangeResult, error) {
	options.Rev = l.rev
	result := must.Get(l.TxnRead.Range(ctx, key, end, options))
	result.Rev = l.rev
	return result, nil
}

// A simWatch delivers in order, but in no order with any other watch or reply.
type simWatch struct {
	*simConn
	op      clientv3.Op
	from    int64
	read    int // events looked at
	backlog []clientv3.WatchResponse
	out     chan clientv3.WatchResponse
}

func (w *simConn) Watch(ctx context.Context, key string, options ...clientv3.OpOption) clientv3.WatchChan {
	watch := &simWatch{simConn: w, op: clientv3.OpWatch(key, options...), out: make(chan clientv3.WatchResponse, 1000)}
	out := watch.out
	w.Lock()
	defer w.Unlock()
	w.offer(w.name+" watches "+key, func() {
		w.watches = append(w.watches, watch)
		if watch.from = watch.op.Rev(); watch.from == 0 {
			watch.from = w.rev + 1
		}
		if watch.op.IsCreatedNotify() {
			watch.send(clientv3.WatchResponse{Created: true, Header: &pb.ResponseHeader{Revision: w.rev}})
		}
		watch.catchUp()
	})
	context.AfterFunc(ctx, func() {
		w.Lock()
		defer w.Unlock()
		watch.end()
	})
	return out
}

func (w *simConn) RequestProgress(context.Context) error {
	w.Lock()
	defer w.Unlock()
	for _, watch := range w.watches {
		if watch.simConn == w && watch.out != nil {
			watch.send(clientv3.WatchResponse{Header: &pb.ResponseHeader{Revision: w.rev}})
		}
	}
	return nil
}

func (w *simConn) Close() error { return nil }

func (w *simConn) breakWatches() {
	for _, watch := range w.watches {
		if watch.simConn == w {
			watch.end()
		}
	}
}

func (w *simWatch) end() {
	if w.out != nil {
		close(w.out)
		w.out = nil
	}
}

func (w *simWatch) catchUp() {
	var events []*mvccpb.Event
	for _, event := range w.events[w.read:] {
		filtered := w.op.IsFilterPut()
		if event.Type == mvccpb.Event_DELETE {
			filtered = w.op.IsFilterDelete() || w.bug.deaf
		}
		key, from, to := string(event.Kv.Key), string(w.op.KeyBytes()), string(w.op.RangeBytes())
		if !filtered && event.Kv.ModRevision >= w.from && (key == from || from < key && key < to) {
			events = append(events, event)
		}
	}
	if len(events) > 0 { // etcd never splits a revision
		w.send(clientv3.WatchResponse{Header: &pb.ResponseHeader{Revision: w.rev}, Events: events})
	}
	w.read = len(w.events)
}

func (w *simWatch) send(resp clientv3.WatchResponse) {
	if w.out == nil {
		return
	}
	w.backlog = append(w.backlog, resp)
	w.offer(fmt.Sprintf("%s hears of %s", w.name, w.op.KeyBytes()), func() {
		if w.out != nil {
			w.out <- w.backlog[0]
		}
		w.backlog = w.backlog[1:]
	})
}
