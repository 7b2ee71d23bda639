package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/dustin/go-humanize"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
)

const (
	// defaultQuota is etcd's, and is assumed for a cluster that does not tell its own.
	defaultQuota = 2 << 30
	// usableShare of the room below a limit is handed out. The rest is for what only polling can see,
	// and so sees late: the writes of other processes, and pages that etcd copies.
	usableShare = 0.8
	// revisionOverhead is what etcd stores with each revision, besides its key and value.
	revisionOverhead = 80
)

// ErrFull is in the cause of Lab.Full, and in the error of each put that is refused from then on.
var ErrFull = errors.New("stopped to protect the cluster")

// Full returns a context that ends shortly before a run would fill somebody's cluster past
// Config.MaxDBSize, or add more than Config.MaxDBGrowth to it. From then on the lab's clients can
// still read and delete, but their puts fail with the context's cause, and are not sent. For a
// cluster that the lab started, it never ends.
func (l *Lab) Full() context.Context {
	if l.quota == nil {
		return context.Background()
	}
	return l.quota.full
}

// WriteLimits says in words how far a run may fill a cluster that the lab did not start.
func (l *Lab) WriteLimits() string {
	return fmt.Sprintf("before its database passes %s or grows by %s (%s)", size(l.quota.maxSize), size(l.quota.maxGrowth), l.quota.basis)
}

// quotaGuard keeps a run within its limits. A heavy load can pass them between two polls of the
// database's size, which also lags the writes. So the guard counts the puts of our clients as they
// are sent, and each poll only corrects how much more it will allow.
type quotaGuard struct {
	maxSize, maxGrowth int64
	// workers each get an equal part of the room that a poll finds, since they cannot count each other's puts.
	workers int64
	// basis says what the quota is, for messages.
	basis string
	full  context.Context
	stop  context.CancelCauseFunc

	mu sync.Mutex
	// sent and answered are the estimated bytes of all writes so far, and of those that have ended.
	sent, answered int64
	// live holds the keys that clean-up will delete, and reserved is the bytes that this will add.
	live     map[string]struct{}
	reserved int64
	members  map[string]*allowance
	tightest allowance
}

// allowance is how far one member's database lets the guard's counters grow.
type allowance struct {
	first dbUsage
	bytes int64
	// bySize says that maxSize is the nearer of the two limits.
	bySize bool
}

// newQuotaGuard fails if a member is past the limit already.
func newQuotaGuard(config Config, usages []dbUsage) (*quotaGuard, error) {
	var quota int64
	for _, u := range usages {
		if u.quota > 0 && (quota == 0 || u.quota < quota) {
			quota = u.quota
		}
	}
	g := &quotaGuard{basis: "its quota is " + size(quota), live: map[string]struct{}{}, members: map[string]*allowance{}}
	if quota == 0 {
		quota, g.basis = defaultQuota, "it does not tell its quota, so etcd's default of "+size(defaultQuota)+" is assumed"
	}
	g.maxSize, g.maxGrowth = cmp.Or(config.MaxDBSize, quota/2), cmp.Or(config.MaxDBGrowth, quota/10)
	g.workers = int64(max(config.Workers, 1))
	g.full, g.stop = context.WithCancelCause(context.Background())
	for _, u := range usages {
		if u.size >= g.maxSize {
			return nil, fmt.Errorf("the cluster's database holds %s, and etcdlab writes to none that is past %s (%s); compact and defragment it, or raise --max-db-size",
				size(u.size), size(g.maxSize), g.basis)
		}
		g.observe(u, 0)
	}
	return g, nil
}

