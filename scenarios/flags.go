package scenarios

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/etcdlab/etcdlab/internal/option"
)

func lockFlag(flags *pflag.FlagSet, into *[]subjectName) {
	valid := lockFamily.names()
	flags.Var(option.OneOf(valid...).List(into), "lock", "any of "+join(valid, ", ")+"; mutex is etcd's own")
}

func ttlFlag(flags *pflag.FlagSet, into *[]time.Duration) {
	flags.Var(option.TTL.List(into), "ttl", "time to live of the sessions' leases, in whole seconds")
}
