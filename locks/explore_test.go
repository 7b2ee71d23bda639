package locks_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"iter"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.etcd.io/etcd/server/v3/lease"
	"go.etcd.io/etcd/server/v3/storage/mvcc"

	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

var rounds = flag.Int("rounds", 1, "rounds of exploration for each cast; every 12 try each fault at each step of one schedule")

// A cast has a word for each client, and in it a letter for each contender, which has a session of its own:
// the Queue lock, the same with a Value, a Reader, a writer that only Tries, the CAS lock, or stock's Mutex.
// A digit after a letter picks another name. The last cast has enough names on one client for batches.
var casts = []string{"q q q", "q r r q", "q t r", "v q m q", "c q r c", "qqqqqq q", "qq qq", "qq1q2q3q4q5r6q7q q1"}

const (
	turnsEach = 2
	maxSteps  = 3000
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
		for _, other := range c.run.contenders {
			if other.client == c.client {
				other.harmed = true
				c.offer(other.name+"'s lease expires", func() { c.revoke(other.lease) })
			}
		}
	}},
	{"has its lease revoked", loses, func(c *contender) { c.revoke(c.lease) }},
	{"has its keys deleted", loses, func(c *contender) {
		c.remove(func(kv *mvccpb.KeyValue) bool { return kv.Lease == int64(c.lease) })
	}},
	{"will lose a request", passes, func(c *contender) { c.loseRequest = true }},
	{"will lose a reply", passes, func(c *contender) { c.loseReply = true }},
	{"will have a write land late", passes, func(c *contender) { c.delay = true }},
	{"will have a write sent twice", passes, func(c *contender) { c.resend = true }},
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
				if testing.Short() && step%16 != 0 {
					continue
				}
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
	store, runs, batches := newStore(t), 0, 0
	play := func(p plot) (steps int) {
		runs++
		synctest.Test(t, func(*testing.T) {
			r := newRun(store, fmt.Sprint(runs, "/"), p, seeded)
			if steps = r.play(); r.violation != nil && err == nil && (sought == nil || errors.Is(r.violation, sought)) {
				err = fmt.Errorf("%w\nseed %d:\n%s", r.violation, p.seed, strings.Join(slices.Compact(r.story), "\n"))
			}
			batches += r.batches
		})
		return steps
	}
	for p := range plots(cast, rounds, play) {
		if play(p); err != nil {
			break
		}
	}
	if t.Logf("%d runs, %d batches", runs, batches); strings.Contains(cast, "7") && batches == 0 {
		t.Error("nothing was batched")
	}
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
	edit    func(*pb.TxnRequest) // of each transaction, and each within it
	deaf    bool                 // to deletions
	unswept bool                 // a session does not see its leftovers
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
	edit := func(edit func(*pb.TxnRequest)) bug { return bug{edit: edit} }
	handsOff := func(txn *pb.TxnRequest) bool { return txn.Success[len(txn.Success)-1].GetRequestPut().GetIgnoreLease() }
	ranges := func(edit func(*pb.RangeRequest)) bug {
		return bug{edit: func(txn *pb.TxnRequest) {
			if scan := txn.Success[0].GetRequestRange(); len(scan.GetRangeEnd()) > 0 {
				edit(scan)
			}
		}}
	}
	for name, seeded := range map[string]struct {
		cast string
		bug
		want error
		rare bool
	}{
		"a hand-off goes to a later key of the same name": {"q q q q", edit(func(txn *pb.TxnRequest) {
			if n := len(txn.Compare); handsOff(txn) {
				txn.Compare = slices.Delete(txn.Compare, n-2, n-1)
			}
		}), errOutOfTurn, true},
		"a hand-off within a client goes to a key that has gone": {"qqqq", edit(func(txn *pb.TxnRequest) {
			if len(txn.Compare) == 2 && len(txn.Success) == 1 && libtest.Deletes(txn.Success[0]) {
				txn.Compare = txn.Compare[:1]
			}
		}), errOutOfTurn, true},
		"a hand-off skips a waiter": {"q q q q", ranges(func(scan *pb.RangeRequest) {
			if scan.MinCreateRevision > 0 {
				scan.MinCreateRevision++
			}
		}), errOutOfTurn, false},
		"no hand-off arrives": {"q q q", edit(func(txn *pb.TxnRequest) {
			if handsOff(txn) {
				txn.Success[len(txn.Success)-1].GetRequestPut().Value = []byte("~queue")
			}
		}), errSlow, false},
		"a late release is not guarded": {"q q q", edit(func(txn *pb.TxnRequest) {
			if len(txn.Compare) == 1 && libtest.Deletes(txn.Success[0]) {
				txn.Compare = nil
			}
		}), errEvicted, true},
		"a writer does not see readers": {"q r q", ranges(func(scan *pb.RangeRequest) {
			if end := len(scan.RangeEnd) - 1; scan.RangeEnd[end] == '0' {
				scan.RangeEnd = append(scan.RangeEnd[:end], "/~"...)
			}
		}), errOutOfTurn, false},
		"a batch's callers get each other's replies": {casts[len(casts)-1], edit(func(txn *pb.TxnRequest) {
			if ops := txn.Success; isBatch(txn) && len(ops) > 2 && ops[0].GetRequestRange() != nil && ops[2].GetRequestRange() != nil {
				ops[0], ops[2] = ops[2], ops[0]
			}
		}), errOutOfTurn, false},
		"nobody notices a death": {"q q q", bug{deaf: true}, errStuck, true},
		"a late join stays":      {"q q q", bug{unswept: true}, errStuck, true},
	} {
		t.Run(name, func(t *testing.T) {
			if testing.Short() && seeded.rare {
				t.Skip("it takes a hundred runs to show")
			}
			t.Parallel()
			libtest.Is(t, explore(t, seeded.cast, 20, seeded.bug, seeded.want), seeded.want)
		})
	}
}

