package status

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/connect"
	"github.com/etcdlab/etcdlab/internal/client/retry"
)

const (
	// answerLimit is how long a request may take, with all its attempts.
	answerLimit = 5 * time.Second
	// Requests leave in bursts, which cost both sides less than a steady trickle does.
	burst       = 32
	burstPeriod = 50 * time.Millisecond
	// After a burst, etcd is left alone for restFactor times as long as it worked on it.
	restFactor  = 14
	longestRest = 500 * time.Millisecond

	// etcd walks a whole range to answer for any page of it, so a range with more than mostKeys is asked for only once.
	mostKeys  = 20_000
	mostBytes = 64 << 20
	firstPage = 64
	pageBytes = 1 << 20
)

// A reader makes the requests of one report. None of them writes, or goes through Raft's log.
type reader struct {
	client *clientv3.Client
	// local takes the word of whichever member answers, for when the cluster has no quorum.
	local bool
	// leases holds the lifetime of each lease that has been asked about, by its ID.
	leases sync.Map
}

// ask sends a request, and gets past members that are silent or cut off.
func ask[T any](ctx context.Context, r *reader, limit time.Duration, request func(context.Context, *connect.Route) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if r.local {
		return request(ctx, connect.For(r.client).Route())
	}
	return retry.Send(ctx, r.client, request)
}

func (r *reader) get(ctx context.Context, key string, opts ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	if r.local {
		opts = append(opts, clientv3.WithSerializable())
	}
	return ask(ctx, r, answerLimit, func(ctx context.Context, via *connect.Route) (*clientv3.GetResponse, error) {
		return via.Get(ctx, key, opts...)
	})
}

// each calls request for every item, at a pace that slows down when etcd is busy. etcd's work
// shows as the time between a burst's first reply and its last, however far away the cluster is.
func each[T any](ctx context.Context, items []T, request func(T) error) error {
	var rest time.Duration
	for some := range slices.Chunk(items, burst) {
		if err := await.Sleep(ctx, rest); err != nil {
			return err
		}
		began := time.Now()
		var requests errgroup.Group
		firstReply := sync.OnceValue(time.Now)
		for _, item := range some {
			requests.Go(func() error {
				defer firstReply()
				return request(item)
			})
		}
		if err := requests.Wait(); err != nil {
			return err
		}
		rest = max(min(restFactor*time.Since(firstReply()), longestRest), burstPeriod-time.Since(began))
	}
	return nil
}

// RefusedError says why status cannot answer although etcd does, and what to ask instead.
type RefusedError string

func (e RefusedError) Error() string { return string(e) }

const errNoPermission = RefusedError("etcd denies this user those keys: give a NAME or a --prefix that its role may read")

func refused(err error) bool {
	_, is := errors.AsType[RefusedError](err)
	return is
}

func denied(err error) bool { return errors.Is(err, rpctypes.ErrPermissionDenied) }

// A snapshot is some keys as of one revision.
type snapshot struct {
	kvs      []*mvccpb.KeyValue
	revision int64
	// unread counts the keys that were left out of a range because it is too large.
	unread int64
}

// readSpan reads a range at a revision, or at the latest for 0. Of a large one it reads only the start.
func (r *reader) readSpan(ctx context.Context, keys span, revision int64) (snapshot, error) {
	s := snapshot{revision: revision}
	for from, limit, size := keys.from, firstPage, 0; ; {
		began := time.Now()
		page, err := r.get(ctx, from, keys.option(), clientv3.WithLimit(int64(limit)), clientv3.WithRev(s.revision))
		if err != nil {
			return s, err
		}
		if s.revision == 0 {
			s.revision = page.Header.Revision
		}
		s.kvs, s.unread = append(s.kvs, page.Kvs...), page.Count-int64(len(page.Kvs))
		for _, kv := range page.Kvs {
			size += len(kv.Key) + len(kv.Value)
		}
		if !page.More || page.Count > mostKeys || size > mostBytes {
			return s, nil
		}
		from, limit = string(s.kvs[len(s.kvs)-1].Key)+"\x00", min(8*limit, 1+pageBytes*len(s.kvs)/size)
		if err := await.Sleep(ctx, time.Since(began)); err != nil {
			return s, err
		}
	}
}

// addKeys adds those of the keys that exist at the snapshot's revision, and that it lacks.
// It reports a forbidden key only after it has added the rest.
func (r *reader) addKeys(ctx context.Context, s *snapshot, keys ...string) error {
	had := map[string]bool{}
	for _, kv := range s.kvs {
		had[string(kv.Key)] = true
	}
	var mu sync.Mutex
	var forbidden error
	revision := s.revision
	err := each(ctx, keys, func(key string) error {
		if had[key] || key == "" {
			return nil
		}
		resp, err := r.get(ctx, key, clientv3.WithRev(revision))
		mu.Lock()
		defer mu.Unlock()
		if denied(err) {
			forbidden = err
			return nil
		} else if err != nil {
			return err
		}
		if s.kvs = append(s.kvs, resp.Kvs...); s.revision == 0 {
			s.revision = resp.Header.Revision
		}
		return nil
	})
	return cmp.Or(err, forbidden)
}

// unlessDenied is for a listing, since an old etcd names the keys of any lease to a user who may not read them.
func unlessDenied(err error) error {
	if denied(err) {
		return nil
	}
	return err
}
