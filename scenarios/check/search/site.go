package search

import (
	"context"
	"slices"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
)

// site is a cluster on which trials run.
type site struct {
	lab *lab.Lab
	// etcd is our own client. It talks to members that come to no harm.
	etcd *clientv3.Client
	// On a cluster that is to be struck, A uses the member that is struck, and the others use another.
	struck, spared *lab.Member

	mu     sync.Mutex
	trials []*trial
	outage *outage
	// trouble is why a fault on etcd could not be dealt or healed. No trial on the site counts after that.
	trouble error
	dealing sync.WaitGroup
}

// etcdFault is a fault that all trials on a site meet.
type etcdFault struct {
	what  string
	needs fault.Needs
	// lasts says that the fault goes on until a lease on the struck member has expired.
	lasts bool
	// deal returns once the fault has been healed.
	deal func(ctx context.Context, s *site, length time.Duration) error
}

var (
	compact = &faultKind{name: "compact", at: atRequest, onEtcd: &etcdFault{what: "compacts its history", needs: fault.Needs{Members: 1}, deal: compactAll}}
	isolate = &faultKind{name: "isolate", at: atRequest | atLine, onEtcd: onMember(fault.Isolate, "has A's member cut off from its peers")}
	elect   = &faultKind{name: "elect", at: atRequest | atLine, onEtcd: &etcdFault{what: "changes its leader", needs: fault.Move.Needs, deal: moveLeader}}

	killMember   = &faultKind{name: "kill-member", at: atRequest, soakOnly: true, onEtcd: onMember(fault.KillMember, "has A's member killed")}
	freezeMember = &faultKind{name: "freeze-member", at: atRequest, soakOnly: true, onEtcd: onMember(fault.FreezeMember, "has A's member frozen")}
	stallDisk    = &faultKind{name: "stall-disk", at: atRequest, soakOnly: true, onEtcd: onMember(fault.StallDisk, "has the disk of A's member stalled")}
)

func onMember(f fault.Fault[*lab.Member], what string) *etcdFault {
	return &etcdFault{what: what, needs: f.Needs, lasts: true, deal: func(ctx context.Context, s *site, length time.Duration) error {
		incident, err := f.Inject(ctx, s.struck)
		if err != nil {
			return err
		}
		return incident.HealAfter(ctx, length)
	}}
}

// compactAll writes twice first, so that a watch from just after the present is behind the compaction too.
func compactAll(ctx context.Context, s *site, _ time.Duration) error {
	var revision int64
	for range 2 {
		put, err := s.etcd.Put(ctx, s.lab.Prefix()+"compacted", "")
		if err != nil {
			return err
		}
		revision = put.Header.Revision
	}
	_, err := s.etcd.Compact(ctx, revision)
	return err
}

// moveLeader never makes the struck member the leader, so that its faults cause no election.
func moveLeader(ctx context.Context, s *site, _ time.Duration) error {
	leader, err := s.lab.Leader(ctx)
	if err != nil {
		return err
	}
	_, err = s.lab.MoveLeader(ctx, slices.DeleteFunc(s.lab.Followers(leader), func(m *lab.Member) bool { return m == s.struck })[0])
	return err
}

// openSite starts a cluster that has what the faults need.
func openSite(ctx context.Context, target lab.Config, kinds []*faultKind) (_ *site, err error) {
	s := new(site)
	if s.lab, err = lab.Open(ctx, clusterFor(target, kinds...)); err != nil {
		return nil, err
	}
	if s.spared, err = s.lab.Leader(ctx); err == nil {
		s.struck = append(s.lab.Followers(s.spared), s.spared)[0]
		s.etcd, err = s.lab.NewSandbox(ctx).Connect(s.lab.Instrument(), lab.Via(s.spared.Endpoint))
	}
	if err != nil {
		_ = s.lab.Close()
		return nil, err
	}
	return s, nil
}

func clusterFor(target lab.Config, kinds ...*faultKind) lab.Config {
	target.Port = 0
	for _, kind := range kinds {
		if kind.onEtcd != nil {
			target = kind.onEtcd.needs.Apply(target)
			target.Members = max(target.Members, kind.onEtcd.needs.Members)
		}
	}
	return target
}

// close removes a site that openSite started.
func (s *site) close() {
	s.dealing.Wait()
	_, _ = s.etcd.Close(), s.lab.Close()
}

// endpointsFor returns nil for the whole cluster.
func (s *site) endpointsFor(role string) []string {
	switch {
	case s.struck != nil && role == "A":
		return []string{s.struck.Endpoint}
	case s.struck != nil:
		return []string{s.spared.Endpoint}
	default:
		return nil
	}
}

func (s *site) enter(t *trial) (leave func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trials = append(s.trials, t)
	return func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.trials = slices.DeleteFunc(s.trials, func(other *trial) bool { return other == t })
		return s.trouble
	}
}

// outage is one fault on etcd, which serves every trial that reaches its step while it lasts.
type outage struct {
	fault        *etcdFault
	struck, over chan struct{}
}

const (
	// gatherTime is how long a fault on etcd waits for more trials to reach their steps.
	gatherTime = 150 * time.Millisecond
	// takeEffect is how long a message is held after a fault on a member was begun, so that it meets the fault.
	takeEffect = 20 * time.Millisecond
	// requestTimeout is etcd's own. A request that met a fault on a member can fail that much later.
	requestTimeout = 7 * time.Second
)

// strike returns once the fault is on. If another is on already, the step meets that one instead.
func (s *site) strike(b *blow, f *etcdFault) {
	length := 2 * b.brief()
	if f.lasts { // A member that is cut off goes on forwarding renewals until it forgets its leader.
		length = b.long() + 2*s.lab.Config().Conditions.Election()
	}
	s.mu.Lock()
	if s.outage == nil {
		s.outage = &outage{f, make(chan struct{}), make(chan struct{})}
		s.dealing.Go(func() { s.deal(b.search.ctx, length) })
	}
	o := s.outage
	s.mu.Unlock()
	healed := b.noteFault(length)
	b.healing.Go(func() {
		_, _ = await.Receive(b.ctx, o.over)
		healed()
	})
	if _, _ = await.Receive(b.ctx, o.struck); f == compact.onEtcd {
		_, _ = await.Receive(b.ctx, o.over)
	}
	_ = await.Sleep(b.ctx, takeEffect)
}

func (s *site) deal(ctx context.Context, length time.Duration) {
	_ = await.Sleep(ctx, gatherTime)
	s.mu.Lock()
	o := s.outage
	recorded := history.Fault{What: o.fault.what}
	if o.fault != compact.onEtcd {
		recorded.Aftermath = requestTimeout
	}
	var ends []func(...clock.Instant)
	for _, t := range s.trials {
		ends = append(ends, t.recorder.Fault(recorded))
	}
	s.mu.Unlock()
	close(o.struck)
	err := o.fault.deal(ctx, s, length)
	for _, end := range ends {
		end()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outage = nil; s.trouble == nil {
		s.trouble = err
	}
	close(o.over)
}
