package claim

import (
	"context"
	"hash/maphash"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/connect"
	"github.com/etcdlab/etcdlab/internal/client/retry"
	"github.com/etcdlab/etcdlab/session"
)

const (
	// The pause before a sweep is sweepSoon after a join went unanswered, and at most
	// sweepUsually after a release or an outage. While none of those happens it doubles up to sweepRarely.
	sweepSoon    = 25 * time.Millisecond
	sweepUsually = 5 * time.Second
	sweepRarely  = time.Minute
	// The pauses are stretched for a client with more sessions than this.
	manySessions = 100
	// remembered is how many keys a sweeper remembers at least. It keeps at most twice as many.
	remembered = 1024
)

// A sweeper deletes a session's leftovers: keys that no claim is using, and that would block everybody
// for as long as the session lives. One appears when a join is applied late, or when etcd is restored
// from a snapshot. Neither sends word, so the sweeper asks now and then which keys are on the lease.
type sweeper struct {
	*clientState
	session *session.Session

	// These are guarded by the client's mutex.
	spent       int64 // the highest create revision among the keys that claims have deleted
	timer       *time.Timer
	sweeping    bool
	since       time.Time     // when the pause began
	pause       time.Duration // 0 before the first release
	disruptions int64         // the link's count when the timer last fired
	// The lease may carry the user's keys too. Most of a claim's show whose they are by name or by
	// value. For the rest, these have the hashes of the keys and values that were written last.
	recent, older map[uint64]bool
}

// sweeperOf is called with the mutex held.
func (c *clientState) sweeperOf(owner *session.Session) *sweeper {
	if c.sweepers[owner] == nil {
		s := &sweeper{clientState: c, session: owner, disruptions: c.link.Disruptions(), recent: map[uint64]bool{}}
		s.timer, c.sweepers[owner] = time.AfterFunc(math.MaxInt64, s.run), s
		context.AfterFunc(owner.Context(), func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			s.timer.Stop()
			delete(c.sweepers, owner)
		})
	}
	return c.sweepers[owner]
}

var seed = maphash.MakeSeed()

func hash(key, value string) uint64 { return maphash.Comparable(seed, [2]string{key, value}) }

// expect notes that a claim's key may turn up with a value, and shortens the pause before the next sweep.
func (s *sweeper) expect(c *Claim, value string, pause time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !marked(value) && !c.shared {
		if s.recent[hash(c.key, value)] = true; len(s.recent) == remembered {
			s.recent, s.older = map[uint64]bool{}, s.recent
		}
	}
	if s.pause == 0 || s.pause > pause {
		s.since, s.pause = time.Now(), pause
		s.timer.Reset(min(pause, sweepUsually))
	}
}

// spend notes that a key of a create revision has been deleted, and returns the highest such revision.
func (s *sweeper) spend(created int64) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spent = max(s.spent, created)
	return s.spent
}

// isLeftover reports whether a key that no claim is using was made by one.
func (k *localKey) isLeftover(kv *mvccpb.KeyValue) bool {
	value := string(kv.GetValue())
	k.mu.Lock()
	defer k.mu.Unlock()
	written := k.sweeper.recent[hash(k.key, value)] || k.sweeper.older[hash(k.key, value)]
	return kv.GetLease() == int64(k.session.Lease()) && (written || marked(value) || strings.Contains(k.key, readers))
}

// run sweeps if the pause is over, and comes back soon enough to notice an outage.
func (s *sweeper) run() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if count := s.link.Disruptions(); count != s.disruptions {
		s.disruptions, s.pause = count, min(s.pause, sweepUsually)
	}
	stretch := time.Duration(max(len(s.sweepers)/manySessions, 1))
	if !s.sweeping && time.Since(s.since) >= s.pause*stretch {
		s.sweeping, s.since, s.pause = true, time.Now(), min(2*s.pause, sweepRarely)
		s.mu.Unlock()
		s.sweep(s.session.Context())
		s.mu.Lock()
		s.sweeping = false
	}
	if wait := min(s.pause*stretch-time.Since(s.since), sweepUsually); !s.sweeping && s.session.Context().Err() == nil {
		s.timer.Reset(wait + rand.N(max(wait/8, 1)))
	}
}

// sweep lists the lease's keys twice if need be, since most that seem unused were only just released.
func (s *sweeper) sweep(ctx context.Context) {
	suspects := s.unusedKeys(ctx)
	if len(suspects) == 0 {
		return
	}
	for key := range s.unusedKeys(ctx) {
		name, suspected := suspects[key]
		// It takes the key's turn as a claim that has already ended, so it turns no caller away.
		c := &Claim{name: name}
		c.ctx, c.end = context.WithCancelCause(ctx)
		if c.end(ErrReleased); suspected && c.enter(s.session, key, Try) == nil {
			if c.turn == nil {
				_ = c.discardLeftover(ctx) // the next sweep tries again
			}
			c.exit(nil)
		}
	}
}

// unusedKeys returns the keys on the lease that are spelt like a claim's, and that none is using, with their queues' names.
func (s *sweeper) unusedKeys(ctx context.Context) map[string]string {
	resp, err := retry.Send(ctx, s.client, func(ctx context.Context, via *connect.Route) (*clientv3.LeaseTimeToLiveResponse, error) {
		return via.TimeToLive(ctx, s.session.Lease(), clientv3.WithAttachedKeys())
	})
	if err != nil {
		return nil
	}
	prefix, _ := s.link.Namespace()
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
