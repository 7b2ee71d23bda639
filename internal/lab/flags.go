package lab

import (
	"fmt"
	"time"
)

// Flags returns the words of a command line that asks for the same etcd. They end up in result
// files, which hold no address and no path, so those are left for the reader to fill in.
func (c Config) Flags() (words []string) {
	switch {
	case !c.ours():
		return []string{"--endpoints", "ENDPOINTS"}
	case c.EtcdBin != "":
		words = []string{"--etcd-bin", "ETCD"}
	}
	if c.Members > 1 {
		words = append(words, "--members", fmt.Sprint(c.Members))
	}
	for _, condition := range []struct {
		flag  string
		value time.Duration
	}{
		{"--rtt", c.Conditions.RTT}, {"--peer-rtt", c.Conditions.PeerRTT}, {"--fsync", c.Conditions.FSync},
		{"--heartbeat", c.Conditions.Heartbeat}, {"--election-timeout", c.Conditions.ElectionTimeout},
	} {
		if condition.value > 0 {
			words = append(words, condition.flag, condition.value.String())
		}
	}
	return words
}
