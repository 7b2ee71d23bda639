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
	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/client/recipe"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/internal/must"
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

// costlyRig returns a rig on a cluster of its own, with keys enough to make a write costly.
func costlyRig(t *testing.T, config lab.Config) rig {
	if testing.Short() {
		t.Skip("it keeps a core busy for longer than a TTL")
	}
	r := newRig(t, labtest.Open(t, config))
	t.Cleanup(r.cluster.ExpectOutage())
	r.ctx = t.Context() // Each wait is bounded by the work that the test asks for.
	r.ok(cost.Populate(r.ctx, r.admin, "ballast", 0, 20_000, 0))
	return r
}

// mostRounds is within etcd's limit of 128 operations along any path of a transaction.
const mostRounds = 119

// costlyWrite also sorts all the ballast 8 times in each of its rounds. Only the member that is asked does that
// work, since the others skip reads. It may time out, and goes on all the same.
func (r rig) costlyWrite(client *clientv3.Client, rounds int) {
	sorting := clientv3.OpGet("ballast", clientv3.WithPrefix(), clientv3.WithSort(clientv3.SortByValue, clientv3.SortDescend), clientv3.WithLimit(1))
	round := clientv3.OpTxn(nil, slices.Repeat([]clientv3.Op{sorting}, 8), nil)
	_, _ = client.Txn(r.ctx).Then(append(slices.Repeat([]clientv3.Op{round}, rounds), clientv3.OpPut("costly", ""))...).Commit()
}

// etcd applies one write at a time, and a linearizable request waits for all before it. A recent etcd's renewals do not.
func TestHoldsOutlastACostlyWrite(t *testing.T) {
	r := costlyRig(t, lab.Config{})
	ours, stock := r.tenant(recipe.Ours), r.tenant(recipe.Stock)
	for rounds := 2; ; {
		began := time.Now()
		r.costlyWrite(r.admin, rounds)
		labtest.Eventually(t, "etcd has applied the write", func() bool {
			_, err := r.admin.Get(r.ctx, "costly")
			return err == nil
		})
		took := time.Since(began)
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

// A leader that is behind with its log goes on renewing a lease that the other members know to be gone.
// Stock's holder then holds beside its successor for as long as that lasts, which ours must not.
func TestHolderOnABackloggedLeaderIsToldOfItsLoss(t *testing.T) {
	if version := must.Get(labtest.Shared().Describe(labtest.Context(t))).Version; version < "3.7" {
		t.Skip("before 3.7 a costly write holds up the followers too, so the leader cannot be held up alone")
	}
	// holdOnLeader returns our hold through the leader alone, whose backlog then begins, and a client of a follower.
	holdOnLeader := func(r rig, leader *lab.Member) (recipe.Hold, *clientv3.Client) {
		client := r.client(lab.Via(leader.Endpoint))
		hold := r.held(r.open(recipe.Ours.On(client), ttl).Lock(r.ctx, r.name))
		before := leader.Status(r.ctx).Committed
		go r.costlyWrite(client, mostRounds)
		follower := r.cluster.Followers(leader)[0]
		labtest.Eventually(r, "a follower has applied the write", func() bool { return follower.Status(r.ctx).Applied > before })
		return hold, r.client(lab.Via(follower.Endpoint))
	}
	t.Run("its lease is revoked", func(t *testing.T) {
		r := costlyRig(t, lab.Config{Members: 3})
		hold, follower := holdOnLeader(r, must.Get(r.cluster.Leader(r.ctx)))
		lease := must.Get(follower.Get(r.ctx, r.name, clientv3.WithPrefix())).Kvs[0].Lease
		must.Get(follower.Revoke(r.ctx, clientv3.LeaseID(lease)))
		if outlastTTL(); hold.Err() == nil {
			t.Error("the holder still trusts a lease that was revoked over a TTL ago")
		}
	})
	t.Run("the leader is cut off, and slow to step down", func(t *testing.T) {
		r := costlyRig(t, lab.Config{Members: 3, Partitions: true})
		leader := r.cluster.Members()[0]
		r.ok(leader.SetElectionTimeout(8 * time.Second))
		must.Get(leader.Kill())
		must.Get(leader.Restart(r.ctx))
		if must.Get(r.cluster.Leader(r.ctx)) != leader {
			must.Get(r.cluster.MoveLeader(r.ctx, leader))
		}
		hold, follower := holdOnLeader(r, leader)
		rival := kinds["stock's mutex"](r, follower)
		isolated := libtest.Go(r.ctx, leader.Isolate)
		labtest.Eventually(t, "the rival enters", func() bool {
			ctx, cancel := context.WithTimeout(r.ctx, 20*time.Second)
			defer cancel()
			_, err := rival(ctx)
			return err == nil
		})
		if hold.Err() == nil {
			t.Error("two hold the lock")
		}
		must.Get(isolated.Wait())
	})
}
