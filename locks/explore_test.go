package locks_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/lease"
	"go.etcd.io/etcd/server/v3/storage/mvcc"

	"github.com/etcdlab/etcdlab/internal/libtest"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

var rounds = flag.Int("rounds", 1, "rounds of exploration for each cast; every 11 try each fault at each step of one schedule")

// A cast has a letter for each contender: a writer, a reader, a writer that only tries, or a user of the queue lock.
var casts = []string{"www", "wrrw", "wtr", "qqq"}

const (
	turnsEach = 2
	maxSteps  = 1000
)

// A fault befalls one contender between two moves.
type fault struct {
	name   string
	harm   harm
	strike func(*contender)
}

// harm is what a fault may do to its victim's calls.
type harm int

const (
	passes harm = iota
	quits
	loses
)

var faults = []fault{
	{"gives up", quits, func(c *contender) { c.giveUp() }},
	{"dies", loses, func(c *contender) {
		_ = c.client.Close()
		c.offer(c.name+"'s lease expires", c.revoke)
	}},
	{"has its lease revoked", loses, func(c *contender) { c.revoke() }},
	{"has its node deleted", loses, func(c *contender) {
		c.remove(func(kv *mvccpb.KeyValue) bool { return isNode(kv) && kv.Lease == int64(c.lease) })
	}},
	{"will lose a request", passes, func(c *contender) { c.loseRequest = true }},
	{"will lose a reply", passes, func(c *contender) { c.loseReply = true }},
	{"will have a write land late", passes, func(c *contender) { c.delay = true }},
	{"will be told too many requests", passes, func(c *contender) { c.refuse = true }},
	{"loses its watches", passes, func(c *contender) { c.breakWatches() }},
	{"reads from a member that lags", passes, func(c *contender) { c.lagsAt = c.rev }},
	{"sees everything stall", passes, func(c *contender) { c.sleep(2500 * time.Millisecond) }},
}

// A plot is one run: the seed orders the moves, and the faults come before the moves that they are filed under.
type plot struct {
	cast   string
	seed   uint64
	faults map[int]fault
}

// plots yields, in each round, a run with one fault for every step of a schedule, and as many with six faults.
func plots(cast string, rounds int, length func(plot) int) iter.Seq[plot] {
	return func(yield func(plot) bool) {
		random := rand.New(rand.NewPCG(1, 1))
		for round := range rounds {
			seed := uint64(round / len(faults))
			steps := length(plot{cast, seed, nil})
			for step := range steps {
				single, storm := map[int]fault{step: faults[(round+step)%len(faults)]}, map[int]fault{}
				for range 6 {
					storm[random.IntN(steps)] = faults[random.IntN(len(faults))]
				}
				if !yield(plot{cast, seed, single}) || !yield(plot{cast, random.Uint64(), storm}) {
					return
				}
			}
		}
	}
}

// explore returns the first violation of the kind sought, or of any if that is nil, with the moves that led to it.
func explore(t *testing.T, cast string, rounds int, seeded bug, sought error) (err error) {
	store, runs := newStore(t), 0
	play := func(p plot) (steps int) {
		runs++
		synctest.Test(t, func(*testing.T) {
			r := newRun(store, fmt.Sprint(runs, "/"), p, seeded)
			if steps = r.play(); r.violation != nil && err == nil && (sought == nil || errors.Is(r.violation, sought)) {
				err = fmt.Errorf("%w\nseed %d:\n%s", r.violation, p.seed, strings.Join(slices.Compact(r.story), "\n"))
			}
		})
		return steps
	}
	for p := range plots(cast, rounds, play) {
		if play(p); err != nil {
			break
		}
	}
	t.Logf("%d runs", runs)
	return err
}

func TestExplore(t *testing.T) {
	t.Parallel()
	for _, cast := range casts {
		t.Run(cast, func(t *testing.T) {
			t.Parallel()
			libtest.Is(t, explore(t, cast, *rounds, bug{}, nil), nil)
		})
	}
}

// A bug is seeded between the real code and the store, as if the code had been written wrongly.
type bug struct {
	edit func(*pb.TxnRequest) // of each transaction, and each within it
	deaf bool                 // to deletions
}

