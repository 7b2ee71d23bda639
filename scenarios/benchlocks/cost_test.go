package benchlocks

import (
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/internal/subject"
)

// Stock's waiter opens a watch stream for each wait, and etcd's client logs in for each stream.
func TestCostOfStocksMutex(t *testing.T) {
	t.Parallel()
	l := labtest.Open(t, lab.Config{Passwords: true, BcryptCost: bcrypt.MinCost})
	results := runnertest.Run(t, l, Command.New(subject.BuiltIn()), "--lock=mutex", "--threads=1,3", "--connections=3", "--iterations=5", "--hold=30ms").Results
	if alone, waiting := bench.Median(results[0], "logins"), bench.Median(results[1], "logins"); alone != 0 || !(waiting > 0.5) {
		t.Errorf("%v logins for a free lock, and %v for a busy one", alone, waiting)
	}
	for _, result := range results {
		// A put and a delete each store a key of some 40 bytes, and 33 bytes of etcd's own.
		if bytes := bench.Median(result, "db_bytes"); !(bytes > 160 && bytes < 190) {
			t.Errorf("%s: %v bytes for each acquisition", result.Params, bytes)
		}
		for _, name := range []string{"db_bytes", "logins"} {
			if metric := result.Metrics[name]; !metric.Headline || !metric.Portable {
				t.Errorf("%s: %s does not gate across machines", result.Params, name)
			}
		}
	}
}
