package lab

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
)

// Like a process's Kill and Freeze, each of these returns once its effect has been seen, and
// gives the moment at which it began. Only one goroutine at a time may call them on a member.

// Restart is Start, and then waits until the member has caught up, which takes a quorum.
func (m *Member) Restart(ctx context.Context) (clock.Instant, error) {
	at, err := m.Start()
	if err != nil {
		return 0, err
	}
	return at, m.CatchUp(ctx)
}

// Start starts a member that has ended, on its old data, and does not wait for it. It also ends an
// isolation or a disk stall.
func (m *Member) Start() (clock.Instant, error) {
	if !m.Ended() {
		return 0, fmt.Errorf("%s is still running", m.Name)
	}
	if m.peerLink != nil {
		m.peerLink.Resume()
	}
	if m.disk != nil {
		m.disk.Resume()
	}
	at := clock.Now()
	return at, m.start()
}

// StallDisk holds up the member's fsync calls, and waits until one is being held. It needs Config.DiskStalls.
func (m *Member) StallDisk(ctx context.Context) (clock.Instant, error) {
	if m.disk == nil {
		return 0, errors.New("this cluster was not started for disk stalls")
	}
	at, held := clock.Now(), m.disk.Stall()
	err := m.lab.poll(ctx, m.Name+" has not called fsync", func(ctx context.Context) (bool, error) {
		// An idle member would never sync its Raft log, and so would go on leading. Deleting a key that
		// does not exist goes through that log, and changes nothing. The request outlives this call.
		go func() {
			ctx, cancel := context.WithTimeout(m.lab.open, silenceLimit)
			defer cancel()
			_, _ = m.client.Delete(ctx, m.lab.Prefix()+"stall")
		}()
		ctx, cancel := context.WithTimeout(ctx, statusLimit)
		defer cancel()
		_, _ = await.Receive(ctx, held)
		return await.Closed(held), nil
	})
	if err != nil {
		m.disk.Resume()
	}
	return at, err
}

// ResumeDisk ends a disk stall, and waits until the member has caught up.
func (m *Member) ResumeDisk(ctx context.Context) (clock.Instant, error) {
	if m.disk == nil {
		return 0, errors.New("this cluster was not started for disk stalls")
	}
	at := clock.Now()
	m.disk.Resume()
	return at, m.CatchUp(ctx)
}

// Isolate cuts a running member off from its peers, but not from its clients, and waits until it
// knows no leader, which takes one or two election timeouts. It needs Config.Partitions.
//
// The member drops all Raft messages, and its peer link holds up whatever else peers send it, such as
// renewals for the leader. Only the renewals that a follower forwards get out, until it forgets its leader.
func (m *Member) Isolate(ctx context.Context) (clock.Instant, error) {
	if !m.lab.config.Partitions {
		return 0, errors.New("this cluster was not started for partitions")
	}
	at := clock.Now()
	m.peerLink.Stall()
	if err := m.send(ctx, cutPeers); err != nil {
		return 0, err
	}
	return at, m.lab.poll(ctx, m.Name+" was isolated, but still has a leader", func(ctx context.Context) (bool, error) {
		return m.Status(ctx).State == Leaderless, nil
	})
}

// Mend ends an isolation, and waits until the member has caught up.
func (m *Member) Mend(ctx context.Context) (clock.Instant, error) {
	if !m.lab.config.Partitions {
		return 0, errors.New("this cluster was not started for partitions")
	}
	at := clock.Now()
	m.peerLink.Resume()
	if err := m.send(ctx, mendPeers); err != nil {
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
	ctx, cancel := context.WithTimeout(ctx, l.scale(raftLimit))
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
	err = l.poll(ctx, "etcd accepts no learner", func(ctx context.Context) (bool, error) {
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
	err = m.lab.poll(ctx, m.Name+" is not ready for a vote", func(ctx context.Context) (bool, error) {
		at = clock.Now()
		_, err := leader.client.MemberPromote(ctx, m.id)
		return err == nil, unless(err, rpctypes.ErrMemberLearnerNotReady)
	})
	if err != nil {
		return 0, err
	}
	return at, m.lab.poll(ctx, m.Name+" was promoted, but is still a learner", func(ctx context.Context) (bool, error) {
		return m.Status(ctx).State == Following, nil
	})
}

// unless returns nil for the expected error, and any other error as it is.
func unless(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
