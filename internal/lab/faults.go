package lab

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// Like a process's Kill and Freeze, each of these returns once its effect has been seen, and
// gives the moment at which it began. One goroutine at a time may direct a member.

// Restart starts a killed member on its old data, and waits until it has caught up, which takes a
// quorum. It ends an isolation too.
func (m *Member) Restart(ctx context.Context) (clock.Instant, error) {
	if !m.hasEnded() {
		return 0, fmt.Errorf("%s is still running", m.Name)
	}
	if m.gate != nil {
		m.gate.Resume()
	}
	at := clock.Now()
	if err := m.start(); err != nil {
		return 0, err
	}
	return at, m.CatchUp(ctx)
}

// Isolate parts a running member from its peers, but not from its clients, and waits until it
// knows no leader, which takes 1 to 2 s. It needs Config.Partitions.
//
// The member drops all Raft messages, and its gate holds up whatever else peers send it, such as
// renewals for the leader. Only the renewals that a follower forwards get out, until it forgets its leader.
func (m *Member) Isolate(ctx context.Context) (clock.Instant, error) {
	if m.gate == nil {
		return 0, errors.New("this cluster was not started for partitions")
	}
	at := clock.Now()
	m.gate.Stall()
	if _, err := m.line.Ask(ctx, Cue{Name: cueCut}); err != nil {
		return 0, err
	}
	return at, poll(ctx, m.Name+" was isolated, but still has a leader", func(ctx context.Context) (bool, error) {
		return m.Status(ctx).Standing == Leaderless, nil
	})
}

// Mend ends an isolation, and waits until the member has caught up.
func (m *Member) Mend(ctx context.Context) (clock.Instant, error) {
	if m.gate == nil {
		return 0, errors.New("this cluster was not started for partitions")
	}
	at := clock.Now()
	m.gate.Resume()
	if _, err := m.line.Ask(ctx, Cue{Name: cueMend}); err != nil {
		return 0, err
	}
	return at, m.CatchUp(ctx)
}

// MoveLeader has the leader hand over to another voter.
func (l *Lab) MoveLeader(ctx context.Context, to *Member) (clock.Instant, error) {
	leader, err := l.Leader(ctx)
	if err != nil {
		return 0, err
	}
	if leader == to {
		return 0, fmt.Errorf("%s leads already", to.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, raftLimit)
	defer cancel()
	at := clock.Now()
	if _, err := leader.client.MoveLeader(ctx, to.id); err != nil {
		return 0, fmt.Errorf("moving the leadership to %s: %w", to.Name, err)
	}
	if leader, err = l.Leader(ctx); err == nil && leader != to {
		err = fmt.Errorf("the leadership went to %s instead of %s", leader.Name, to.Name)
	}
	return at, err
}

// AddLearner starts a new member without a vote, and waits until it has caught up. etcd refuses
// one until the others have been connected for 5 s, so that may come first. Endpoints stays as it is.
func (l *Lab) AddLearner(ctx context.Context) (*Member, clock.Instant, error) {
	leader, err := l.Leader(ctx)
	if err != nil {
		return nil, 0, err
	}
	m, err := l.newMember(0)
	if err != nil {
		return nil, 0, err
	}
	var at clock.Instant
	err = poll(ctx, "etcd accepts no learner", func(ctx context.Context) (bool, error) {
		at = clock.Now()
		added, err := leader.client.MemberAddAsLearner(ctx, []string{m.peerURL})
		if err == nil {
			m.id = added.Member.ID
		}
		return err == nil, unless(err, rpctypes.ErrUnhealthy)
	})
	if err == nil {
		err = m.configure("existing")
	}
	if err == nil {
		err = m.start()
	}
	if err != nil {
		return nil, 0, err
	}
	return m, at, m.CatchUp(ctx)
}

// Promote gives a learner its vote.
func (m *Member) Promote(ctx context.Context) (clock.Instant, error) {
	leader, err := m.lab.Leader(ctx)
	if err != nil {
		return 0, err
	}
	var at clock.Instant
	err = poll(ctx, m.Name+" is not ready for a vote", func(ctx context.Context) (bool, error) {
		at = clock.Now()
		_, err := leader.client.MemberPromote(ctx, m.id)
		return err == nil, unless(err, rpctypes.ErrMemberLearnerNotReady)
	})
	if err != nil {
		return 0, err
	}
	return at, poll(ctx, m.Name+" was promoted, but is still a learner", func(ctx context.Context) (bool, error) {
		return m.Status(ctx).Standing == Following, nil
	})
}

// unless drops the one error that is no failure.
func unless(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
