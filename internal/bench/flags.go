package bench

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/bench/option"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/words"
)

// The limits that several benchmarks put on their flags.
const (
	MaxConnections = 1000
	MaxRate        = 1_000_000
	ShortestLoad   = 100 * time.Millisecond
)

// ErrShortLoad refuses a --duration below ShortestLoad.
var ErrShortLoad = errors.New("so short a trial proves nothing; use --duration 100ms or more")

// LockFlags adds --lock and --driver.
func LockFlags(flags *pflag.FlagSet, locks *subject.Selection) {
	locks.Flags(flags, "lock", "measure any of "+words.And(locks.Names())+"; mutex is etcd's own")
}

// PhaseFlag adds --phase.
func PhaseFlag(flags *pflag.FlagSet, into *[]Phase) {
	flags.Var(option.OneOf(AtRandom, AtRenewal).List(into), "phase",
		"strike at a random moment (random), or just after a renewal, which is the worst case (renewal)")
}

// TTLs is the value of --ttl. Its defaults give way to an etcd that grants no TTL so short.
type TTLs struct {
	values []time.Duration
	flags  *pflag.FlagSet
}

// DefaultTTLs returns a --ttl with these defaults.
func DefaultTTLs(ttls ...time.Duration) TTLs { return TTLs{values: ttls} }

// Bind adds --ttl.
func (l *TTLs) Bind(flags *pflag.FlagSet) {
	l.flags = flags
	flags.Var(option.TTL.List(&l.values), "ttl", "give the sessions' leases this TTL, in whole seconds; the default is raised to the shortest that etcd grants")
}

// Shortest returns the least of the TTLs that were given, or 0 if none was.
func (l *TTLs) Shortest() time.Duration {
	if l.flags == nil || !l.flags.Changed("ttl") {
		return 0
	}
	return slices.Min(l.values)
}

// Resolve returns the TTLs that were given, or else the defaults that etcd grants and the subjects accept.
func (l *TTLs) Resolve(ctx context.Context, setup runner.Setup, subjects ...subject.Subject) ([]time.Duration, error) {
	if given := l.Shortest(); given > 0 {
		return l.values, subject.CheckTTL(given, subjects...)
	}
	shortest, err := ShortestTTL(ctx, setup)
	var ttls []time.Duration
	for _, ttl := range l.values {
		ttls = append(ttls, subject.TTL(max(ttl, shortest), subjects...))
	}
	return slices.Compact(ttls), err
}

// ShortestTTL is the least that the target grants. Only somebody else's etcd has to be asked.
func ShortestTTL(ctx context.Context, setup runner.Setup) (time.Duration, error) {
	if len(setup.Target.Endpoints) == 0 {
		return setup.Target.Conditions.ShortestTTL(), nil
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
