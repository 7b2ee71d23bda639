package history_test

import (
	"slices"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/history"
	"github.com/etcdlab/etcdlab/report"

	"github.com/etcdlab/etcdlab/internal/clock"
)

// orderly writes 1 to 20 in turn and reads each back, by instant 300.
func orderly() (traffic history.Traffic, stored map[int64]bool) {
	stored = map[int64]bool{}
	for value := int64(1); value <= 20; value++ {
		at := clock.Instant(10 * value)
		traffic = append(traffic, history.Op{Write: true, Value: value, Sent: at, Answered: at + 1}, history.Op{Value: value, Sent: at + 2, Answered: at + 3})
		stored[value] = true
	}
	return traffic, stored
}

func TestLinearizable(t *testing.T) {
	t.Parallel()
	start, _ := orderly()
	failed := history.Op{Write: true, Value: 99, Sent: 300}
	read := func(value int64, at clock.Instant) history.Op {
		return history.Op{Value: value, Sent: at, Answered: at + 1}
	}
	for name, c := range map[string]struct {
		then history.Traffic
		want report.Verdict
	}{
		"stale read":                 {history.Traffic{read(19, 300)}, report.Violated},
		"value from nowhere":         {history.Traffic{read(99, 300)}, report.Violated},
		"failed read":                {history.Traffic{{Sent: 300}}, report.Held},
		"another register":           {history.Traffic{{Register: 1, Sent: 300, Answered: 301}}, report.Held},
		"failed write never lands":   {history.Traffic{failed, read(20, 400)}, report.Held},
		"failed write lands late":    {history.Traffic{failed, read(20, 400), read(99, 500)}, report.Held},
		"failed write is taken back": {history.Traffic{failed, read(99, 400), read(20, 500)}, report.Violated},
	} {
		if got := slices.Concat(start, c.then).Linearizable(time.Minute); got.Verdict != c.want {
			t.Errorf("%s: %+v", name, got)
		}
	}
	if got := start[:4].Linearizable(time.Minute); got.Verdict != report.Unknown {
		t.Errorf("four operations: %+v", got)
	}
}

func TestNoLostWrite(t *testing.T) {
	t.Parallel()
	traffic, all := orderly()
	traffic = append(traffic, history.Op{Write: true, Value: 99, Sent: 300}) // never acknowledged
	_, lacking := orderly()
	delete(lacking, 7)
	for want, stored := range map[report.Verdict]map[string]map[int64]bool{
		report.Held: {"m1": all, "m2": all}, report.Violated: {"m1": all, "m2": lacking}, report.Unknown: {},
	} {
		if got := traffic.NoLostWrite(stored); got.Verdict != want {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
}

func TestOutageEndsWithTheFirstWriteThatGetsThrough(t *testing.T) {
	t.Parallel()
	write := func(sent, answered clock.Instant) history.Op {
		return history.Op{Write: true, Sent: sent, Answered: answered}
	}
	traffic := history.Traffic{
		write(1, 9000), // before the fault
		write(100, 101), write(100, 7100), write(200, 0), write(200, 7200), {Sent: 250, Answered: 251}, write(300, 0), write(400, 450), write(500, 0),
	}
	if from, to, ok := traffic.Outage(100); from != 200 || to != 450 || !ok {
		t.Errorf("from %d to %d", from, to)
	}
	if _, _, ok := traffic.Outage(500); ok {
		t.Error("an outage that never ended has a length")
	}
}

func TestOnlyARevokedLeaseExcusesTwoHolders(t *testing.T) {
	t.Parallel()
	const second = clock.Instant(time.Second)
	expired := history.Holder{TTL: 5 * time.Second, Renewed: second, Deleted: 6 * second}
	late, revoked := expired, expired
	late.Overlapped = true
	revoked.Overlapped, revoked.Deleted = true, 2*second
	for name, c := range map[string]struct {
		holders           history.Holders
		leases, exclusion report.Verdict
		allRevoked        bool
	}{
		"told in time": {history.Holders{{}, expired}, report.Held, report.Held, false},
		"told late":    {history.Holders{late}, report.Held, report.Violated, false},
		"revoked":      {history.Holders{expired, revoked}, report.Violated, report.Violated, true},
		"both":         {history.Holders{revoked, late}, report.Violated, report.Violated, false},
	} {
		exclusion, allRevoked := c.holders.MutualExclusion()
		if leases := c.holders.LeasesKept(); leases.Verdict != c.leases || exclusion.Verdict != c.exclusion || allRevoked != c.allRevoked {
			t.Errorf("%s: %+v, %+v, etcd's doing: %v", name, leases, exclusion, allRevoked)
		}
	}
}
