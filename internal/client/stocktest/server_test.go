package stocktest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/cost"
	"github.com/etcdlab/etcdlab/internal/client/recipe"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
)

// onlyReads reports whether etcd runs a transaction outside Raft, and reads keys in it.
func onlyReads(txn *pb.TxnRequest) bool {
	ops := slices.Concat(txn.GetSuccess(), txn.GetFailure())
	return len(ops) > 0 && !slices.ContainsFunc(ops, func(op *pb.RequestOp) bool { return op.GetRequestRange() == nil })
}

// etcd 3.5.0 to 3.5.4 panic if a read-only transaction is cancelled while it runs (etcd-io/etcd#14110). A
// process that exits cancels its calls, so the only safe number of them is stock's, which is none.
func TestContendersDoNotCrashAnOldEtcd(t *testing.T) {
	t.Parallel()
	cluster := labtest.Start(t, 1)
	for _, name := range []string{"stock's mutex", "lock", "election", "writer", "reader", "cas"} {
		r := newRig(t, cluster)
		var stop context.CancelFunc
		r.ctx, stop = context.WithCancel(r.ctx)
		defer stop()
		defer context.AfterFunc(cluster.Healthy(), stop)()

		var risky atomic.Int64
		tap := lab.Tap(func(m wire.Message) error {
			if txn, _ := m.Body.(*pb.TxnRequest); onlyReads(txn) {
				risky.Add(1)
			}
			return nil
		})
		contenders := []contender{kinds["writer"](r, r.client(tap))} // Readers need somebody to wait for.
		if name != "reader" {
			contenders = nil
		}
		for len(contenders) < 10 {
			contenders = append(contenders, kinds[name](r, r.client(tap)))
		}
		r.together(len(contenders), func(i int) error {
			for turn := range 4 {
				limit := time.Minute
				if turn == 2 { // Each gives up once, at some point of its wait.
					limit = time.Duration(i*i+1) * time.Millisecond
				}
				ctx, cancel := context.WithTimeout(r.ctx, limit)
				hold, err := contenders[i](ctx)
				if cancel(); err == nil {
					time.Sleep(30 * time.Millisecond)
					err = hold.Release(r.ctx)
				}
				if err != nil && turn != 2 {
					return errors.Join(fmt.Errorf("%s: %w", name, err), context.Cause(cluster.Healthy()))
				}
			}
			return nil
		})
		if n := risky.Load(); n > 0 {
			t.Errorf("%s sent %d read-only transactions", name, n)
		}
	}
}

// etcd applies one write at a time, and a linearizable request waits for all before it. A recent etcd's renewals do not.
func TestHoldsOutlastACostlyWrite(t *testing.T) {
	if testing.Short() {
		t.Skip("it keeps a core busy for longer than a TTL")
	}
	r := newRig(t, labtest.Start(t, 1))
	defer r.cluster.ExpectOutage()()
	r.ctx = t.Context() // Each wait below is bounded by the work that it asks for.
	r.ok(cost.Populate(r.ctx, r.admin, "ballast", 0, 20_000, 0))
	ours, stock := r.tenant(recipe.Ours), r.tenant(recipe.Stock)

	// stall makes one write that also sorts all the ballast 8 times in each of its rounds, and returns how long that took.
	stall := func(rounds int) time.Duration {
		sorting := clientv3.OpGet("ballast", clientv3.WithPrefix(), clientv3.WithSort(clientv3.SortByValue, clientv3.SortDescend), clientv3.WithLimit(1))
		round := clientv3.OpTxn(nil, slices.Repeat([]clientv3.Op{sorting}, 8), nil)
		began := time.Now()
		_, _ = r.admin.Txn(r.ctx).Then(append(slices.Repeat([]clientv3.Op{round}, rounds), clientv3.OpPut("costly", ""))...).Commit() // It may time out.
		labtest.Eventually(t, "etcd has applied the write", func() bool {
			_, err := r.admin.Get(r.ctx, "costly")
			return err == nil
		})
		return time.Since(began)
	}
	const mostRounds = 119 // etcd allows 128 operations along any path.
	for rounds := 2; ; {
		took := stall(rounds)
		if t.Logf("%d rounds held etcd up for %v", rounds, took); took > ttl+time.Second {
			break
		}
		if rounds == mostRounds {
			t.Fatal("no write is costly enough on this machine")
		}
		rounds = min(int(float64(rounds)*1.5*ttl.Seconds()/took.Seconds())+1, mostRounds)
	}
	time.Sleep(2 * time.Second) // Leases that ran out meanwhile are revoked only now.
	r.keepsWhatStockKeeps(ours, stock)
}
