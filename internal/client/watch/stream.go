package watch

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/metadata"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/connect"
)

// A pool is one client's watch streams.
type pool struct {
	mu        sync.Mutex
	streams   map[string]*stream  // where new watches go, by their callers' gRPC metadata
	retired   int                 // how many streams have been found unfit
	idle      *stream             // kept open though it has no users
	turn      *semaphore.Weighted // see UntilDeleted
	busyUntil atomic.Int64        // until this Unix time in ms, a silent stream may be receiving a large response
	calls     sync.Map            // the calls of Watch that are under way: their callers' contexts, by channels that close on return
}

var pools = connect.PerClient[pool]{New: func(*clientv3.Client) *pool {
	return &pool{streams: map[string]*stream{}, turn: semaphore.NewWeighted(1)}
}}

// A stream is a gRPC stream that watches share, so one check serves them all.
type stream struct {
	pool      *pool
	client    *clientv3.Client
	link      *connect.Link
	watcher   clientv3.Watcher
	name      string
	opened    time.Time
	metadata  metadata.MD
	ctx       context.Context // ends when the stream is abandoned, or its route is replaced
	abandon   context.CancelCauseFunc
	responded await.Latest[struct{}]
	key       atomic.Value // the last to be watched, so one that the user may read
	revision  atomic.Int64 // the highest that the member has shown; written under pool.mu
	lastEvent atomic.Int64 // as a Unix time in ms

	// These are guarded by pool.mu.
	users     int
	monitored bool
	listeners map[await.Latest[bool]]struct{}
}

// join returns the stream for the caller's metadata. If checks is set, it gets the outcome of each check.
func join(ctx context.Context, client *clientv3.Client, key string, checks await.Latest[bool]) *stream {
	md, _ := metadata.FromOutgoingContext(ctx)
	name := fmt.Sprint(map[string][]string(md))
	p := pools.Get(client)
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.streams[name]
	if s == nil || s.ctx.Err() != nil {
		s = p.open(ctx, client, name, md)
	}
	s.key.Store(key)
	if s.users++; checks != nil {
		s.listeners[checks] = struct{}{}
	}
	if !s.monitored {
		s.monitored = true
		go s.monitor()
	}
	return s
}

func (p *pool) open(ctx context.Context, client *clientv3.Client, name string, md metadata.MD) *stream {
	s := &stream{
		pool: p, client: client, link: connect.For(client), name: name, opened: time.Now(),
		responded: await.NewLatest[struct{}](), listeners: map[await.Latest[bool]]struct{}{},
		// etcd's client keeps one stream for each set of metadata, and opens each on the next member in turn.
		metadata: metadata.Join(md, metadata.Pairs("watch-stream", strconv.Itoa(p.retired))),
	}
	route := s.link.Route()
	routed, release := await.Either(context.WithoutCancel(ctx), route.Context())
	s.ctx, s.abandon = context.WithCancelCause(routed)
	var stop func()
	s.watcher, stop = route.NewWatcher()
	context.AfterFunc(s.ctx, func() {
		release()
		stop()
	})
	p.streams[name] = s
	return s
}

// leave closes a stream that has no more users, unless the client has a password. Each new stream
// then costs etcd a login, so the last to fall idle stays open.
func (s *stream) leave(checks await.Latest[bool]) {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(s.listeners, checks)
	if s.users--; s.users > 0 {
		return
	}
	unused := s
	if s.revision.Load() == 0 && time.Since(s.opened) > progressTimeout {
		p.retired++ // or callers that all leave before a check would come back to a silent member
	} else if s.client.Password != "" && p.streams[s.name] == s {
		if unused, p.idle = p.idle, s; unused == s {
			return
		}
	}
	if unused != nil && unused.users == 0 {
		unused.abandon(errClosed)
		if p.streams[unused.name] == unused {
			delete(p.streams, unused.name)
		}
	}
}

// retire sends new watches to a new stream.
func (s *stream) retire() {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if s.pool.streams[s.name] == s {
		delete(s.pool.streams, s.name)
		s.pool.retired++
	}
}

// tag directs a call of the watcher to this stream.
func (s *stream) tag(ctx context.Context) context.Context {
	return clientv3.WithRequireLeader(metadata.NewOutgoingContext(ctx, s.metadata))
}

// watch starts a watch, and returns when etcd has acknowledged it or ctx has ended. The watch is
// cancelled with ctx, which is or soon follows the caller's.
func (s *stream) watch(ctx, caller context.Context, key string, opts ...clientv3.OpOption) clientv3.WatchChan {
	returned := make(chan struct{})
	s.pool.calls.Store(returned, caller)
	defer s.pool.calls.Delete(returned)
	defer close(returned)
	return s.watcher.Watch(s.tag(ctx), key, opts...)
}

// AwaitCancelled returns once no call of the client's Watch is under way for a caller whose context
// has ended. Closing a client while there is one is a data race in etcd's namespace package.
func AwaitCancelled(client *clientv3.Client) {
	for returned, caller := range pools.Get(client).calls.Range {
		if caller.(context.Context).Err() != nil {
			<-returned.(chan struct{})
		}
	}
}

// heard notes that the member has answered a watch on a key, and at which revision.
func (s *stream) heard(key string, resp clientv3.WatchResponse) {
	s.pool.mu.Lock()
	first := s.revision.Swap(max(s.revision.Load(), resp.Header.GetRevision())) == 0
	s.pool.mu.Unlock()
	if len(resp.Events) > 0 {
		s.lastEvent.Store(time.Now().UnixMilli())
	}
	s.responded.Set(struct{}{})
	if resp.Created {
		s.link.MayRead(key)
	}
	if first && s.client.Password != "" {
		go func() { // This watch gets no events. It is there because etcd's client closes a stream along with its last watch.
			for range s.watch(s.ctx, s.ctx, key, clientv3.WithFilterPut(), clientv3.WithFilterDelete()) {
				continue
			}
		}()
	}
}
