package watch

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/retry"
)

const (
	// A list begins with a page that even a slow link carries before the request times out. Pages grow while they come within quickPage.
	firstPage = 128
	quickPage = 150 * time.Millisecond
	// After a copy has been stale for longOutage it is listed again, since etcd may have
	// been restored from a snapshot meanwhile, and its revision may have caught up.
	longOutage = 8 * time.Second
	// maxFailures watches in a row are more than one fault would end.
	maxFailures = 3
)

// A Copy is kept equal to the keys under a prefix. Its methods are called one at a time, and must not block.
type Copy interface {
	// Replace sets all the keys, and ends staleness.
	Replace(all []*mvccpb.KeyValue)
	// Update takes the changes of one revision, which may be none, and ends staleness.
	// A deleted key comes with neither a value nor a lease.
	Update(changes []*mvccpb.KeyValue)
	// MarkStale says that changes may be going unseen.
	MarkStale()
}

// Mirror lists a prefix and watches it from that revision. When the watch ends it resumes where it
// left off, and lists again only if it cannot. It does so in the background, since etcd's client hoards
// what is not read, and calls read whenever the copy may have changed since the last call.
// It returns nil if read returns false, and an error if ctx ends, the client is closed or etcd refuses the list.
func Mirror(ctx context.Context, client *clientv3.Client, prefix string, into Copy, read func() bool) error {
	m := &mirror{client: client, prefix: prefix, into: into, changed: await.NewLatest[struct{}]()}
	ctx, cancel := await.Either(ctx, client.Ctx())
	var err error
	var mirroring sync.WaitGroup
	mirroring.Go(func() {
		defer close(m.changed)
		for err = m.list(ctx); err == nil; err = m.list(ctx) {
			m.watch(ctx)
		}
	})
	defer mirroring.Wait()
	defer cancel()
	for range m.changed {
		if !read() {
			return nil
		}
	}
	return err
}

type mirror struct {
	client  *clientv3.Client
	prefix  string
	into    Copy
	changed await.Latest[struct{}]

	revision   int64 // the copy has every change up to this one; 0 before the first list
	staleSince time.Time
}

func (m *mirror) markStale() {
	if m.revision > 0 && m.staleSince.IsZero() {
		m.staleSince = time.Now()
		m.into.MarkStale()
		m.changed.Set(struct{}{})
	}
}

func (m *mirror) longStale() bool {
	return !m.staleSince.IsZero() && time.Since(m.staleSince) > longOutage
}

func (m *mirror) list(ctx context.Context) error {
	stop := whenSlow(m.markStale)
	all, revision, err := listPages(ctx, m.client, m.prefix)
	if stop(); err == nil {
		m.revision, m.staleSince = revision, time.Time{}
		m.into.Replace(all)
		m.changed.Set(struct{}{})
	}
	return err
}

// listPages reads a prefix as of one revision.
func listPages(ctx context.Context, client *clientv3.Client, prefix string) (all []*mvccpb.KeyValue, revision int64, _ error) {
	end := clientv3.WithRange(clientv3.GetPrefixRangeEnd(prefix))
	var began time.Time
	for from, limit := prefix, int64(firstPage); ; {
		asked := time.Now()
		page, err := retry.Get(ctx, client, from, end, clientv3.WithLimit(limit), clientv3.WithRev(revision))
		if errors.Is(err, rpctypes.ErrCompacted) || errors.Is(err, rpctypes.ErrFutureRev) {
			all, revision, from = nil, 0, prefix
			continue
		}
		if err != nil {
			return nil, 0, err
		}
		if all = append(all, page.Kvs...); revision == 0 {
			revision = page.Header.Revision
		}
		if from != prefix {
			// What changes meanwhile comes in one response, which a slow link may carry for about as long again.
			pools.Get(client).busyUntil.Store(time.Now().Add(time.Since(began)).UnixMilli())
		} else {
			began = time.Now()
		}
		if !page.More {
			return all, revision, nil
		}
		if from = string(all[len(all)-1].Key) + "\x00"; time.Since(asked) < quickPage {
			limit *= 8
		}
	}
}

// watch returns when the copy has to be listed again. That includes watches that
// keep ending soon and without an event, so the copy moves on even if none works.
func (m *mirror) watch(ctx context.Context) {
	for failures := 0; failures < maxFailures; {
		from, began := m.revision, time.Now()
		err := follow(ctx, m.client, m.prefix, []clientv3.OpOption{clientv3.WithPrefix(), clientv3.WithRev(from)}, m.apply, m.checked)
		if err == nil || errors.Is(err, rpctypes.ErrCompacted) || errors.Is(err, errRestored) {
			return
		}
		if failures++; m.revision > from || time.Since(began) > time.Minute {
			failures = 0
		}
		if cluster, err := confirm(ctx, m.client, m.markStale); err != nil || cluster.Revision < m.revision || m.longStale() {
			return
		}
	}
}

func (m *mirror) checked(current bool) (goOn bool) {
	switch {
	case !current:
		m.markStale()
	case m.longStale():
		return false
	case !m.staleSince.IsZero():
		m.update(nil)
	}
	return true
}

// apply trusts only events, since older versions of etcd send progress notifications ahead of the events that they cover.
func (m *mirror) apply(resp clientv3.WatchResponse) (goOn bool) {
	if m.longStale() {
		return false
	}
	var changes []*mvccpb.KeyValue
	for i, event := range resp.Events {
		if event.Kv.ModRevision <= m.revision {
			continue
		}
		if changes = append(changes, event.Kv); i+1 == len(resp.Events) || resp.Events[i+1].Kv.ModRevision != event.Kv.ModRevision {
			m.update(changes)
			m.revision, changes = event.Kv.ModRevision, nil
		}
	}
	return true
}

func (m *mirror) update(changes []*mvccpb.KeyValue) {
	m.staleSince = time.Time{}
	m.into.Update(changes)
	m.changed.Set(struct{}{})
}