func (b bug) rewrite(request *pb.TxnRequest) {
	if b.edit == nil || request == nil {
		return
	}
	b.edit(request)
	for _, op := range request.Success {
		b.rewrite(op.GetRequestTxn())
	}
}

func TestExploreCatchesSeededBugs(t *testing.T) {
	t.Parallel()
	unconditional := func(key func(*pb.RequestOp) []byte, part string) bug {
		return bug{edit: func(txn *pb.TxnRequest) {
			if strings.Contains(string(key(txn.Success[0])), part) {
				txn.Compare = nil
			}
		}}
	}
	put := func(op *pb.RequestOp) []byte { return op.GetRequestPut().GetKey() }
	deleted := func(op *pb.RequestOp) []byte { return op.GetRequestDeleteRange().GetKey() }
	for name, seeded := range map[string]struct {
		bug
		want error
	}{
		"a baton goes to a node that is gone": {unconditional(put, "/inbox/"), errOutOfTurn},
		"a late release is not guarded":       {unconditional(deleted, "/node/"), errEvicted},
		"nobody notices a death":              {bug{deaf: true}, errStuck},
		"a missing tail means a free lock": {bug{edit: func(txn *pb.TxnRequest) {
			if scan := txn.Success[0].GetRequestRange(); scan != nil && len(txn.Failure) > 0 {
				scan.RangeEnd = nil
			}
		}}, errOutOfTurn},
		"the tail stays": {bug{edit: func(txn *pb.TxnRequest) {
			if strings.HasSuffix(string(deleted(txn.Success[0])), "/tail") {
				txn.Success = nil
			}
		}}, errSlow},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			libtest.Is(t, explore(t, "www", 20, seeded.bug, seeded.want), seeded.want)
		})
	}
}

var (
	errOutOfTurn = errors.New("entered, though no revision showed its node and no older rival")
	errEvicted   = errors.New("a contender deleted a holder's node")
	errFailed    = errors.New("a call failed for no reason")
	errStuck     = errors.New("a contender never finished, or a key stayed")
	errSlow      = errors.New("a hand-off waited for a timer, with no fault but giving up")
)

// A run plays a plot and judges it.
type run struct {
	*sim
	plot
	contenders []*contender
	playing    int
	cleared    map[int64]bool // the nodes, by token, that have had no older rival at some revision
	story      []string
	violation  error
}

type contender struct {
	*simConn
	run    *run
	client *clientv3.Client
	giveUp func()
	inside int64 // its token
	harmed bool  // by a fault that may cost it its node or its wait
}

func newRun(store mvcc.KV, prefix string, p plot, seeded bug) *run {
	r := &run{plot: p, playing: len(p.cast), cleared: map[int64]bool{}}
	r.sim = &sim{store: store, leases: &lease.FakeLessor{LeaseSet: map[lease.LeaseID]struct{}{}}, prefix: prefix, bug: seeded, written: r.inspect}
	r.publish()
	for i, role := range p.cast {
		c := &contender{simConn: &simConn{sim: r.sim, name: fmt.Sprintf("%c%d", role, i+1), lease: clientv3.LeaseID(i + 1)}, run: r, giveUp: func() {}}
		c.client = c.simConn.client()
		s := libtest.Must(session.NewKeeper(c.client).Open(context.Background(), libtest.LongTTL))
		lock := map[rune]newLock{'w': handoff, 't': handoff, 'r': reader, 'q': queue}[role](s, prefix+"jobs")
		acquire := lock.Acquire
		if role == 't' {
			acquire = lock.TryAcquire
		}
		r.contenders = append(r.contenders, c)
		go c.contend(acquire)
	}
	return r
}

