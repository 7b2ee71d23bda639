package stocktest_test

import (
	"context"
	"fmt"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.etcd.io/etcd/client/v3/naming/endpoints"

	"github.com/etcdlab/etcdlab/election"
	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/client/recipe"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/locks"
)

// A spelling is how another library names its key under a lock's name, given its lease.
type spelling func(lease int64) string

var spellings = map[string]spelling{
	"decimal":     func(lease int64) string { return fmt.Sprint(lease) }, // as npm's etcd3 does
	"upper case":  func(lease int64) string { return fmt.Sprintf("%X", lease) },
	"padded":      func(lease int64) string { return fmt.Sprintf("%020x", lease) },
	"uuid":        func(int64) string { return "6f1c0f0e-8a5b-4c57-9d0a-3b1e2f7c9a44" },
	"host name":   func(int64) string { return "worker-3.example.com:8080" },
	"other lease": func(lease int64) string { return fmt.Sprintf("%x", lease+1) },
	"empty":       func(int64) string { return "" },
}

// foreigner joins the queue as another library would, and returns its way out.
func (r rig) foreigner(spell spelling) (leave func()) {
	lease := must.Get(r.admin.Grant(r.ctx, 600)).ID
	must.Get(r.admin.Put(r.ctx, r.name+"/"+spell(int64(lease)), "foreigner", clientv3.WithLease(lease)))
	return func() { must.Get(r.admin.Revoke(r.ctx, lease)) }
}

func TestEveryKindWaitsForAnotherLibrarysKey(t *testing.T) {
	t.Parallel()
	each(t, kinds, func(r rig, kind kind) {
		enter := kind(r, r.client())
		for name, spell := range spellings {
			r.Run(name, func(t *testing.T) {
				leave := r.foreigner(spell)
				waiter := libtest.Go(r.ctx, enter)
				defer func() {
					leave()
					r.ok(r.held(waiter.Wait()).Release(r.ctx))
				}()
				waiter.StaysBlocked(t)
			})
		}
	})
}

// A holder may wake the next of its own kind directly, which must not skip whoever is in between.
func TestHandOffDoesNotSkipAnotherLibrarysKey(t *testing.T) {
	t.Parallel()
	queued := map[string]kind{"stock": kinds["stock's mutex"], "lock": kinds["lock"], "writer": kinds["writer"], "election": kinds["election"]}
	each(t, queued, func(r rig, kind kind) {
		for _, name := range []string{"decimal", "uuid"} {
			join := func() *libtest.Call[recipe.Hold] {
				ahead := r.keys()
				call := libtest.Go(r.ctx, kind(r, r.client()))
				libtest.AwaitKeys(r, r.admin, r.name, ahead+1)
				return call
			}
			ahead := []*libtest.Call[recipe.Hold]{join(), join(), join()}
			leave := r.foreigner(spellings[name])
			behind := join()
			for _, call := range ahead {
				r.ok(r.held(call.Wait()).Release(r.ctx))
			}
			behind.StaysBlocked(r)
			leave()
			r.ok(r.held(behind.Wait()).Release(r.ctx))
		}
	})
}

func TestAnotherLibrarysLeaderIsSeen(t *testing.T) {
	t.Parallel()
	each(t, spellings, func(r rig, spell spelling) {
		defer r.foreigner(spell)()
		client := r.client()
		stock := concurrency.NewElection(libtest.StockSession(r, client, libtest.LongTTL), r.name)
		want := must.Get(stock.Leader(r.ctx)).Kvs[0]

		for leader, err := range election.Observe(r.ctx, client, r.name) {
			if err != nil || leader.Value != string(want.Value) || int64(leader.Token) != want.CreateRevision {
				r.Errorf("Observe gave %+v and error %v, where stock names %q", leader, err, want.Value)
			}
			break
		}
		if listed := must.Get(locks.Contenders(r.ctx, client, r.name)); len(listed) != 1 || !listed[0].Holds {
			r.Errorf("Contenders gave %+v, and not the holder", listed)
		}
		_, err := locks.New(r.session(client), r.name).TryAcquire(r.ctx)
		libtest.Is(r, err, locks.ErrBusy)
	})
}

// The documented way to use an endpoints.Manager is to name each key after its address, which may have slashes.
func TestInstancesAreFoundHoweverTheirKeysAreSpelt(t *testing.T) {
	t.Parallel()
	each(t, libraries, func(r rig, library recipe.Library) {
		manager := must.Get(endpoints.NewManager(r.admin, r.name))
		instances := map[string]string{
			"pod-1": "10.0.0.1:80", "[::1]:80": "[::1]:80", "http://10.0.0.2:80": "http://10.0.0.2:80", "unix:///run/api.sock": "unix:///run/api.sock",
		}
		for key, addr := range instances {
			r.ok(manager.AddEndpoint(r.ctx, r.name+"/"+key, endpoints.Endpoint{Addr: addr}))
		}
		if got := r.firstList(r.ctx, library.On(r.client())); got != len(instances) {
			r.Errorf("found %d of %d instances", got, len(instances))
		}
	})
}

// firstList returns how many instances a follower of the rig's name finds at first.
func (r rig) firstList(ctx context.Context, p recipe.Process) int {
	r.Helper()
	for instances, err := range p.Follow(ctx, r.name) {
		r.ok(err)
		return instances
	}
	r.Fatal("the follower ended without a list")
	return 0
}
