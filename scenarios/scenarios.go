// Package scenarios lists the benchmarks. Each folder beneath it holds all of the command that it is named after.
package scenarios

import (
	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/scenarios/benchcrash"
	"github.com/etcdlab/etcdlab/scenarios/benchdiscovery"
	"github.com/etcdlab/etcdlab/scenarios/benchfailover"
	"github.com/etcdlab/etcdlab/scenarios/benchfencing"
	"github.com/etcdlab/etcdlab/scenarios/benchkv"
	"github.com/etcdlab/etcdlab/scenarios/benchlocks"
	"github.com/etcdlab/etcdlab/scenarios/benchraft"
	"github.com/etcdlab/etcdlab/scenarios/benchwatch"
)

// Benches are the subcommands of "etcdlab bench".
var Benches = []bench.Command{
	benchlocks.Command, benchcrash.Command, benchfencing.Command, benchfailover.Command,
	benchraft.Command, benchdiscovery.Command, benchwatch.Command, benchkv.Command,
}
