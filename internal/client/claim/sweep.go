package claim

import (
	"context"
	"hash/maphash"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/connect"
	"github.com/etcdlab/etcdlab/internal/client/retry"
)

const (
	// The pause before a sweep is sweepSoon after a join went unanswered, and at most
	// sweepUsually after a release or an outage. While none of those happens it doubles up to sweepRarely.
	sweepSoon    = 25 * time.Millisecond
	sweepUsually = 5 * time.Second
	sweepRarely  = time.Minute
	// These stretch the pauses so that all of a client's sessions together make at most 500 sweeps a second, and usually 20.
	soonPerSession    = 2 * time.Millisecond
	usuallyPerSession = 50 * time.Millisecond
	// remembered is how many keys a sweeper remembers at least. It keeps at most twice as many.
	remembered = 1024
)

// A sweeper deletes a session's leftovers: keys that no claim is using, and that would block everybody
// for as long as the session lives. One appears when a join is applied late, or when etcd is restored
// from a snapshot. Neither sends word, so the sweeper asks now and then which keys are on the lease.
type sweeper struct {
	state *sessionState
	spent atomic.Int64 // the highest create revision among the keys that claims have deleted

	mu          sync.Mutex
	timer       *time.Timer
	since       time.Time     // when the pause began
	pause       time.Duration // 0 before the first release
	running     bool
	disruptions int64 // the link's count when the timer last fired
	// The lease may carry the user's keys too. Most of a claim's show whose they are by name or by
	// value. For the rest, these have the hashes of the keys and values that were written last.
	recent, older map[uint64]struct{}
}

var seed = maphash.MakeSeed()

func hash(key, value string) uint64 { return maphash.Comparable(seed, [2]string{key, value}) }

// remember notes that a claim's key has or may have a value.
func (s *sweeper) remember(c *Claim, value string) {
	if marked(value) || c.shared {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.recent == nil || len(s.recent) == remembered {
		s.recent, s.older = map[uint64]struct{}{}, s.recent
	}
	s.recent[hash(c.key, value)] = struct{}{}
}

// expect is called when a claim's key may yet be created.
func (s *sweeper) expect(c *Claim) {
	s.remember(c, c.value)
	s.within(sweepSoon, soonPerSession)
}

// deleted is called when a claim's key has gone.
func (s *sweeper) deleted(c *Claim) {
	s.remember(c, c.value)
	s.spend(c.created)
	s.within(sweepUsually, usuallyPerSession)
}

func (s *sweeper) spend(created int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spent.Store(max(s.spent.Load(), created))
}

// isLeftover reports whether a key that no claim is using was made by one.
func (k *localKey) isLeftover(kv *mvccpb.KeyValue) bool {
	if kv.GetLease() != int64(k.session.Lease()) {
		return false
	}
	s, sum := &k.sweeper, hash(k.key, string(kv.Value))
	s.mu.Lock()
	defer s.mu.Unlock()
	_, recent := s.recent[sum]
	_, older := s.older[sum]
	return recent || older || marked(string(kv.Value)) || strings.Contains(k.key, readers)
}

// within brings the next sweep forward, unless its pause is already that short.
func (s *sweeper) within(pause, perSession time.Duration) {
	pause = max(pause, time.Duration(s.state.sessionCount.Load())*perSession)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pause == 0 {
		s.disruptions = connect.For(s.state.client).Disruptions()
	} else if s.pause <= pause {
		return
	}
	s.since, s.pause = time.Now(), pause
	s.schedule()
}

// schedule sets the timer, early enough to notice an outage. The caller holds the mutex.
func (s *sweeper) schedule() {
	if s.running || s.state.session.Context().Err() != nil {
		return
	}
	if s.timer != nil {
		s.timer.Stop()
	}
	wait := min(s.pause-time.Since(s.since), sweepUsually)
	s.timer = time.AfterFunc(wait+rand.N(min(s.pause, sweepUsually)/8), s.run)
}

func (s *sweeper) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer != nil {
		s.timer.Stop()
	}
}

func (s *sweeper) run() {
	usually := max(sweepUsually, time.Duration(s.state.sessionCount.Load())*usuallyPerSession)
	s.mu.Lock()
	defer s.mu.Unlock()
	if count := connect.For(s.state.client).Disruptions(); count != s.disruptions {
		s.disruptions, s.pause = count, min(s.pause, usually)
	}
	if !s.running && time.Since(s.since) >= s.pause {
		s.running, s.since, s.pause = true, time.Now(), min(2*s.pause, max(sweepRarely, usually))
		s.mu.Unlock()
		s.sweep(s.state.session.Context())
		s.mu.Lock()
		s.running = false
	}
	s.schedule()
}

// sweep lists the lease's keys twice if need be, since most that seem unused were only just released.
func (s *sweeper) sweep(ctx context.Context) {
	suspects := s.state.unusedKeys(ctx)
	if len(suspects) == 0 {
		return
	}
	for key := range s.state.unusedKeys(ctx) {
		name, suspected := suspects[key]
		// It takes the key's turn as a claim that has already ended, so it turns no caller away.
		c := &Claim{name: name}
		c.ctx, c.end = context.WithCancelCause(ctx)
		if c.end(ErrReleased); suspected && s.state.enter(c, key, Try) == nil {
			if c.turn == nil {
				_ = c.discardLeftover(ctx) // the next sweep tries again
			}
			c.exit(nil)
		}
	}
}

// unusedKeys returns the keys on the lease that are spelt like a claim's, and that none is using, with their queues' names.
func (s *sessionState) unusedKeys(ctx context.Context) map[string]string {
	resp, err := retry.Send(ctx, s.client, func(ctx context.Context, via *connect.Route) (*clientv3.LeaseTimeToLiveResponse, error) {
		return via.TimeToLive(ctx, s.session.Lease(), clientv3.WithAttachedKeys())
	})
	if err != nil {
		return nil
	}
	prefix, _ := connect.For(s.client).Namespace()
	unused := map[string]string{}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, attached := range resp.Keys {
		key := strings.TrimPrefix(string(attached), prefix) // a client may put its keys in a namespace, but not its leases
		if name, ok := nameOf(key, s.session.Lease()); ok && (s.keys[key] == nil || s.keys[key].claims.Len() == 0) {
			unused[key] = name
		}
	}
	return unused
}
