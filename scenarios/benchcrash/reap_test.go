package benchcrash

import (
	"testing"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/bench/benchtest"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/report"
)

func TestOnlyAReapedHolderWithLeaseFilesIsReplacedBeforeItsLeaseCouldExpire(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for a long TTL")
	}
	t.Parallel()
	file := benchtest.Run(t, Command, "--lock=queue,mutex", "--ttl=8", "--phase=renewal", "--reap")
	if runnertest.ExpectOutcome(t, file, report.AsExpected); len(file.Results) != 4 {
		t.Fatalf("%d results", len(file.Results))
	}
	for _, result := range file.Results {
		reaped := result.Params["lock"] == "queue" && result.Params["reap"] == "true"
		if takeover := bench.Median(result, "takeover"); (takeover < 4) != reaped {
			t.Errorf("%s: takeover after %v s", result.Params, takeover)
		}
	}
}
