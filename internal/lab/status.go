package lab

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcdlab/etcdlab/internal/client/await"
)

const (
	statusLimit = 500 * time.Millisecond
	pollPause   = 20 * time.Millisecond
	// raftLimit is ample for several elections in a row.
	raftLimit = 20 * time.Second
)

// RaftState is a member's role in Raft, as the member itself reports it.
type RaftState string

// The states.
const (
	Leading    RaftState = "leader"
	Following  RaftState = "follower"
	Learning   RaftState = "learner"
	Leaderless RaftState = "leaderless" // cut off, or in an election
	Silent     RaftState = "silent"     // dead, frozen or starting
)

// Status is what a member says of itself. A silent one has no figures.
type Status struct {
	State RaftState
	Term  uint64
	// Committed and Applied are indexes in the Raft log.
	Committed, Applied uint64

	leader uint64
}

// Status asks the member, and waits half a second at most.
func (m *Member) Status(ctx context.Context) Status {
	ctx, cancel := context.WithTimeout(ctx, statusLimit)
	defer cancel()
	said, err := pb.NewMaintenanceClient(m.client.ActiveConnection()).Status(ctx, &pb.StatusRequest{})
	if err != nil {
		return Status{State: Silent}
	}
	status := Status{Following, said.RaftTerm, said.RaftIndex, said.RaftAppliedIndex, said.Leader}
	switch {
	case said.Leader == 0:
		status.State = Leaderless
	case said.Leader == said.GetHeader().GetMemberId():
		status.State = Leading
	case said.IsLearner:
		status.State = Learning
	}
	return status
}

// Leader waits until a member leads and most voters follow it. A deposed leader that still claims to lead does not count.
func (l *Lab) Leader(ctx context.Context) (leader *Member, err error) {
	members := l.Members()
	if len(members) == 0 {
		return nil, ErrNotOurs
	}
	err = l.poll(ctx, "etcd has no leader", func(ctx context.Context) (bool, error) {
		statuses := make([]Status, len(members))
		var asking sync.WaitGroup
		for i, m := range members {
			asking.Go(func() { statuses[i] = m.Status(ctx) })
		}
		asking.Wait()
		for i, claim := range statuses {
			agreeing := slices.DeleteFunc(slices.Clone(statuses), func(s Status) bool {
				return s.State == Learning || s.leader != claim.leader || s.Term != claim.Term
			})
			if claim.State == Leading && len(agreeing) > len(l.endpoints)/2 {
				leader = members[i]
			}
		}
		return leader != nil, nil
	})
	return leader, err
}

// Followers returns the members other than leader.
func (l *Lab) Followers(leader *Member) []*Member {
	return slices.DeleteFunc(l.Members(), func(m *Member) bool { return m == leader })
}

// CatchUp waits until the member follows, and has applied all that was committed when it was first seen to.
func (m *Member) CatchUp(ctx context.Context) error {
	var goal uint64
	return m.lab.poll(ctx, m.Name+" has not caught up", func(ctx context.Context) (bool, error) {
		if m.Ended() {
			return false, m.Wait()
		}
		if status := m.Status(ctx); status.leader == 0 {
			return false, nil
		}
		if goal == 0 {
			leader, err := m.lab.Leader(ctx)
			if err != nil {
				return false, err
			}
			goal = leader.Status(ctx).Committed
		}
		return goal != 0 && m.Status(ctx).Applied >= goal, nil
	})
}

// poll waits until done says so, or fails. otherwise is what to say if that takes too long.
func (l *Lab) poll(ctx context.Context, otherwise string, done func(context.Context) (bool, error)) error {
	limit := l.scale(raftLimit)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("%s after %v", otherwise, limit))
	defer cancel()
	for {
		if ok, err := done(ctx); ok || err != nil {
			return err
		}
		if err := await.Sleep(ctx, pollPause); err != nil {
			return err
		}
	}
}
