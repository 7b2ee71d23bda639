package runner

import (
	"slices"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/report"
)

// conditionsOf lists the delays and timers that were asked for, with what was measured of each.
func conditionsOf(cluster lab.Cluster, hasPeers bool) []report.Condition {
	asked, measured := cluster.Asked, cluster.Measured
	if !hasPeers {
		asked.PeerRTT = 0
	}
	return slices.DeleteFunc([]report.Condition{
		{Name: "rtt", Asked: asked.RTT.Seconds(), Measured: measured.RTT.Seconds()},
		{Name: "peer_rtt", Asked: asked.PeerRTT.Seconds(), Measured: measured.PeerRTT.Seconds()},
		{Name: "fsync", Asked: asked.FSync.Seconds(), Measured: measured.FSync.Seconds()},
		{Name: "heartbeat", Asked: asked.Heartbeat.Seconds()},
		{Name: "election_timeout", Asked: asked.ElectionTimeout.Seconds()},
	}, func(c report.Condition) bool { return c.Asked == 0 })
}

func storageOf(cluster lab.Cluster) report.Storage {
	switch {
	case cluster.ID != "":
		return ""
	case cluster.InMemory:
		return report.InMemory
	default:
		return report.OnDisk
	}
}

// HasPeers reports whether any of the study's trials runs on a cluster of several members.
func (s Study) HasPeers(target lab.Config) bool {
	for _, plan := range s.Plans {
		for _, c := range plan.Cases {
			if cluster, _ := c.Cluster(target); members(cluster) > 1 {
				return true
			}
		}
	}
	return false
}
