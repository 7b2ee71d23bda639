// Package watch provides etcd watches that end, rather than go quiet, when their member fails.
package watch

import (
	"context"
	"iter"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/metadata"

	"github.com/etcdlab/etcdlab/internal/await"
)

const (
	// A stream that is quiet for one period is probed, and after a second one abandoned.
	probePeriod = time.Second
	// breather keeps a caller whose watches fail at once from spinning.
	breather = 50 * time.Millisecond
)

// Responses watches key, and yields what etcd sends, some of it without events. It ends when ctx
// does, or when events may have been missed: the history was compacted, or the member is silent or
// has no leader. The caller then reads the state afresh, and watches again.
//
// Start from the revision that was read, not the one after: etcd answers no probe while a watch
// starts in the future, so an idle cluster would look silent.
func Responses(ctx context.Context, client *clientv3.Client, key string, opts ...clientv3.OpOption) iter.Seq[clientv3.WatchResponse] {
	return func(yield func(clientv3.WatchResponse) bool) {
		s := join(client)
		defer s.leave()
		watching, cancel := context.WithCancel(s.route(ctx))
		defer cancel()
		defer context.AfterFunc(s.ctx, cancel)()

		asked := time.Now()
		responses := client.Watch(watching, key, opts...)
		if watching.Err() == nil {
			s.heard.Store(true) // etcd acknowledged it, but answers no probe while it catches up
		} else if time.Since(asked) > probePeriod/4 {
			s.retire() // or callers that leave before the probe's verdict would all come back to a silent member
		}
		for resp := range responses {
			if resp.Err() != nil {
				if resp.CompactRevision == 0 {
					s.retire() // a stream whose auth token has expired refuses every new watch
				}
				break
			}
			s.heard.Store(true)
			if !yield(resp) {
				return
			}
		}
		_ = await.Sleep(ctx, breather)
	}
}

// A stream is the gRPC stream that one client's watches share, so one probe serves them all.
type stream struct {
	client  *clientv3.Client
	id      string
	ctx     context.Context // ends when the stream is abandoned
	abandon context.CancelFunc
	heard   atomic.Bool
	users   int // guarded by mu
}

var (
	mu      sync.Mutex
	streams = map[*clientv3.Client]*stream{} // where each client's new watches go
	retired int64
)

func join(client *clientv3.Client) *stream {
	mu.Lock()
	defer mu.Unlock()
	s := streams[client]
	if s == nil {
		s = &stream{client: client, id: strconv.FormatInt(retired, 10)}
		s.ctx, s.abandon = context.WithCancel(context.Background())
		streams[client] = s
		go s.probe()
	}
	s.users++
	return s
}

func (s *stream) leave() {
	mu.Lock()
	defer mu.Unlock()
	if s.users--; s.users > 0 {
		return
	}
	s.abandon()
	if streams[s.client] == s {
		delete(streams, s.client)
	}
}

// retire sends the client's new watches to a new stream.
func (s *stream) retire() {
	mu.Lock()
	defer mu.Unlock()
	if streams[s.client] == s {
		delete(streams, s.client)
		retired++
	}
}

// route directs a call to this stream. etcd's client keeps one stream for each set of metadata,
// and opens each on the next member in turn.
func (s *stream) route(ctx context.Context) context.Context {
	return clientv3.WithRequireLeader(metadata.NewOutgoingContext(ctx, metadata.Pairs("watch-stream", s.id)))
}

func (s *stream) probe() {
	for asked := false; await.Sleep(s.ctx, probePeriod) == nil; {
		switch {
		case s.heard.Swap(false):
			asked = false
		case asked:
			s.retire()
			s.abandon()
		default:
			asked = true
			ctx, cancel := context.WithTimeout(s.route(s.ctx), probePeriod)
			_ = s.client.RequestProgress(ctx) // a failure shows as more silence
			cancel()
		}
	}
}
