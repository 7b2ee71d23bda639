package stocktest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/crypto/bcrypt"

	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/client/recipe"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

// secured returns a rig on a cluster of its own that wants passwords, which are cheap to check.
func secured(t *testing.T, config lab.Config) rig {
	config.Passwords, config.BcryptCost = true, bcrypt.MinCost
	return newRig(t, labtest.Open(t, config))
}

// withEachToken runs a test with simple tokens and with JWTs.
func withEachToken(t *testing.T, test func(rig)) {
	for name, lifetime := range map[string]time.Duration{"simple": 0, "jwt": time.Hour} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(secured(t, lab.Config{TokenTTL: lifetime}))
		})
	}
}

// user adds the user app, with a role of the same name that may read and write only under the prefixes.
func (r rig) user(prefixes ...string) lab.Option {
	const name = "app"
	must.Get(r.admin.RoleAdd(r.ctx, name))
	for _, prefix := range prefixes {
		must.Get(r.admin.RoleGrantPermission(r.ctx, name, prefix, clientv3.GetPrefixRangeEnd(prefix), clientv3.PermissionType(clientv3.PermReadWrite)))
	}
	must.Get(r.admin.UserAdd(r.ctx, name, "secret"))
	must.Get(r.admin.UserGrantRole(r.ctx, name, name))
	return libtest.As(&clientv3.AuthConfig{Username: name, Password: "secret"})
}

// Any change of a user or a role makes etcd refuse every JWT that it issued before.
func TestAnUnrelatedUserIsAdded(t *testing.T) {
	t.Parallel()
	withEachToken(t, func(r rig) {
		login := r.user(r.name)
		ours, stock := r.tenant(recipe.Ours, login), r.tenant(recipe.Stock, login)
		next := r.open(recipe.Ours.On(r.client(login)), ttl)
		waiter := libtest.Go(r.ctx, func(ctx context.Context) (recipe.Hold, error) { return next.Lock(ctx, r.name+"/ours-lock") })
		// While the revision moves, an idle client has no reason to read, which would get it a new token.
		writeFor := func(d time.Duration) {
			writer := r.root()
			for range d / (500 * time.Millisecond) {
				must.Get(writer.Put(r.ctx, "elsewhere", ""))
				time.Sleep(500 * time.Millisecond)
			}
		}
		writeFor(ttl / 2)
		must.Get(r.admin.UserAdd(r.ctx, "newcomer", "secret"))
		writeFor(ttl + 1500*time.Millisecond)
		r.keeps(ours, stock)

		waiter.StaysBlocked(r)
		if err := stock["lock"].Release(r.ctx); err != nil {
			r.Logf("this etcd takes no more writes from stock's client either: %v", err)
			return
		}
		r.ok(ours["lock"].Release(r.ctx))
		r.ok(r.held(waiter.Wait()).Release(r.ctx))
	})
}

func TestHoldsOutliveTheirJWTs(t *testing.T) {
	libtest.Long(t)
	r := secured(t, lab.Config{TokenTTL: 3 * time.Second})
	login := r.user(r.name)
	ours, stock := r.tenant(recipe.Ours, login), r.tenant(recipe.Stock, login)
	outlastTTL()
	outlastTTL()
	r.keeps(ours, stock)
}

// A recent etcd refuses to renew a lease with a key that the user may not write, and ends the whole stream of renewals.
func TestPermissionForOneOfTenLocksIsWithdrawn(t *testing.T) {
	libtest.Long(t)
	withEachToken(t, func(r rig) {
		var prefixes []string
		for i := range 10 {
			prefixes = append(prefixes, fmt.Sprint(r.name, i))
		}
		login := r.user(prefixes...)
		holds := map[string][]recipe.Hold{}
		for name, library := range libraries {
			process := library.On(r.client(login))
			for _, prefix := range prefixes {
				holds[name] = append(holds[name], r.held(r.open(process, ttl).Lock(r.ctx, prefix+name)))
			}
		}
		const withdrawn = 3
		must.Get(r.admin.RoleRevokePermission(r.ctx, "app", prefixes[withdrawn], clientv3.GetPrefixRangeEnd(prefixes[withdrawn])))
		outlastTTL()
		outlastTTL()

		lost := map[string]int{}
		for name, holds := range holds {
			for i, hold := range holds {
				if i != withdrawn && hold.Err() != nil {
					lost[name]++
				}
			}
		}
		if r.Logf("of the other 9, we lost %d and stock %d", lost["ours"], lost["stock"]); lost["ours"] > 0 {
			r.Fail()
		}
		if r.name = prefixes[withdrawn] + "ours"; r.keys() == 0 && holds["ours"][withdrawn].Err() == nil {
			r.Error("the lock whose permission was withdrawn is gone, and its holder does not know")
		}
	})
}

// etcd 3.4 and early releases of 3.5 do not check the permissions of a nested transaction.
func TestForbiddenNameAmongBusyCallersIsRefused(t *testing.T) {
	t.Parallel()
	r := secured(t, lab.Config{})
	allowed := "allowed/"
	login := r.user(allowed)
	for name, library := range libraries {
		s := r.open(library.On(r.client(login)), libtest.LongTTL)
		var refused atomic.Bool
		r.together(64, func(caller int) error {
			if caller == 0 {
				defer refused.Store(true)
				for i := range 6 {
					enter := []recipe.Entry{recipe.Lock, recipe.Campaign}[i%2]
					if _, err := enter(s, r.ctx, fmt.Sprint(r.name, i)); !errors.Is(err, rpctypes.ErrPermissionDenied) {
						return fmt.Errorf("%s asked for a forbidden name, and got error %v", name, err) //nolint:errorlint // it may be nil
					}
				}
			}
			for caller > 0 && !refused.Load() {
				if err := recipe.Lock.Turn(r.ctx, s, fmt.Sprint(allowed, caller), 0); err != nil {
					return err
				}
			}
			return nil
		})
		if keys := r.keys(); keys > 0 {
			t.Errorf("%s wrote %d forbidden keys", name, keys)
		}
	}
}

// Over its quota, etcd 3.4 refuses even a transaction that writes nothing.
func TestHoldsOfALimitedUserOutlastAFullEtcd(t *testing.T) {
	t.Parallel()
	r := secured(t, lab.Config{Quota: 1 << 20})
	login := r.user(r.name)
	ours, stock := r.tenant(recipe.Ours, login), r.tenant(recipe.Stock, login)
	labtest.Eventually(t, "etcd is full", func() bool {
		_, err := r.admin.Put(r.ctx, "ballast", strings.Repeat("x", 128<<10))
		return errors.Is(err, rpctypes.ErrNoSpace)
	})
	outlastTTL()
	r.keeps(ours, stock)
}

// Each entry costs every member an fsync.
func TestIdleSessionOfALimitedUserAddsNothingToTheRaftLog(t *testing.T) {
	t.Parallel()
	r := secured(t, lab.Config{})
	login := r.user(r.name)
	for name, library := range libraries {
		r.ok(recipe.Lock.Turn(r.ctx, r.open(library.On(r.client(login)), ttl), r.name+name, 0))
	}
	entries := func() (n uint64) {
		labtest.Eventually(t, "the member tells its status", func() bool {
			n = r.cluster.Members()[0].Status(r.ctx).Committed
			return n > 0
		})
		return n
	}
	time.Sleep(ttl / 2) // A first renewal may log in.
	before := entries()
	time.Sleep(ttl)
	if added := entries() - before; added > 0 {
		t.Errorf("the log grew by %d entries", added)
	}
}
