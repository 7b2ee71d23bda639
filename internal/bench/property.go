package bench

import (
	"time"

	"github.com/etcdlab/etcdlab/internal/runner"
	"github.com/etcdlab/etcdlab/internal/subject"
	"github.com/etcdlab/etcdlab/report"
)

// The checks of the benchmarks, with what a report says when one fails.
var (
	MutualExclusion = runner.Property{
		Name: "mutual_exclusion", Severity: report.Safety,
		Impact: "Two clients can be inside the lock at once, and overwrite each other's work.",
		Why: "The lock does not test and take its key in one transaction, does not renew its lease, lets two callers on one session share a key, " +
			"or gives out tokens that do not grow.",
		Remedy: "Run etcdlab check on the lock, which tests each of these causes by itself.",
	}
	FIFO = runner.Property{
		Name: "fifo", Severity: report.Liveness,
		Impact: "A client can wait without bound while later ones get the lock.",
		Why:    "Waiters race for the lock, instead of each waiting for the key that was created before its own.",
		Remedy: "Order the waiters by the create revisions of their keys. A driver whose lock promises no order should not claim fifo.",
	}
	SingleLeader = runner.Property{
		Name: "single_leader", Severity: report.Safety,
		Impact: "Two clients act as the leader at once.",
		Why:    "The leader waits to hear from etcd that its lease is gone, which a paused or cut-off client hears too late.",
		Remedy: "Step down by the client's own clock, one TTL after the last acknowledged renewal was sent, as etcdlab's election does.",
	}
	SuccessorOrder = runner.Property{
		Name: "successor_order", Severity: report.Liveness,
		Impact: "Nobody can tell which candidate will lead next, and one may never lead.",
		Why:    FIFO.Why, Remedy: FIFO.Remedy,
	}
	NoLostUpdate = runner.Property{
		Name: "no_lost_update", Severity: report.Safety,
		Impact: "A holder that was paused overwrites its successor's work, and no error shows it.",
		Why:    "The resource had not yet seen a higher token when the stale write came, or does not check tokens.",
		Remedy: "Send a token that grows with each holder along with every read and write, and have the resource refuse older ones, as locks.Guard does.",
	}
	Converges = runner.Property{
		Name: "converges", Severity: report.Liveness,
		Impact: "Clients send requests to instances that are gone, or overlook new ones.",
		Why:    "A watcher missed a change, or etcd was too busy to deliver it in time.",
		Remedy: "Run it again with fewer --watchers. If it still fails, run etcdlab check, whose traps show where a watcher loses changes.",
	}
	CompleteInOrder = runner.Property{
		Name: "complete_in_order", Severity: report.Liveness,
		Impact: "A watcher goes on with an old configuration.",
		Why:    "etcd, or a proxy before it, lost, repeated or reordered an event, or was too busy to deliver it in time.",
		Remedy: "Run it again with fewer --watchers, and without any proxy. If it still fails, look for a newer release of etcd.",
	}
	RepliesTrue = runner.Property{
		Name: "replies_true", Severity: report.Safety,
		Impact: "An acknowledged write is lost or applied twice, or a read returns old data.",
		Why:    "Something between the client and etcd caches or repeats requests, or another program writes under etcdlab's prefix.",
		Remedy: "Run it again without any proxy, and with a --prefix that nothing else uses.",
	}
)

// OrderNotShown is why the order of a client that fails subject.Client.ShowsOrder is left out.
const OrderNotShown = "the wire does not show when its waiters join the queue, because they use TLS or etcd's own Lock or Campaign call"

// LeaveOutOrder is for a subject without the ability FIFO. It says nothing for a built-in one, to
// which nobody can add a queue.
func LeaveOutOrder(t *runner.Trial, s subject.Subject, order runner.Property) {
	if len(s.Flags) > 0 {
		t.LeaveOut(order.Name, "it does not promise an order; a driver of a lock that queues can claim the ability fifo")
	}
}

// DeliveryLimit is how late a change may reach a watcher before it counts as lost, on an etcd with no added delays.
const DeliveryLimit = 10 * time.Second
