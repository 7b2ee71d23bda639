package benchlocks

import (
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/runner/load"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/subject/subjecttest"
)

func TestMain(m *testing.M) { subjecttest.Main(m) }

func TestRequestCountsMatchTheServersOwn(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, 1)
	for _, name := range []string{"cas", "queue", "mutex"} {
		ctx, trial := labtest.Context(t), &runner.Trial{Sandbox: labtest.SandboxOn(t, l), Rand: rand.New(rand.NewPCG(1, 1))}
		var meter wire.Meter
		var progressRequests atomic.Int64 // A watch that is silent for a while asks whether its member is still there.
		var unanswered atomic.Int64       // A call that its client gave up on may or may not have reached etcd.
		hook := wire.Join(meter.Hook, func(m wire.Message) error {
			switch body := m.Body.(type) {
			case *pb.TxnRequest, *pb.RangeRequest:
				unanswered.Add(1)
			case *pb.TxnResponse, *pb.RangeResponse:
				unanswered.Add(-1)
			case *pb.WatchRequest:
				if body.GetProgressRequest() != nil {
					progressRequests.Add(1)
				}
			}
			return nil
		})
		before := served(t, l)
		pace := load.Pace{Threads: 5, Iterations: 4}
		script := Script{
			Lock: subject.BuiltIn().Named(name), Pace: pace, TTL: time.Minute, Hold: time.Millisecond, Backoff: subject.DefaultBackoff,
			Names: 1, Sessions: 5, Connections: 2,
		}
		threads := must.Get(script.open(ctx, trial, hook))
		must.Get(threads.takeTurns(ctx, pace))

		var metered wire.Requests
		labtest.Eventually(t, name+"'s counts agree with the server's", func() bool {
			for kind, count := range meter.Take() {
				metered[kind] += count
			}
			after := served(t, l)
			since := func(method string) int64 { return after[method] - before[method] }
			// etcd counts a watch stream's messages together, and the stream's end as one more. That
			// end can overtake a cancellation, so watches are known only within bounds.
			unseenTxns, unseenGets := metered[wire.Txn]-since("Txn"), metered[wire.Get]-since("Range")
			return min(unseenTxns, unseenGets) >= 0 && unseenTxns+unseenGets <= unanswered.Load() &&
				metered[wire.PutKey] == since("Put") && metered[wire.Delete] == since("DeleteRange") &&
				metered[wire.Watch] <= since("Watch") && since("Watch") <= metered[wire.Watch]+metered[wire.WatchCancel]+progressRequests.Load()+since("Watch streams")
		})
		if metered.Total() < 20 {
			t.Errorf("%s: only %d requests for 20 acquisitions", name, metered.Total())
		}
		if err := trial.Close(); err != nil {
			t.Fatal(err)
		}
	}
}

// served returns how many messages etcd says that it has received, and on how many streams, by method.
func served(t *testing.T, l *lab.Lab) map[string]int64 {
	t.Helper()
	response := must.Get(http.Get("http://" + l.Endpoints()[0] + "/metrics"))
	defer response.Body.Close()
	counts := map[string]int64{}
	line := regexp.MustCompile(`grpc_server_(msg_received|started)_total\{grpc_method="(\w+)",grpc_service="etcdserverpb.*\} (\d+)`)
	for _, match := range line.FindAllStringSubmatch(string(must.Get(io.ReadAll(response.Body))), -1) {
		name := match[2]
		if match[1] == "started" {
			name += " streams"
		}
		counts[name] = must.Get(strconv.ParseInt(match[3], 10, 64))
	}
	return counts
}
