// Package fault is the catalogue of things that etcdlab does to members, processes, links and leases,
// and of how it undoes them. Every fault proves that it landed, and fails if it did not.
//
// To add a fault, define it in a file of its own, and add it to one of the lists in this file.
package fault

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
)

// OnMembers lists the faults that strike a member of etcd.
var OnMembers = []Fault[*lab.Member]{KillMember, FreezeMember, Isolate, StallDisk, Move, Join, RollingRestart, RestartAll}

// ErrMissed means that a fault did no harm, so that nothing can be concluded from surviving it.
var ErrMissed = errors.New("the fault missed")

// Name is what flags and result files call a fault.
type Name string

// Fault is one way to harm a target of type T.
type Fault[T any] struct {
	Name Name
	// Verb follows the target's name in a timeline, as in "m1 killed".
	Verb  string
	Needs Needs
	// WholeCluster says that the fault strikes every member, so that several elections may follow.
	WholeCluster bool
	// Aftermath is how long after healing the fault's effects can still appear, with etcd's default timers.
	Aftermath time.Duration
	// RevokesLeases says that etcd is known to revoke live leases when this fault strikes its leader.
	RevokesLeases bool

	inject func(context.Context, T) (Incident, error)
}

// Needs is what a fault requires of the cluster. The zero value accepts any cluster, even one that the lab did not start.
type Needs struct {
	// Members is the size of the smallest cluster, started by the lab, that outlives the fault.
	Members                int
	Partitions, DiskStalls bool
	// Uptime is how long the members must have been connected before the fault can strike without waiting.
	Uptime time.Duration
}

// Apply returns the settings with the abilities that the fault needs. It leaves their size alone.
func (n Needs) Apply(config lab.Config) lab.Config {
	config.Partitions = config.Partitions || n.Partitions
	config.DiskStalls = config.DiskStalls || n.DiskStalls
	return config
}

// Check fails if a cluster with these settings cannot be given what the fault needs. It starts nothing.
func (n Needs) Check(config lab.Config) error {
	switch members := max(config.Members, 1); {
	case n.Members > 0 && len(config.Endpoints) > 0:
		return lab.ErrNotOurs
	case members < n.Members:
		return fmt.Errorf("a cluster of %d cannot outlive this fault; use --members 3 or 5", members)
	default:
		return n.Apply(config).Check()
	}
}

// Incident is a fault that has been injected.
type Incident struct {
	// Struck is when the fault began. Healed is when its repair began, and Recovered is when the target
	// was seen to work again. Those two stay zero until Heal, and for good if there is nothing to repair.
	Struck, Healed, Recovered clock.Instant
	// Member is the member that was harmed, or the one that joined. It is nil for other targets.
	Member *lab.Member

	heal func(context.Context) (clock.Instant, error)
}

// Inject strikes the target. The caller must then Heal the incident, unless it discards the target.
// A fault that ends by itself, such as a rolling restart, is over when Inject returns.
func (f Fault[T]) Inject(ctx context.Context, target T) (*Incident, error) {
	incident, err := f.inject(ctx, target)
	if err != nil {
		return nil, err
	}
	return &incident, nil
}

// Heal undoes the fault, and waits until the target works again. A second call does nothing. A fault
// on a link shows only now whether any traffic met it, so Heal may return ErrMissed.
func (in *Incident) Heal(ctx context.Context) (err error) {
	heal := in.heal
	if in.heal = nil; heal != nil {
		in.Healed, err = heal(ctx)
		in.Recovered = clock.Now()
	}
	return err
}

// HealAfter heals the fault once it has lasted for length, or as soon as ctx ends.
func (in *Incident) HealAfter(ctx context.Context, length time.Duration) error {
	interrupted := await.Sleep(ctx, in.Struck.Add(length).Sub(clock.Now()))
	if err := in.Heal(ctx); interrupted == nil {
		return err
	}
	return interrupted
}

// Find returns the fault of that name from one of the lists.
func Find[T any](faults []Fault[T], name Name) (Fault[T], bool) {
	for _, f := range faults {
		if f.Name == name {
			return f, true
		}
	}
	return Fault[T]{}, false
}
