package scenarios

import (
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/runner"
)

// Harm is what a case does to etcd itself.
type Harm int

// The kinds of harm.
const (
	Harmless Harm = iota
	Compaction
	MemberFaults
	Partitions
)

func (h Harm) own() func(*lab.Config) error {
	if h == Harmless {
		return nil
	}
	return func(config *lab.Config) error {
		if config.Partitions = h == Partitions; h == Compaction {
			return nil
		}
		return runner.Redundant(config)
	}
}

func (h Harm) check(target lab.Config) error {
	_, err := runner.Case{OwnCluster: h.own()}.Cluster(target)
	return err
}