func (r *run) play() (steps int) {
	order, victims := rand.New(rand.NewPCG(r.seed, 2)), rand.New(rand.NewPCG(r.seed, 3))
	calm := r.cast[0] != 'q' // so far, batons alone should do
	for over := false; !over; steps++ {
		synctest.Wait()
		r.Lock()
		victim := r.contenders[victims.IntN(len(r.contenders))]
		switch f, due := r.faults[steps]; {
		case r.violation != nil:
			over = true
		case due:
			r.story = append(r.story, "! "+victim.name+" "+f.name)
			calm = calm && f.harm == quits
			victim.harmed = victim.harmed || f.harm != passes
			f.strike(victim)
		case len(r.moves) > 0 && (calm || order.IntN(12) > 0):
			r.move(order)
		case len(r.moves) == 0 && r.playing == 0 && len(r.keys) == 0:
			over = true
		case calm:
			r.violate(errSlow)
		case steps > maxSteps:
			r.violate(errStuck)
		default:
			r.story = append(r.story, "time passes")
			r.sleep(200 * time.Millisecond)
		}
		r.Unlock()
	}
	r.end()
	return steps
}

// move makes any of the moves on offer, but mostly passes over a late write, so that it is really late.
func (r *run) move(order *rand.Rand) {
	slices.SortStableFunc(r.moves, func(a, b move) int { return strings.Compare(a.name, b.name) })
	i := order.IntN(len(r.moves))
	next := r.moves[i]
	if strings.HasSuffix(next.name, late) && order.IntN(12) > 0 {
		return
	}
	r.moves = slices.Delete(r.moves, i, i+1)
	r.story = append(r.story, next.name)
	next.do()
}

// end lets every goroutine finish.
func (r *run) end() {
	for _, c := range r.contenders {
		_ = c.client.Close()
	}
	r.Lock()
	defer r.Unlock()
	r.sleep(time.Second)
}

func (s *sim) sleep(d time.Duration) {
	s.Unlock()
	defer s.Lock()
	time.Sleep(d)
}

func (r *run) violate(err error) {
	if r.violation == nil {
		r.violation = err
	}
}

func isNode(kv *mvccpb.KeyValue) bool {
	return !strings.HasSuffix(string(kv.Key), "/tail") && !strings.Contains(string(kv.Key), "/inbox/")
}

// inspect looks at each revision, and trusts nothing that the locks say.
func (r *run) inspect() {
	nodes := slices.DeleteFunc(slices.Clone(r.keys), func(kv *mvccpb.KeyValue) bool { return !isNode(kv) })
	reads := func(kv *mvccpb.KeyValue) bool { return r.cast[kv.Lease-1] == 'r' }
	for _, node := range nodes {
		r.cleared[node.CreateRevision] = !slices.ContainsFunc(nodes, func(other *mvccpb.KeyValue) bool {
			return other.CreateRevision < node.CreateRevision && (!reads(node) || !reads(other))
		})
	}
	for _, c := range r.contenders {
		if c.inside != 0 && !c.harmed && !slices.ContainsFunc(nodes, func(kv *mvccpb.KeyValue) bool { return kv.CreateRevision == c.inside }) {
			r.violate(errEvicted)
		}
	}
}

func (c *contender) contend(acquire func(context.Context) (*locks.Held, error)) {
	for range turnsEach {
		ctx, giveUp := context.WithCancel(context.Background())
		c.act("arrives", func() { c.giveUp = giveUp })
		held, err := acquire(ctx)
		giveUp()
		if err == nil {
			c.enter(int64(held.Token()))
			c.act("is done", func() { c.inside = 0 })
			err = held.Release(context.Background())
		}
		c.Lock()
		if busy := c.name[0] == 't' && errors.Is(err, locks.ErrBusy); err != nil && !busy && !c.harmed && c.client.Ctx().Err() == nil {
			c.run.violate(fmt.Errorf("%w: %w", errFailed, err))
		}
		c.Unlock()
	}
	c.Lock()
	defer c.Unlock()
	c.run.playing--
}

func (c *contender) enter(token int64) {
	c.Lock()
	defer c.Unlock()
	c.run.story = append(c.run.story, c.name+" enters")
	if c.inside = token; !c.run.cleared[token] {
		c.run.violate(errOutOfTurn)
	}
}

// act waits until the explorer lets the contender go on.
func (c *contender) act(what string, do func()) {
	done := make(chan struct{})
	c.Lock()
	c.offer(c.name+" "+what, func() {
		do()
		close(done)
	})
	c.Unlock()
	select {
	case <-done:
	case <-c.client.Ctx().Done():
	}
}
