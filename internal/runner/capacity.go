package runner

import (
	"fmt"
	"math"
	"syscall"

	"github.com/etcdlab/etcdlab/internal/lab"
)

const (
	// MaxProcesses caps the victims that live at once, at about 16 MiB each.
	MaxProcesses = 128
	// maxOwnMembers caps the members of trials' own clusters that run at once. Each reserves 128 MB of disk.
	maxOwnMembers = 24
	// capacity is what the trials that run side by side share. One that only waits takes 1.
	capacity = 2 * MaxProcesses

	// reservedDescriptors are for the lab itself.
	reservedDescriptors = 64
	usualConnections    = 16
	descriptorsPerChild = 4
	// descriptorsPerMember covers its process, the lab's clients, and the links to its peers.
	descriptorsPerMember = 32
)

// weight is the share of the capacity that one trial takes, by whatever is scarcest.
func (c Case) weight(cluster lab.Config) int64 {
	weight := max(1, capacity*c.Processes/MaxProcesses)
	if c.OwnCluster != nil {
		weight = max(weight, capacity*members(cluster)/maxOwnMembers)
	}
	spare := max(1, descriptorLimit()-reservedDescriptors)
	return int64(min(capacity, max(weight, (capacity*c.descriptors(cluster)+spare-1)/spare)))
}

// descriptors is how many files and sockets one trial holds open.
func (c Case) descriptors(cluster lab.Config) int {
	need := max(c.Connections, usualConnections)*members(cluster) + c.Processes*descriptorsPerChild
	if c.OwnCluster != nil {
		need += members(cluster) * descriptorsPerMember
	}
	if c.Connections > 0 && len(cluster.Endpoints) == 0 { // A member inherits our limit, and keeps more of it for itself.
		need = max(need, c.Connections+usualConnections+lab.ReservedDescriptors-reservedDescriptors)
	}
	return need
}

func members(cluster lab.Config) int { return max(1, cluster.Members, len(cluster.Endpoints)) }

// checkDescriptors exists because a client that cannot open a socket retries in silence.
func checkDescriptors(need int) error {
	if need, limit := need+reservedDescriptors, descriptorLimit(); need > limit {
		return fmt.Errorf("this needs about %d open files, but the limit is %d; raise it with ulimit -n %[1]d, or run a smaller case", need, limit)
	}
	return nil
}

func descriptorLimit() int {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // It fails only for a resource that does not exist.
	return int(min(limit.Cur, math.MaxInt32))
}
