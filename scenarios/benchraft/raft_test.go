package benchraft

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/etcdlab/etcdlab/internal/bench"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/runner/runnertest"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/internal/subject/subjecttest"
	"github.com/etcdlab/etcdlab/report"
)

func runRaft(t *testing.T, s *experiment, args ...string) report.File {
	return runnertest.Run(t, labtest.Start(t, 3), s, args...)
}

func TestSomebodysClusterAndAVeryLongTTLAreRefused(t *testing.T) {
	if _, err := runnertest.Plan(t, newRaft(subject.BuiltIn()), lab.Config{Endpoints: []string{"127.0.0.1:1"}}); !errors.Is(err, lab.ErrNotOurs) {
		t.Errorf("for somebody's cluster, got error %v", err)
	}
	if _, err := runnertest.Plan(t, newRaft(subject.BuiltIn()), lab.Config{Members: 3}, "--ttl=3m"); err == nil || !strings.Contains(err.Error(), "at most 2m") {
		t.Errorf("for a TTL of three minutes, got error %v", err)
	}
}

func TestOnlyFaultsThatSilenceTheLeaderWaitForAnElection(t *testing.T) {
	var got []string
	for _, f := range Faults {
		if f.LosesLeader() {
			got = append(got, f.String())
		}
	}
	if slices.Sort(got); !slices.Equal(got, []string{"freeze", "isolate", "kill", "stall-disk"}) {
		t.Errorf("got %v", got)
	}
}

func TestHungDiskUpgradeAndPowerCutHaveEveryFigureAndCheck(t *testing.T) {
	if testing.Short() {
		t.Skip("a rolling restart takes half a minute")
	}
	t.Parallel()
	faults := "rolling-restart,restart-all"
	if fault.StallDisk.Needs.Check(lab.Config{Members: 3}) == nil {
		faults += ",stall-disk"
	}
	file := runRaft(t, newRaft(subject.BuiltIn()), "--fault="+faults)
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	for _, result := range file.Results {
		if len(result.Checks) != 5 || !(bench.Median(result, "new_terms") >= 1 && bench.Median(result, "catch_up") > 0 && bench.Median(result, "write_outage") > 0) {
			t.Errorf("%s: %+v and %+v", result.Params, result.Metrics, result.Checks)
		}
	}
}

func TestLocksAndWritesOutliveEtcdsLeader(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts a cluster for each fault, and waits for several TTLs")
	}
	t.Parallel()
	file := runRaft(t, newRaft(subject.BuiltIn()))
	runnertest.ExpectOutcome(t, file, report.AsExpected)
	result := file.Results[0]
	// No follower stands for election within 800 ms, and the successor adds a second to every lease.
	if outage, overstay := bench.Median(result, "write_outage"), bench.Median(result, "dead_holder_overstay"); !(outage > 0.5 && overstay > 1.5) {
		t.Errorf("an outage of %v s and an overstay of %v s are too short for an election", outage, overstay)
	}
	if result.Params["members"] != "3" || strings.Count(result.Facts["leaders"][0], "→") != 1 || !(bench.Median(result, "catch_up") > 0) {
		t.Errorf("got %+v", result)
	}
	if !slices.ContainsFunc(result.Timelines[0].Spans, func(s report.Span) bool { return s.Kind == report.SpanFault && s.To-s.From >= 7 }) {
		t.Errorf("the timeline does not show the fault: %+v", result.Timelines)
	}
}

// sloppyClient reads from its member's own copy, and leaves out part of every tenth write.
func sloppyClient() lab.Option {
	var writes atomic.Int64
	return lab.Dial(grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, request, reply any,
		conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		if read, ok := request.(*pb.RangeRequest); ok {
			read.Serializable = true
		}
		if txn, ok := request.(*pb.TxnRequest); ok && writes.Add(1)%10 == 0 {
			request = &pb.TxnRequest{Success: txn.Success[:1]} // the register, without its receipt
		}
		return invoke(ctx, method, request, reply, conn, options...)
	}))
}

func TestBrokenClientsAndLocksFailTheChecksOfAnOutage(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for locks that never settle")
	}
	t.Parallel()
	s := newRaft(subject.BuiltIn())
	s.script.Ours, s.script.LoadOptions = subjecttest.Catalogue().Named("careless"), []lab.Option{sloppyClient()}
	result := runRaft(t, s, "--fault=isolate").Results[0]
	for _, check := range []string{"linearizable", "no_lost_write", "mutual_exclusion"} {
		if got := result.Checks[check]; got.Outcome() != report.Finding {
			t.Errorf("%s is %+v; unfinished: %q", check, got, result.Unfinished)
		}
	}
	if !(bench.Median(result, "lost_updates_unfenced") > 0) {
		t.Error("two holders at once lost no update, even without fencing")
	}
	runnertest.ExpectCheck(t, result, "no_lost_update", report.Held)
}
