package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/etcdlab/etcdlab/internal/lab/proc"
)

// These are etcd's own defaults and limits.
const (
	defaultHeartbeat = 100 * time.Millisecond
	defaultElection  = time.Second
	// MaxElectionTimeout is the longest that etcd accepts.
	MaxElectionTimeout = 50 * time.Second
	// leastHeartbeats must fit into an election timeout.
	leastHeartbeats = 5
)

// Conditions make a cluster that the lab starts behave like one in production. The zero value adds
// no delay, and keeps etcd's default timers.
type Conditions struct {
	// RTT is added to each round trip between a client and a member, and PeerRTT to each between two members.
	RTT, PeerRTT time.Duration
	// FSync is added to each of a member's fsync calls.
	FSync time.Duration
	// Heartbeat and ElectionTimeout are Raft's timers. If only one is set, the other keeps its default
	// where etcd allows that, and otherwise follows in etcd's usual ratio of one to ten.
	Heartbeat, ElectionTimeout time.Duration
}

// Election returns the election timeout in effect.
func (c Conditions) Election() time.Duration {
	if c.ElectionTimeout == 0 && leastHeartbeats*c.Heartbeat > defaultElection {
		return min(10*c.Heartbeat, MaxElectionTimeout)
	}
	return cmp.Or(c.ElectionTimeout, defaultElection)
}

// HeartbeatInterval returns the heartbeat interval in effect.
func (c Conditions) HeartbeatInterval() time.Duration {
	if c.Heartbeat == 0 && c.Election() < leastHeartbeats*defaultHeartbeat {
		return max(c.Election()/10, time.Millisecond).Truncate(time.Millisecond)
	}
	return cmp.Or(c.Heartbeat, defaultHeartbeat)
}

// ShortestTTL returns the least that etcd grants: one and a half election timeouts in whole
// heartbeats, rounded up to seconds.
func (c Conditions) ShortestTTL() time.Duration {
	heartbeat := c.HeartbeatInterval()
	return (c.Election()/heartbeat*3/2*heartbeat + time.Second - 1).Truncate(time.Second)
}

// Commit returns a generous estimate of the time that the delays add to one write. It assumes that
// a follower forwards the write, and that both it and the leader first have to finish an earlier fsync.
func (c Conditions) Commit() time.Duration { return c.RTT + 2*c.PeerRTT + 4*c.FSync }

// Scale stretches a time limit that suits the default timers and a fast disk to these conditions.
// It allows for twenty writes, one after another, and never returns less than limit.
func (c Conditions) Scale(limit time.Duration) time.Duration {
	return time.Duration(float64(limit)*max(1, float64(c.Election())/float64(defaultElection))) + 20*c.Commit()
}

func (c Conditions) check() error {
	heartbeat, election := c.HeartbeatInterval(), c.Election()
	switch {
	case heartbeat%time.Millisecond != 0 || election%time.Millisecond != 0:
		return errors.New("etcd takes --heartbeat and --election-timeout in whole milliseconds")
	case election > MaxElectionTimeout:
		return fmt.Errorf("etcd accepts an --election-timeout of at most %v", MaxElectionTimeout)
	case election < leastHeartbeats*heartbeat:
		return fmt.Errorf("etcd wants an election timeout of at least %d heartbeats, but %v is less than %[1]d times %[3]v; raise --election-timeout or lower --heartbeat",
			leastHeartbeats, election, heartbeat)
	case election < 4*(c.PeerRTT+c.FSync):
		return fmt.Errorf("with that --peer-rtt and --fsync, an election timeout of %v is too short for etcd to keep a leader; give an --election-timeout of %v or more",
			election, (4*(c.PeerRTT+c.FSync)).Truncate(time.Millisecond)+time.Millisecond)
	case c.FSync > 0:
		if err := proc.CanSlowDisks(); err != nil {
			return fmt.Errorf("%w; leave out --fsync", err)
		}
	}
	return nil
}

// measureDelays finds out what the delays really add, which is a little more than was asked for.
func (l *Lab) measureDelays(ctx context.Context) (measured Conditions, err error) {
	asked, members := l.config.Conditions, l.Members()
	if asked.FSync > 0 {
		measured.FSync, _ = members[0].disk.Added()
	}
	if asked.RTT > 0 {
		measured.RTT, err = addedRoundTrip(ctx, "http://"+members[0].Endpoint, "http://"+members[0].clientAddress)
	}
	if asked.PeerRTT > 0 && len(members) > 1 && err == nil {
		measured.PeerRTT, err = addedRoundTrip(ctx, members[0].peerURL, "http://"+members[0].peerAddress)
	}
	return measured, err
}

// addedRoundTrip asks a member for its version, both through a link and directly, and returns the
// median difference.
func addedRoundTrip(ctx context.Context, viaLink, direct string) (time.Duration, error) {
	client := &http.Client{Transport: &http.Transport{}}
	defer client.CloseIdleConnections()
	var differences []time.Duration
	for start := time.Now(); len(differences) < 3 || len(differences) < 21 && time.Since(start) < time.Second; {
		var took [2]time.Duration
		for i, url := range []string{viaLink, direct} {
			sent := time.Now()
			if _, err := fetch(ctx, client, url+"/version"); err != nil {
				return 0, errors.New("a member did not answer while the delays were being measured")
			}
			took[i] = time.Since(sent)
		}
		differences = append(differences, took[0]-took[1])
	}
	slices.Sort(differences)
	return max(differences[len(differences)/2], 0), nil
}

// fetch returns the start of a page that etcd serves over HTTP.
func fetch(ctx context.Context, client *http.Client, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(io.LimitReader(response.Body, 8<<20))
}
