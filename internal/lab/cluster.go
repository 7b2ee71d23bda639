package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
)

// startLimit is for each member: an election while they start can cost one of them a timeout of 7 s.
const startLimit = 12 * time.Second

// Members returns the servers that the lab started: none if it targets somebody's cluster.
func (l *Lab) Members() []*Member {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.members)
}

// startCluster starts every member before it waits for one, since none serves without a quorum.
func (l *Lab) startCluster(ctx context.Context) (err error) {
	if l.tokens, err = l.tokenSetting(); err != nil {
		return err
	}
	for i := range max(l.config.Members, 1) {
		port := l.config.Port
		if port != 0 {
			port += i
		}
		m, err := l.newMember(port)
		if err != nil {
			return err
		}
		l.endpoints = append(l.endpoints, m.Endpoint)
	}
	for _, m := range l.members {
		if err := m.configure("new"); err != nil {
			return err
		}
		if err := m.start(); err != nil {
			return err
		}
	}
	limit := time.Duration(len(l.members)) * l.scale(startLimit)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("etcd did not start serving within %v", limit))
	defer cancel()
	for _, m := range l.members {
		if err := m.awaitServing(ctx); err != nil {
			return err
		}
		if m.disk == nil {
			continue
		}
		if _, calls := m.disk.Added(); calls == 0 {
			return errors.New("this etcd makes no fsync call that etcdlab can intercept, so its disk cannot be slowed or stalled")
		}
	}
	if l.config.Passwords {
		return l.enableAuth(ctx)
	}
	return nil
}

func (m *Member) awaitServing(ctx context.Context) error {
	for !m.Ended() {
		attempt, cancel := context.WithTimeout(ctx, 250*time.Millisecond+m.lab.config.Conditions.Commit())
		list, err := m.client.MemberList(clientv3.WithRequireLeader(attempt))
		cancel()
		if err == nil {
			for _, listed := range list.Members {
				if len(listed.PeerURLs) == 1 && listed.PeerURLs[0] == m.peerURL {
					m.id = listed.ID
					return nil
				}
			}
			return errors.New("another etcd took the port that was chosen for ours; try again")
		}
		if err := m.lab.crash(); err != nil { // the others would wait in vain for a quorum
			return err
		}
		if err := await.Sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
	return m.Wait()
}
