package history

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/report"
)

func at(seconds float64) clock.Instant { return clock.Instant((1000 + seconds) * float64(time.Second)) }

func renewal(who string, lease int64, seconds float64, ttl int64) Message {
	request, reply := &pb.LeaseKeepAliveRequest{ID: lease}, &pb.LeaseKeepAliveResponse{ID: lease, TTL: ttl}
	return Message{who, at(seconds), wire.Message{Body: reply, Request: request, Sent: at(seconds)}}
}

func acknowledged(who string, seconds float64, revision int64) Message {
	return Message{who, at(seconds), wire.Message{Body: &pb.PutResponse{Header: &pb.ResponseHeader{Revision: revision}}, Request: &pb.PutRequest{}, Sent: at(seconds)}}
}

func every(seconds float64) (moments []clock.Instant) {
	for moment := 10.0; moment < 11; moment += seconds {
		moments = append(moments, at(moment))
	}
	return moments
}

// handOver is a sound record: A holds from 1 s to 4 s, and B, which waits from 2 s, holds until 9 s.
func handOver() *Record {
	return &Record{
		TTL: 2 * time.Second, Recovery: 10 * time.Second, Tokens: true, TellsLoss: true, Prefix: "p/", End: at(30),
		Calls: []Call{
			{Who: "A", Name: "p/lock", Asked: at(1), Returned: at(1), HeldUntil: at(4), Releasing: at(4), Released: at(4), Token: 2, AskedAtRevision: 1, ReturnedAtRevision: 2},
			{Who: "B", Name: "p/lock", Asked: at(2), Returned: at(4.1), HeldUntil: at(9), Releasing: at(9), Released: at(9), Token: 3, AskedAtRevision: 2, ReturnedAtRevision: 4},
		},
		Keys: []KeyLife{
			{Key: "p/lock/a", Owner: "A", Lease: 1, Put: at(1), Gone: at(4.05), Revision: 2, GoneRevision: 4},
			{Key: "p/lock/b", Owner: "B", Lease: 2, Put: at(2), Gone: at(9.05), Revision: 3, GoneRevision: 5},
		},
		Messages: []Message{acknowledged("A", 1, 2), acknowledged("B", 2, 3), renewal("A", 1, 2, 2), renewal("B", 2, 3, 2)},
	}
}

func TestStoryGivesALengthToAFaultButNotToADeath(t *testing.T) {
	r := handOver()
	r.Calls[0].HeldUntil, r.Calls[0].Releasing = at(8), at(8)
	r.Faults = []Fault{{Who: "A", What: "is cut off", From: at(2), To: at(3)}, {Who: "A", Effect: Kills, What: "is killed", From: at(3), To: at(9)}}
	lines, _ := r.Tell(Judge(r)[0])
	for _, want := range []string{"  1.00 s  A is cut off, for 1.00 s", "  2.00 s  A is killed"} {
		if !slices.Contains(lines, want) {
			t.Errorf("%q is not in %q", want, lines)
		}
	}
}

