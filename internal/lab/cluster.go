package lab

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const startLimit = 12 * time.Second

// Members returns the servers that the lab started: none if it targets somebody's cluster.
func (l *Lab) Members() []*Member { return l.members }

// startCluster starts every member before it waits for one, since none serves without a quorum.
func (l *Lab) startCluster(ctx context.Context) error {
	var members []*Member
	var peers []string
	for i := range max(l.config.Members, 1) {
		port := l.config.Port
		if port != 0 {
			port += i
		}
		m, err := newMember(fmt.Sprintf("m%d", i+1), port)
		if err != nil {
			return err
		}
		members = append(members, m)
		peers = append(peers, m.Name+"="+m.peerURL)
	}
	for _, m := range members {
		if err := l.startMember(m, strings.Join(peers, ",")); err != nil {
			return err
		}
		l.members = append(l.members, m)
		l.endpoints = append(l.endpoints, m.Endpoint)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, startLimit, fmt.Errorf("etcd did not start serving within %v", startLimit))
	defer cancel()
	for _, m := range members {
		if err := m.awaitServing(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (m *Member) awaitServing(ctx context.Context) error {
	client, err := connect(ctx, []string{m.Endpoint})
	if err != nil {
		return err
	}
	defer client.Close()
	for !m.hasEnded() {
		attempt, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
		list, err := client.MemberList(clientv3.WithRequireLeader(attempt))
		cancel()
		if err == nil {
			for _, listed := range list.Members {
				if len(listed.PeerURLs) == 1 && listed.PeerURLs[0] == m.peerURL {
					return nil
				}
			}
			return errors.New("another etcd took the port that was chosen for ours; try again")
		}
		if err := Sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
	return m.exitError()
}
