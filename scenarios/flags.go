package scenarios

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/bench/option"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/succession"
)

const (
	maxConnections = 1000
	maxBacklog     = 200_000
)

func lockFlags(flags *pflag.FlagSet, locks *subject.Selection) {
	locks.Flags(flags, "lock", "any of "+and(locks.Names())+"; mutex is etcd's own")
}

func phaseFlag(flags *pflag.FlagSet, into *[]succession.Phase) {
	flags.Var(option.OneOf(succession.AtRandom, succession.AtRenewal).List(into), "phase",
		"when the fault strikes: random, or just after a renewal (the worst case)")
}

func backlogFlag(flags *pflag.FlagSet, into *int) {
	flags.Var(option.Between(0, maxBacklog).One(into), "backlog",
		"abandoned leases that expire just before the holder's, as when a whole rack dies (not with --endpoints)")
}

// ttlList is the value of --ttl. Its defaults give way to an etcd that grants no TTL so short.
type ttlList struct {
	values []time.Duration
	flags  *pflag.FlagSet
}

func defaultTTLs(ttls ...time.Duration) ttlList { return ttlList{values: ttls} }

func (l *ttlList) bind(flags *pflag.FlagSet) {
	l.flags = flags
	flags.Var(option.TTL.List(&l.values), "ttl", "time to live of the sessions' leases, in whole seconds; the default is raised to the shortest that etcd grants")
}

func (l *ttlList) resolve(ctx context.Context, setup runner.Setup) ([]time.Duration, error) {
	if l.flags != nil && l.flags.Changed("ttl") {
		return l.values, nil
	}
	shortest, err := shortestTTL(ctx, setup)
	var ttls []time.Duration
	for _, ttl := range l.values {
		ttls = append(ttls, max(ttl, shortest))
	}
	return slices.Compact(ttls), err
}

// shortestTTL is one and a half election timeouts, rounded up. Only somebody else's etcd has to be asked.
func shortestTTL(ctx context.Context, setup runner.Setup) (time.Duration, error) {
	if len(setup.Target.Endpoints) == 0 {
		return (setup.Target.Conditions.Election()*3/2 + time.Second - 1).Truncate(time.Second), nil
	}
	l, err := setup.Lab()
	if err != nil {
		return 0, err
	}
	shortest, err := l.ShortestTTL(ctx)
	if err != nil {
		return 0, runner.CannotMeasure(err)
	}
	return shortest, nil
}
