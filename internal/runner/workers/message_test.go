package workers

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
)

// The manual's sizes for a long run come from this test's log.
func TestResultOfALongRunOfTheMostWorkersFitsInAMessage(t *testing.T) {
	if testing.Short() {
		t.Skip("records a million waits")
	}
	t.Parallel()
	random, waits := rand.New(rand.NewPCG(1, 1)), history.NewDurations()
	for range 1_000_000 { // They are spread from a microsecond to an hour, which is far wider than a real run's.
		must.Do(waits.Record(time.Duration(1000 * math.Pow(3.6e9, random.Float64()))))
	}
	result := report.Result{Distributions: map[string]report.Distribution{"wait": must.Get(waits.Distribution())}}
	for _, count := range []int{0, Max} {
		for i := range count {
			result.Workers = append(result.Workers, report.WorkerShare{
				Worker: i + 1, Host: fmt.Sprintf("etcdlab-%05x", random.IntN(1<<20)), Operations: random.Int64N(1e6),
				Elapsed: random.Float64(), Waited: random.Float64(), Longest: random.Float64(),
			})
		}
		size := len(must.Get(new(Group).encode(message{Body: must.Get(json.Marshal(result))})))
		if t.Logf("a histogram and %d shares take %d bytes", count, size); size > maxMessage/10 {
			t.Error("that leaves too little room")
		}
	}
}