var (
	errOutOfTurn = errors.New("entered, though no revision showed its key and no older rival")
	errEvicted   = errors.New("a contender deleted a holder's key")
	errToken     = errors.New("a token did not grow")
	errFailed    = errors.New("a call failed for no reason")
	errStuck     = errors.New("a contender never finished, or a key stayed")
	errSlow      = errors.New("a hand-off waited for a timer, with no fault")
)

// A run plays a plot and judges it.
type run struct {
	*sim
	plot
	contenders []*contender // in the order of their leases
	playing    int
	story      []string
	violation  error
}

type contender struct {
	*simConn
	run    *run
	name   string
	role   byte
	lock   string
	lease  clientv3.LeaseID
	client *clientv3.Client
	giveUp func()

	cleared        map[int64]bool // its keys, by token, that have had no older rival at some revision
	inside, latest int64          // its tokens
	harmed         bool           // by a fault that may cost it its key or its wait
}

// An acquire returns a token, and the way to release.
type acquire func(context.Context) (int64, func(context.Context) error, error)

var roles = regexp.MustCompile(`[a-z]\d?`)

func newRun(store mvcc.KV, prefix string, p plot, seeded bug) *run {
	r := &run{plot: p}
	r.sim = &sim{store: store, leases: &lease.FakeLessor{LeaseSet: map[lease.LeaseID]struct{}{}}, prefix: prefix, bug: seeded, written: r.inspect}
	r.publish()
	var ways []acquire
	for i, word := range strings.Fields(p.cast) {
		conn := &simConn{sim: r.sim, name: fmt.Sprint("client ", i+1)}
		client := conn.client()
		keeper := session.NewKeeper(client)
		for _, role := range roles.FindAllString(word, -1) {
			s := must.Get(keeper.Open(context.Background(), libtest.LongTTL))
			c := &contender{
				simConn: conn, run: r, name: fmt.Sprintf("%c%d", role[0], s.Lease()), role: role[0], lock: prefix + "jobs" + role[1:],
				lease: s.Lease(), client: client, giveUp: func() {}, cleared: map[int64]bool{},
			}
			r.contenders, ways = append(r.contenders, c), append(ways, c.way(s))
		}
	}
	r.playing = len(ways)
	for i, c := range r.contenders {
		go c.contend(ways[i])
	}
	return r
}

func (c *contender) way(s *session.Session) acquire {
	if c.role == 'm' {
		mutex := concurrency.NewMutex(must.Get(concurrency.NewSession(c.client, concurrency.WithLease(c.lease))), c.lock)
		return func(ctx context.Context) (int64, func(context.Context) error, error) {
			err := mutex.Lock(ctx)
			owner := mutex.IsOwner()
			return owner.GetCompare().GetCreateRevision(), mutex.Unlock, err
		}
	}
	lock := map[byte]newLock{'q': queue, 'v': valued, 't': queue, 'r': reader, 'c': cas}[c.role](s, c.lock)
	acquire := lock.Acquire
	if c.role == 't' {
		acquire = lock.TryAcquire
	}
	return func(ctx context.Context) (int64, func(context.Context) error, error) {
		held, err := acquire(ctx)
		if err != nil {
			return 0, nil, err
		}
		return int64(held.Token()), held.Release, nil
	}
}

func (r *run) play() (steps int) {
	order, victims := rand.New(rand.NewPCG(r.seed, 2)), rand.New(rand.NewPCG(r.seed, 3))
	calm := !strings.ContainsAny(r.cast, "tcm") // so far, no timer should be needed
	for over := false; !over; steps++ {
		synctest.Wait()
		r.Lock()
		victim := r.contenders[victims.IntN(len(r.contenders))]
		switch f, due := r.faults[steps]; {
		case r.violation != nil:
			over = true
		case due && victim.role != 'm': // stock's lock survives few of them
			r.story = append(r.story, "! "+victim.name+" "+f.name)
			calm = false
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

// inspect looks at each revision, and trusts nothing that the locks say.
func (r *run) inspect() {
	owner := func(kv *mvccpb.KeyValue) *contender { return r.contenders[kv.Lease-1] }
	for _, key := range r.keys {
		c := owner(key)
		c.cleared[key.CreateRevision] = c.cleared[key.CreateRevision] || !slices.ContainsFunc(r.keys, func(kv *mvccpb.KeyValue) bool {
			other := owner(kv)
			return other != c && other.lock == c.lock && kv.CreateRevision <= key.CreateRevision && (c.role != 'r' || other.role != 'r')
		})
	}
	for _, c := range r.contenders {
		if c.inside != 0 && !c.harmed && !slices.ContainsFunc(r.keys, func(kv *mvccpb.KeyValue) bool { return owner(kv) == c && kv.CreateRevision == c.inside }) {
			r.violate(errEvicted)
		}
	}
}

func (c *contender) contend(acquire acquire) {
	for range turnsEach {
		ctx, giveUp := context.WithCancel(context.Background())
		c.act("arrives", func() { c.giveUp = giveUp })
		token, release, err := acquire(ctx)
		giveUp()
		if err == nil {
			c.enter(token)
			c.act("is done", func() { c.inside = 0 })
			err = release(context.Background())
		}
		c.Lock()
		if busy := c.role == 't' && errors.Is(err, locks.ErrBusy); err != nil && !busy && !c.harmed && c.client.Ctx().Err() == nil {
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
	if !c.cleared[token] {
		c.run.violate(errOutOfTurn)
	}
	if token <= c.latest {
		c.run.violate(errToken)
	}
	c.inside, c.latest = token, token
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
