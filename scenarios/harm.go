package scenarios

import (
	"fmt"

	"github.com/etcdlab/etcdlab/internal/lab"
)

// Harm is what a case does to etcd itself. Each trial that does any gets a fresh cluster of its
// own, like the run's, since the after-effects of a fault can outlast a trial.
type Harm int

// The kinds of harm.
const (
	Harmless Harm = iota
	// Compaction drops history, which is the whole cluster's.
	Compaction
	// MemberFaults kill, freeze, add or depose members.
	MemberFaults
	// Partitions also cut members off from each other.
	Partitions
)

// maxOwnMembers caps the members that such trials run at once. Each reserves 128 MB of disk.
const maxOwnMembers = 18

// leastMembers is the smallest cluster that outlives the harm.
func (h Harm) leastMembers() int {
	if h >= MemberFaults {
		return 3
	}
	return 1
}

func (h Harm) cluster(like lab.Config) lab.Config {
	like.Port, like.Partitions = 0, h == Partitions
	return like
}

func (c Case) sized(target lab.Config) lab.Config {
	target.Members = max(target.Members, c.Members)
	return target
}

func (h Harm) check(target lab.Config) error {
	switch {
	case h == Harmless:
		return nil
	case len(target.Endpoints) > 0:
		return lab.ErrNotOurs
	case max(target.Members, 1) < h.leastMembers():
		return fmt.Errorf("a cluster of %d cannot outlive a fault; use --members 3 or 5", max(target.Members, 1))
	default:
		return h.cluster(target).Check()
	}
}

// Check fails if the study may not, or cannot, be run on the target. It starts nothing.
func (s Study) Check(target lab.Config) error {
	for _, plan := range s.Plans {
		for _, c := range plan.Cases {
			if err := c.Harm.check(c.sized(target)); err != nil {
				return fmt.Errorf("%s %s: %w", plan.Section.Scenario, c.Params, err)
			}
		}
	}
	return nil
}
