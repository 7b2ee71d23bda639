package claim

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/retry"
)

const (
	// The pause between two sweeps is sweepSoon after a join went unanswered, and then doubles up to sweepPeriod.
	sweepSoon   = 25 * time.Millisecond
	sweepPeriod = 5 * time.Second
	// Both are stretched so that all of a client's sessions together make at most 500 sweeps
	// a second, and usually 20, and so that a session usually lists 1,000 keys a second at most.
	soonPerSession   = 2 * time.Millisecond
	periodPerSession = 50 * time.Millisecond
	periodPerKey     = time.Millisecond
	// remembered is how many keys a sweeper remembers at least. It keeps at most twice as many.
	remembered = 1024
)

// A sweeper deletes a session's leftovers: keys that no claim is using, and that would block everybody
// for as long as the session lives. One appears when a join that went unanswered is applied after
// all, or when etcd is restored from a snapshot. Neither sends word, so from the session's first
// release on, the sweeper asks now and then which keys are on the lease.
type sweeper struct {
	state    *sessionState
	attached atomic.Int64 // how many keys the lease had at the last sweep
	spent    atomic.Int64 // the highest create revision among the keys that claims have deleted

	mu      sync.Mutex
	timer   *time.Timer
	pause   time.Duration // the one before the next sweep
	running bool
	hurried bool // whether the next sweep has been brought forward
	// The lease may carry the user's keys too. Most of a claim's show whose they are by name or by
	// value. For the rest, and to find keys in a namespace, these have the keys that were used last.
	recent, older map[string]usedKey
}

// A usedKey tells a claim's key from one that somebody else makes under the same name.
type usedKey struct {
	upTo     int64    // the highest create revision that was a claim's
	expected []string // the values of the joins that went unanswered
}

// expect is called when a claim's key may yet be created.
func (s *sweeper) expect(c *Claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	used := s.recall(c.slot.key)
	if plain(c) && !slices.Contains(used.expected, c.value) {
		used.expected = append(used.expected, c.value)
	}
	s.remember(c.slot.key, used)
	if !s.hurried {
		s.hurried = true
		s.schedule(sweepSoon)
	}
}

// deleted is called when a claim's key has gone.
func (s *sweeper) deleted(c *Claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spent.Store(max(s.spent.Load(), c.created))
	used := s.recall(c.slot.key)
	if plain(c) {
		used.upTo = max(used.upTo, c.created)
	}
	s.remember(c.slot.key, used)
	if s.timer == nil {
		s.schedule(math.MaxInt64)
	}
}

// plain reports whether a claim's key looks like one that anybody could have made.
func plain(c *Claim) bool { return !marked(c.value) && !c.shared }

// condemn keeps any later claim from adopting a key whose deletion may be on its way.
func (s *sweeper) condemn(kv *mvccpb.KeyValue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spent.Store(max(s.spent.Load(), kv.CreateRevision))
}

func (s *sweeper) recall(key string) usedKey {
	if used, ok := s.recent[key]; ok {
		return used
	}
	return s.older[key]
}

func (s *sweeper) remember(key string, used usedKey) {
	if s.recent == nil || len(s.recent) == remembered {
		s.recent, s.older = map[string]usedKey{}, s.recent
	}
	s.recent[key] = used
}

// recognizes reports whether a key on the session's lease was made by a claim.
func (s *sweeper) recognizes(kv *mvccpb.KeyValue) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	key, value := string(kv.Key), string(kv.Value)
	used := s.recall(key)
	return marked(value) || strings.Contains(key, reserved+"/") || kv.CreateRevision <= used.upTo || slices.Contains(used.expected, value)
}

func (sl *slot) isLeftover(kv *mvccpb.KeyValue) bool {
	return kv.GetLease() == int64(sl.session.Lease()) && sl.sweeper.recognizes(kv)
}

// schedule sets the pause before the next sweep. The caller holds the mutex.
func (s *sweeper) schedule(pause time.Duration) {
	statesMu.Lock()
	sessions := time.Duration(s.state.sessions)
	statesMu.Unlock()
	longest := max(sweepPeriod, sessions*periodPerSession, time.Duration(s.attached.Load())*periodPerKey)
	s.pause = min(max(pause, sessions*soonPerSession), longest)
	if s.running || s.state.session.Context().Err() != nil {
		return
	}
	if s.timer != nil {
		s.timer.Stop()
	}
	s.timer = time.AfterFunc(s.pause-rand.N(s.pause/4), s.run)
}

func (s *sweeper) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer != nil {
		s.timer.Stop()
	}
}

func (s *sweeper) run() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running {
		return
	}
	s.running, s.hurried, s.pause = true, false, 2*s.pause
	s.mu.Unlock()
	s.sweep(s.state.session.Context())
	s.mu.Lock()
	s.running = false
	s.schedule(s.pause)
}

// sweep lists the lease's keys twice if need be, since most that look unused were only just released.
func (s *sweeper) sweep(ctx context.Context) {
	suspects := s.unused(ctx)
	if len(suspects) == 0 {
		return
	}
	for key := range s.unused(ctx) {
		if name, ok := suspects[key]; ok {
			s.state.discardIfLeftover(ctx, name, key)
		}
	}
}

// unused returns the keys on the lease that are spelled like a claim's, and that none is using, with their queues' names.
func (s *sweeper) unused(ctx context.Context) map[string]string {
	state, lease := s.state, s.state.session.Lease()
	resp, err := retry.Send(ctx, state.client, func(ctx context.Context) (*clientv3.LeaseTimeToLiveResponse, error) {
		return state.client.TimeToLive(ctx, lease, clientv3.WithAttachedKeys())
	})
	if err != nil {
		return nil
	}
	s.attached.Store(int64(len(resp.Keys)))
	unused := map[string]string{}
	for _, attached := range resp.Keys {
		for _, key := range s.spellings(string(attached)) {
			if name, ok := nameOf(key, lease); ok && !state.inUse(key) {
				unused[key] = name
			}
		}
	}
	return unused
}

// spellings returns a key, and the remembered keys that it ends in: a client may put its keys in a namespace, but not its leases.
func (s *sweeper) spellings(key string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	keys := []string{key}
	for i := 1; i < len(key) && s.recent != nil; i++ {
		_, recent := s.recent[key[i:]]
		if _, older := s.older[key[i:]]; recent || older {
			keys = append(keys, key[i:])
		}
	}
	return keys
}

func (s *sessionState) inUse(key string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.slots[key] != nil && s.slots[key].claims.Len() > 0
}

// discardIfLeftover takes the key's turn as a claim that has already ended, so it turns no caller away.
func (s *sessionState) discardIfLeftover(ctx context.Context, name, key string) {
	c := &Claim{name: name}
	c.ctx, c.end = context.WithCancelCause(ctx)
	c.end(ErrReleased)
	if s.enter(c, key, Try) != nil {
		return
	}
	defer c.slot.exit(c, "")
	if c.turn != nil {
		return
	}
	if kv, _, err := get(ctx, s.client, key, 0); err == nil && c.slot.isLeftover(kv) {
		_ = c.slot.discard(ctx, kv) // the next sweep tries again
	}
}