// observe takes in a member's usage, which is known to include the first included bytes of our writes.
func (g *quotaGuard) observe(now dbUsage, included int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	a := g.members[now.member]
	if a == nil {
		a = &allowance{first: now}
		g.members[now.member] = a
	}
	// Writes fill the pages that a compaction has freed before they make the file any larger.
	grown := max(now.size-a.first.size, now.inUse-a.first.inUse)
	sizeRoom := int64(usableShare*float64(g.maxSize-a.first.size)) - (now.size - a.first.size)
	growthRoom := int64(usableShare*float64(g.maxGrowth)) - grown
	a.bytes, a.bySize = included+min(sizeRoom, growthRoom)/g.workers, sizeRoom < growthRoom
	g.tightest = *slices.MinFunc(slices.Collect(maps.Values(g.members)), func(a, b *allowance) int { return cmp.Compare(a.bytes, b.bytes) })
	g.stopUnlessRoomFor(0)
}

func (g *quotaGuard) stopUnlessRoomFor(bytes int64) {
	switch {
	case g.sent+g.reserved+bytes <= g.tightest.bytes || g.full.Err() != nil:
	case g.tightest.bySize:
		g.stop(fmt.Errorf("%w: more writes could take its database past %s (%s); compact and defragment it, or raise --max-db-size",
			ErrFull, size(g.maxSize), g.basis))
	default:
		g.stop(fmt.Errorf("%w: more writes could grow its database by over %s in one run (%s); write less, or raise --max-db-growth",
			ErrFull, size(g.maxGrowth), g.basis))
	}
}

func (g *quotaGuard) intercept(ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	var w writes
	if w.add(request); len(w.puts)+len(w.deletes) == 0 {
		return invoke(ctx, method, request, reply, conn, options...)
	}
	bytes, err := g.admit(w)
	if err != nil {
		return err
	}
	defer func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.answered += bytes
	}()
	return invoke(ctx, method, request, reply, conn, options...)
}

// admit counts a request's writes, and returns their estimated size. It never refuses one that only deletes.
func (g *quotaGuard) admit(w writes) (bytes int64, _ error) {
	for _, put := range w.puts {
		bytes += stored(len(put.Key) + len(put.Value))
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(w.puts) > 0 {
		if g.stopUnlessRoomFor(bytes); g.full.Err() != nil {
			return 0, context.Cause(g.full)
		}
	}
	for _, deletion := range w.deletes {
		bytes += g.release(string(deletion.Key))
		if len(deletion.RangeEnd) == 0 {
			continue
		}
		for key := range g.live {
			if string(deletion.Key) <= key && key < string(deletion.RangeEnd) {
				bytes += g.release(key)
			}
		}
	}
	for _, put := range w.puts {
		if _, known := g.live[string(put.Key)]; !known {
			g.live[string(put.Key)] = struct{}{}
			g.reserved += stored(len(put.Key))
		}
	}
	g.sent += bytes
	return bytes, nil
}

// release gives up what was reserved for the deletion of a key, and returns it.
func (g *quotaGuard) release(key string) int64 {
	if _, known := g.live[key]; !known {
		return 0
	}
	delete(g.live, key)
	g.reserved -= stored(len(key))
	return stored(len(key))
}

// stored estimates what one revision adds to the database. Large ones can leave half of a page empty.
func stored(bytes int) int64 {
	const small = 256
	if bytes <= small {
		return 5 * int64(bytes+revisionOverhead) / 4
	}
	return 2 * int64(bytes+revisionOverhead)
}

// writes is what a request may do. For a transaction, that includes both of its branches.
type writes struct {
	puts    []*pb.PutRequest
	deletes []*pb.DeleteRangeRequest
}

func (w *writes) add(request any) {
	switch request := request.(type) {
	case *pb.PutRequest:
		w.puts = append(w.puts, request)
	case *pb.DeleteRangeRequest:
		w.deletes = append(w.deletes, request)
	case *pb.TxnRequest:
		for _, op := range slices.Concat(request.Success, request.Failure) {
			switch op := op.Request.(type) {
			case *pb.RequestOp_RequestPut:
				w.add(op.RequestPut)
			case *pb.RequestOp_RequestDeleteRange:
				w.add(op.RequestDeleteRange)
			case *pb.RequestOp_RequestTxn:
				w.add(op.RequestTxn)
			}
		}
	}
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