func TestJudgeNamesEachBrokenPromiseAndExcusesWhatNoClientCanPrevent(t *testing.T) {
	struck := func(r *Record, who string, effect Effect, from, to float64) {
		r.Faults = append(r.Faults, Fault{Who: who, Effect: effect, What: "is struck", From: at(from), To: at(to)})
	}
	aStays := func(r *Record, until float64) { r.Calls[0].HeldUntil, r.Calls[0].Releasing = at(until), at(until) }
	bStuck := func(r *Record) {
		r.Calls[1], r.Keys[1].Gone = Call{Who: "B", Name: "p/lock", Asked: at(2), AskedAtRevision: 2}, 0
	}
	aWakesLate := func(token int64) func(*Record) {
		return func(r *Record) {
			struck(r, "A", Freezes, 1.01, 6)
			r.Calls[0].Returned, r.Calls[0].Token, r.Calls[0].ReturnedAtRevision = at(6), token, 6
			aStays(r, 6.1)
			r.Keys[1].Revision, r.Keys[1].GoneRevision, r.Calls[1].Token, r.Calls[1].ReturnedAtRevision = 5, 7, 5, 5
		}
	}
	// A's key is taken, it puts another, and it never says that it has lost.
	aPutsAgain := func(r *Record) {
		struck(r, "A", Takes, 4, 4.1)
		aStays(r, 8)
		r.Polled, r.Keys = true, append(r.Keys, KeyLife{Key: "p/lock/a2", Owner: "A", Lease: 3, Put: at(4.1), Gone: at(8), Revision: 5, GoneRevision: 6})
	}
	aRevokes := func(r *Record, seconds float64) {
		reply := &pb.LeaseRevokeResponse{Header: &pb.ResponseHeader{Revision: 4}}
		r.Messages = append(r.Messages, Message{"A", at(seconds), wire.Message{Body: reply, Request: &pb.LeaseRevokeRequest{ID: 1}, Sent: at(seconds)}})
	}
	for name, test := range map[string]struct {
		change func(*Record)
		want   string
	}{
		"a hand-over":               {func(*Record) {}, ""},
		"a holder that is cut off":  {func(r *Record) { struck(r, "A", Disrupts, 2.1, 6); aStays(r, 4.5) }, "exclusion/late-notice"},
		"one that cannot be told":   {func(r *Record) { struck(r, "A", Disrupts, 2.1, 6); aStays(r, 4.5); r.TellsLoss = false }, "exclusion/never-told"},
		"a frozen holder":           {func(r *Record) { struck(r, "A", Freezes, 2.1, 6); aStays(r, 6.5) }, ""},
		"one that goes on for good": {func(r *Record) { struck(r, "A", Freezes, 2.1, 6); aStays(r, 8.9) }, "notice/late-notice"},
		"a revoked lease":           {func(r *Record) { struck(r, "A", Takes, 4, 4.1); aStays(r, 5) }, ""},
		"a release that then deletes nothing": {func(r *Record) {
			struck(r, "A", Takes, 4, 4.1)
			aStays(r, 5)
			reply := &pb.DeleteRangeResponse{Header: &pb.ResponseHeader{Revision: 4}}
			r.Messages = append(r.Messages, Message{"A", at(5), wire.Message{Body: reply, Request: &pb.DeleteRangeRequest{Key: []byte("p/lock/a")}, Sent: at(4.04)}})
		}, ""},
		"a revocation that follows the loss":  {func(r *Record) { struck(r, "A", Takes, 4, 4.1); aStays(r, 4.2); aRevokes(r, 4.04) }, ""},
		"a service that resigns and leads on": {func(r *Record) { r.Calls[0].HeldUntil = at(5); aRevokes(r, 4.04) }, "exclusion/resigns-early"},
		"one that wins again unseen":          {func(r *Record) { aPutsAgain(r); r.Calls = r.Calls[:1] }, ""},
		"one that only campaigns again":       {aPutsAgain, "notice/late-notice"},
		"one that is still starting":          {func(r *Record) { bStuck(r); r.Calls[1].Starting = 25 * time.Second }, ""},
		"one that moves its key to a new lease": {func(r *Record) {
			grant := func(lease int64, seconds float64) Message {
				return Message{"B", at(seconds), wire.Message{Body: &pb.LeaseGrantResponse{ID: lease, TTL: 2}, Request: &pb.LeaseGrantRequest{}, Sent: at(seconds)}}
			}
			r.Keys[1].Lease, r.Messages = 4, append(r.Messages, grant(2, 2), renewal("B", 2, 7, 2), grant(4, 8))
		}, ""},
		"one whose second key is overwritten": {func(r *Record) {
			r.Calls[1].Lost, r.Calls[1].HeldUntil = at(8), at(8)
			r.Keys = append(r.Keys, KeyLife{Key: "p/lock/leader", Owner: "B", Lease: 2, Put: at(4.1), Gone: at(7), Revision: 4, GoneRevision: 5, Overwritten: true})
		}, "tenure/unconditional-write"},
		"a lease that etcd ends early": {func(r *Record) {
			struck(r, "", Disrupts, 3, 4.1)
			aStays(r, 5)
			r.Messages = append(r.Messages, renewal("A", 1, 3.9, 2))
		}, ""},
		"a revocation that is ignored": {func(r *Record) {
			struck(r, "A", Takes, 4, 4.1)
			aStays(r, 8)
			r.Messages = append(r.Messages, renewal("A", 1, 5, 0))
		}, "notice/ignored-expiry"},
		"a deletion that is missed": {func(r *Record) {
			struck(r, "A", Takes, 4, 4.1)
			aStays(r, 8)
			r.Messages = append(r.Messages, renewal("A", 1, 5, 2))
		}, "notice/unwatched-key"},
		"a waiter that enters on errors": {func(r *Record) { struck(r, "B", Disrupts, 3.1, 6); r.Calls[1].Returned = at(3.5) }, "exclusion/fails-open"},
		"one that says lost at once": {func(r *Record) {
			struck(r, "B", Disrupts, 3.1, 6)
			r.Calls[1].Returned, r.Calls[1].HeldUntil, r.Calls[1].ReturnedAtRevision = at(3.5), at(3.5), 3
		}, "exclusion/fails-open"},
		"a waiter whose key was taken": {func(r *Record) {
			struck(r, "B", Takes, 2.5, 2.6)
			r.Keys[1].Gone, r.Calls[1].Returned, r.Calls[1].HeldUntil, r.Calls[1].Releasing = at(2.55), at(3), at(3.5), at(3.5)
		}, "exclusion/fails-open"},
		"one that then reads, and enters": {func(r *Record) {
			struck(r, "B", Takes, 2.5, 2.6)
			r.Keys[1].Gone, r.Calls[1].Returned, r.Calls[1].HeldUntil, r.Calls[1].Releasing = at(2.55), at(3), at(3.5), at(3.5)
			r.Messages = append(r.Messages, acknowledged("B", 2.9, 9))
		}, "exclusion/dead-waiter"},
		"what follows a put with no condition": {func(r *Record) {
			r.Keys[0].Overwritten, r.Keys[0].GoneRevision, r.Calls[1].Token = true, 3, 1
		}, "tokens/unconditional-write"},
		"two readers":                   {func(r *Record) { aStays(r, 5); r.Calls[0].Shared, r.Calls[1].Shared = true, true }, ""},
		"a token that repeats":          {func(r *Record) { r.Calls[1].Token = 1 }, "tokens/token-does-not-grow"},
		"a winner that wakes late":      {aWakesLate(2), ""},
		"one that then reads its token": {aWakesLate(6), "tokens/late-token"},
		"a waiter that is blocked by its other call": {func(r *Record) {
			bStuck(r)
			r.Keys, r.Calls = r.Keys[:1], append(r.Calls, Call{Who: "B", Name: "p/other", Asked: at(1), Returned: at(1), HeldUntil: r.End})
		}, "progress/blocked-in-process"},
		"a waiter that sleeps on":  {bStuck, "progress/hung-call"},
		"a fault that still lasts": {func(r *Record) { bStuck(r); struck(r, "B", Disrupts, 3, 25) }, ""},
		"a key that stays":         {func(r *Record) { bStuck(r); r.Keys[0].Gone = 0 }, "clean-up/left-by-release"},
		"a lease that outlives": {func(r *Record) {
			struck(r, "B", Kills, 9, 9.1)
			r.Messages = append(r.Messages, renewal("B", 2, 15, 2))
		}, "clean-up/orphan-renewer"},
		"an idle session":        {func(r *Record) { r.Messages = append(r.Messages, renewal("A", 1, 29, 2)) }, ""},
		"an error with no fault": {func(r *Record) { r.Calls[1].Err = errors.New("timed out") }, "tenure/gives-up"},
		"an error under a fault": {func(r *Record) { r.Calls[1].Err = errors.New("timed out"); struck(r, "B", Disrupts, 3, 4) }, ""},
		"retries with a pause":   {func(r *Record) { struck(r, "B", Disrupts, 10, 13); r.Faults[0].Refused = every(0.02) }, ""},
		"retries with none":      {func(r *Record) { struck(r, "B", Disrupts, 10, 13); r.Faults[0].Refused = every(0.005) }, "restraint/hot-retry"},
	} {
		r := handOver()
		test.change(r)
		var got []string
		for _, f := range Judge(r) {
			got = append(got, f.Promise.Name+"/"+f.Cause.Name)
			lines, timeline := r.Tell(f)
			if len(lines) == 0 || strings.Contains(strings.Join(lines, ""), r.Prefix) ||
				!slices.ContainsFunc(timeline.Spans, func(s report.Span) bool { return s.Kind == report.SpanHarm }) {
				t.Errorf("%s is told as %q, with %+v", name, lines, timeline)
			}
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
