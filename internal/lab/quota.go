package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/dustin/go-humanize"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/etcdlab/etcdlab/internal/lab/wire"
)

const (
	// defaultQuota is etcd's, and is assumed for a cluster that does not tell its own.
	defaultQuota = 2 << 30
	// usableShare of the room below a limit is handed out. The rest is for what only polling can see,
	// and so sees late: the writes of other processes, and pages that etcd copies.
	usableShare = 0.8
	// quotaCeiling is the share of a known quota that no flag lets a run pass.
	quotaCeiling = 0.9
	// revisionOverhead is what etcd stores with each revision, besides its key and value.
	revisionOverhead = 80
)

// ErrFull is in the cause of Lab.Full, and in the error of each put that is refused from then on.
var ErrFull = errors.New("stopped to protect the cluster")

// Full returns a context that ends shortly before a run would fill somebody's cluster past
// Config.MaxDBSize, or add more than Config.MaxDBGrowth to it. Every sandbox then fails with the
// context's cause, unless it was told to OutlastFull. The lab's clients can still read and delete,
// but their puts fail, and are not sent. For a cluster that the lab started, it never ends.
func (l *Lab) Full() context.Context {
	if l.quota == nil {
		return context.Background()
	}
	return l.quota.full
}

// WriteLimits says in words how far a run may fill a cluster that the lab did not start.
func (l *Lab) WriteLimits() string {
	g := l.quota
	g.mu.Lock()
	defer g.mu.Unlock()
	return fmt.Sprintf("before its database passes %s or grows by %s (%s)", size(g.maxSize()), size(g.maxGrowth()), g.basis())
}

// quotaGuard keeps a run within its limits. A heavy load can pass them between two polls of the
// database's size, which also lags the writes. So the guard counts the puts of our clients, and those
// that pass through a link, as they are sent. Each poll only corrects how much more it will allow.
type quotaGuard struct {
	// askedSize and askedGrowth are the user's limits, or 0.
	askedSize, askedGrowth int64
	// workers each get an equal part of the room that a poll finds, since they cannot count each other's puts.
	workers int64
	full    context.Context
	stop    context.CancelCauseFunc

	// answered is the part of sent whose requests have ended.
	answered atomic.Int64

	mu sync.Mutex
	// quota is the smallest that any member has told, or 0.
	quota int64
	// sent is the estimated bytes of all writes so far.
	sent int64
	// live holds the keys that clean-up will delete, and reserved is the bytes that this will add.
	live     map[string]struct{}
	reserved int64
	members  map[string]*allowance
	tightest allowance
}

// allowance is how far one member's database lets the guard's counters grow.
type allowance struct {
	first dbUsage
	// At the last poll the database had grown by grown, and was known to hold included bytes of our writes.
	grown, included int64
	bytes           int64
	// bySize says that maxSize is the nearer of the two limits.
	bySize bool
}

// newQuotaGuard fails if a member is past the limit already.
func newQuotaGuard(config Config, usages []dbUsage) (*quotaGuard, error) {
	g := &quotaGuard{
		askedSize: config.MaxDBSize, askedGrowth: config.MaxDBGrowth, workers: int64(max(config.Workers, 1)),
		live: map[string]struct{}{}, members: map[string]*allowance{},
	}
	g.full, g.stop = context.WithCancelCause(context.Background())
	for _, u := range usages {
		g.learnQuota(u)
	}
	for _, u := range usages {
		if u.size >= g.maxSize() {
			return nil, fmt.Errorf("the cluster's database holds %s, and etcdlab writes to none that is past %s (%s); %s",
				size(u.size), size(g.maxSize()), g.basis(), g.sizeRemedy())
		}
		g.observe(u, 0)
	}
	return g, nil
}

func (g *quotaGuard) learnQuota(u dbUsage) {
	if u.quota > 0 && (g.quota == 0 || u.quota < g.quota) {
		g.quota = u.quota
	}
}

func (g *quotaGuard) maxSize() int64 {
	if g.atCeiling() {
		return int64(quotaCeiling * float64(g.quota))
	}
	return cmp.Or(g.askedSize, cmp.Or(g.quota, defaultQuota)/2)
}

func (g *quotaGuard) maxGrowth() int64 {
	return cmp.Or(g.askedGrowth, cmp.Or(g.quota, defaultQuota)/10)
}

// atCeiling reports whether the user has asked for more than the quota allows.
func (g *quotaGuard) atCeiling() bool {
	return g.quota > 0 && float64(g.askedSize) >= quotaCeiling*float64(g.quota)
}

// basis says what the quota is, for messages.
func (g *quotaGuard) basis() string {
	if g.quota == 0 {
		return "it does not tell its quota, so etcd's default of " + size(defaultQuota) + " is assumed"
	}
	return "its quota is " + size(g.quota)
}

func (g *quotaGuard) sizeRemedy() string {
	if g.atCeiling() {
		return "no flag goes nearer to the quota, so compact and defragment it"
	}
	return "compact and defragment it, or raise --max-db-size"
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
	g.learnQuota(now)
	// Writes fill the pages that a compaction has freed before they make the file any larger.
	grown := max(now.size-a.first.size, now.inUse-a.first.inUse)
	sizeRoom := int64(usableShare*float64(g.maxSize()-a.first.size)) - (now.size - a.first.size)
	growthRoom := int64(usableShare*float64(g.maxGrowth())) - grown
	// Writes that were not counted will go on until the next poll, and show a little later still.
	uncounted := max(grown-a.grown-(g.sent-a.included)*g.workers, 0)
	a.grown, a.included = grown, included
	a.bytes, a.bySize = included+(min(sizeRoom, growthRoom)-2*uncounted)/g.workers, sizeRoom < growthRoom
	g.tightest = *slices.MinFunc(slices.Collect(maps.Values(g.members)), func(a, b *allowance) int { return cmp.Compare(a.bytes, b.bytes) })
	g.stopUnlessRoomFor(0)
}

func (g *quotaGuard) stopUnlessRoomFor(bytes int64) {
	switch {
	case g.sent+g.reserved+bytes <= g.tightest.bytes || g.full.Err() != nil:
	case g.tightest.bySize:
		g.stop(fmt.Errorf("%w: more writes could take its database past %s (%s); %s",
			ErrFull, size(g.maxSize()), g.basis(), g.sizeRemedy()))
	default:
		g.stop(fmt.Errorf("%w: more writes could grow its database by over %s in one run (%s); write less, or raise --max-db-growth",
			ErrFull, size(g.maxGrowth()), g.basis()))
	}
}

func (g *quotaGuard) intercept(ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	bytes, err := g.admit(request)
	if err != nil {
		return err
	}
	defer g.answered.Add(bytes)
	return invoke(ctx, method, request, reply, conn, options...)
}

// see counts the writes in a request of another process. We may never see its reply, so it counts as answered.
func (g *quotaGuard) see(m wire.Message) error {
	bytes, err := g.admit(m.Body)
	g.answered.Add(bytes)
	return err
}

// admit counts a request's writes, and returns their estimated size. It never refuses one that only deletes.
func (g *quotaGuard) admit(request any) (bytes int64, _ error) {
	var w writes
	if w.add(request); len(w.puts)+len(w.deletes) == 0 {
		return 0, nil
	}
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
