package runner

import (
	"slices"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/report"
)

// conditionsOf lists the delays and timers that were asked for, with what was measured of each.
func conditionsOf(cluster lab.Cluster) []report.Condition {
	asked, measured := cluster.Asked, cluster.Measured
	return slices.DeleteFunc([]report.Condition{
		{Name: "rtt", Asked: asked.RTT.Seconds(), Measured: measured.RTT.Seconds()},
		{Name: "peer_rtt", Asked: asked.PeerRTT.Seconds(), Measured: measured.PeerRTT.Seconds()},
		{Name: "fsync", Asked: asked.FSync.Seconds(), Measured: measured.FSync.Seconds()},
		{Name: "heartbeat", Asked: asked.Heartbeat.Seconds()},
		{Name: "election_timeout", Asked: asked.ElectionTimeout.Seconds()},
	}, func(c report.Condition) bool { return c.Asked == 0 })
}
