package watch

import (
	"context"
	"fmt"
	"strconv"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/metadata"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/connect"
)

// A pool is one client's streams, and what they have learnt about its members.
type pool struct {
	mu       sync.Mutex
	streams  map[string]*stream // where new watches go, by their callers' gRPC metadata
	retired  int
	prepared int   // what retired was when prepare last ran
	silent   int   // how many streams in a row were abandoned without an answer
	behind   int64 // a revision that the member of an abandoned stream had not reached
}

var pools connect.PerClient[pool]

// prepare gives the successor of a retired stream a chance of another member. After many silent
// streams it also waits until etcd answers, or a long outage would pile up streams that all log in at its end.
func (p *pool) prepare(ctx context.Context, client *clientv3.Client, key string) {
	p.mu.Lock()
	replacing, away := p.prepared != p.retired, p.silent >= manySilent
	p.prepared = p.retired
	p.mu.Unlock()
	if away {
		_, _ = count(ctx, client, key) // a refusal is an answer too
	}
	if replacing {
		connect.Shuffle(ctx, client)
	}
}

// A stream is a gRPC stream that watches share, so one check serves them all.
type stream struct {
	pool     *pool
	client   *clientv3.Client
	name     string
	metadata metadata.MD
	ctx      context.Context // ends when the stream is abandoned
	abandon  context.CancelFunc
	answered await.Latest[struct{}]

	// These are guarded by pool.mu.
	users    int
	key      string // the last to be watched, so one that the user may read
	revision int64  // the highest that the member has shown
}

func join(ctx context.Context, client *clientv3.Client, key string) *stream {
	md, _ := metadata.FromOutgoingContext(ctx)
	name := fmt.Sprint(map[string][]string(md))
	p := pools.Get(client)
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.streams[name]
	if s == nil {
		// etcd's client keeps one stream for each set of metadata, and opens each on the next member in turn.
		md = metadata.Join(md, metadata.Pairs("watch-stream", strconv.Itoa(p.retired)))
		s = &stream{pool: p, client: client, name: name, metadata: md, answered: await.NewLatest[struct{}]()}
		s.ctx, s.abandon = context.WithCancel(context.WithoutCancel(ctx))
		if p.streams == nil {
			p.streams = map[string]*stream{}
		}
		p.streams[name] = s
		go s.supervise()
	}
	s.users++
	s.key = key
	return s
}

func (s *stream) leave() {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if s.users--; s.users > 0 {
		return
	}
	s.abandon()
	if s.pool.streams[s.name] == s {
		delete(s.pool.streams, s.name)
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

// route directs a call to this stream.
func (s *stream) route(ctx context.Context) context.Context {
	return clientv3.WithRequireLeader(metadata.NewOutgoingContext(ctx, s.metadata))
}

// watch starts a watch, which lasts until stop is called. If ctx ends before etcd has acknowledged
// it, the channel is nil.
//
// etcd's client never closes a stream whose last watch was cancelled before it was acknowledged.
// So such a watch is left to wait for that. It keeps the stream under supervision meanwhile, or
// callers that leave before the verdict would all come back to a silent member.
func (s *stream) watch(ctx context.Context, key string, opts ...clientv3.OpOption) (_ clientv3.WatchChan, stop func()) {
	s.pool.mu.Lock()
	s.users++
	s.pool.mu.Unlock()
	lasting, cancel := context.WithCancel(s.route(context.WithoutCancel(ctx)))
	created := make(chan clientv3.WatchChan)
	go func() {
		defer s.leave()
		select {
		case created <- s.client.Watch(lasting, key, opts...):
		case <-ctx.Done():
			cancel()
		}
	}()
	responses, err := await.Receive(ctx, created)
	if err != nil {
		return nil, func() {}
	}
	return responses, cancel
}

// hear notes that the member has answered, and at which revision.
func (s *stream) hear(revision int64) {
	s.pool.mu.Lock()
	s.revision, s.pool.silent = max(s.revision, revision), 0
	s.pool.mu.Unlock()
	s.answered.Set(struct{}{})
}

func (s *stream) state() (key string, revision int64) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	return s.key, s.revision
}

// startsBehind reports whether a new watch is on a member that is still behind where an earlier stream was found to be.
func (s *stream) startsBehind(revision int64, choosy bool) bool {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if !choosy { // no member has that revision, as after a restore
		s.pool.behind = 0
	}
	return revision < s.pool.behind
}
