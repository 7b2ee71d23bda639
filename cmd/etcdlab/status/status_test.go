package status

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
	"unicode"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	recipe "go.etcd.io/etcd/client/v3/experimental/recipes"
	"go.etcd.io/etcd/client/v3/naming/endpoints"

	"github.com/etcdlab/etcdlab/election"
	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/locks"
)

func (f fixture) acquire(l locks.Lock) <-chan struct{} {
	return f.join(func() error {
		_, err := l.Acquire(f.ctx)
		return err
	})
}

// The libraries themselves are the oracle: in any mix, exactly those that status calls holders get in.
func TestHoldersAreThoseThatTheLibrariesLetIn(t *testing.T) {
	t.Parallel()
	for seed := range uint64(16) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			f, random := newFixture(t), rand.New(rand.NewPCG(seed, 1))
			entered := map[int64]<-chan struct{}{}
			for i := range 4 {
				stock, ours := f.stock(), f.ours()
				switch random.IntN(8) {
				case 0:
					f.put(fmt.Sprint(f.name, "/data", i), "x", 0)
				case 1:
					f.mutex(f.name + "/nested")
				case 2:
					entered[int64(stock.Lease())] = f.join(func() error { return concurrency.NewMutex(stock, f.name).Lock(f.ctx) })
				case 3:
					entered[int64(stock.Lease())] = f.join(recipe.NewRWMutex(stock, f.name).Lock)
				case 4, 5:
					entered[int64(stock.Lease())] = f.join(recipe.NewRWMutex(stock, f.name).RLock)
				case 6:
					entered[int64(ours.Lease())] = f.acquire(locks.New(ours, f.name))
				case 7:
					entered[int64(ours.Lease())] = f.acquire(locks.NewRW(ours, f.name).Reader())
				}
			}
			l := f.read(f.name)
			if len(l.Holders)+len(l.Waiters) != len(entered) || l.State == Free {
				t.Fatalf("there are %d contenders:\n%s", len(entered), l.Text())
			}
			for _, c := range l.Holders {
				if _, err := await.Receive(f.ctx, entered[c.lease]); err != nil {
					t.Errorf("%s does not hold:\n%s", c.Key, l.Text())
				}
			}
			_ = await.Sleep(f.ctx, ttl/200) // A waiter that could enter has by then.
			for _, c := range l.Waiters {
				if await.Closed(entered[c.lease]) {
					t.Errorf("%s holds:\n%s", c.Key, l.Text())
				}
			}
		})
	}
}

func TestALockOfOneKey(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.put(f.name+"-sibling", "", f.lease())
	f.expect(f.name, Free, nil, nil)

	s := f.ours()
	held := must.Get(locks.NewCAS(s, f.name, 0).Acquire(f.ctx))
	if l := f.expect(f.name, Held, leases{s.Lease()}, nil); len(l.Others)+len(l.Trouble) > 0 || l.Holders[0].TTL != 60 {
		t.Errorf("got\n%s", l.Text())
	}
	must.Do(held.Release(f.ctx))

	lease := f.lease()
	f.put(f.name, "node-1", lease)
	expectText(t, f.expect(f.name+"/", Held, leases{lease}, nil).Text(), "node-1", "600s")
	mutex := f.mutex(f.name)
	expectText(t, f.expect(f.name, Held, leases{mutex, lease}, nil).Text(), "do not exclude each other")

	f.put(f.name, "data", 0)
	f.expect(f.name, Held, leases{mutex}, nil)
	must.Get(f.client.Revoke(f.ctx, mutex))
	expectText(t, f.expect(f.name, Unknown, leases{0}, nil).Text(), "has no lease", "etcdctl --endpoints=etcd:2379 del -- "+f.name+"\n", "Risk")
}

func TestALeasedKeyThatAQueueWaitsForHolds(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	worker, s := f.lease(), f.ours()
	f.put(f.name+"/worker-1", "", worker)
	f.expect(f.name, Unknown, nil, nil)
	f.acquire(locks.New(s, f.name))
	f.expect(f.name, Held, leases{worker}, leases{s.Lease()})
}

func TestTrailingSlashes(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.put(f.name+"/", "a folder's mark", 0)
	f.expect(f.name+"/", Unknown, nil, nil)
	must.Get(f.client.Delete(f.ctx, f.name+"/"))

	slashed := f.mutex(f.name + "/")
	f.expect(f.name+"/", Held, leases{slashed}, nil)
	expectText(t, f.expect(f.name, Held, leases{slashed}, nil).Text(), "so this shows")
	plain := f.mutex(f.name)
	f.expect(f.name+"/", Held, leases{slashed}, nil)
	f.expect(f.name, Blocked, nil, leases{plain})
	must.Get(f.client.Revoke(f.ctx, slashed))
	f.expect(f.name+"/", Held, leases{plain}, nil)
}

func TestWhatBlocksAWaiterIsShown(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	nested := f.mutex(f.name + "/nested")
	f.put(f.name+"/config", "secret", 0)
	f.expect(f.name, Unknown, nil, nil)
	waiter := f.mutex(f.name)
	if text := f.expect(f.name, Blocked, nil, leases{waiter}).Text(); strings.Contains(text, "etcdctl") || strings.Contains(text, "secret") {
		t.Errorf("it offers to break a healthy lock, or shows data:\n%s", text)
	} else {
		expectText(t, text, "blocked 1", fmt.Sprintf("nested name %q", f.name+"/nested"))
	}
	must.Get(f.client.Revoke(f.ctx, nested))
	l := f.expect(f.name, Blocked, nil, leases{waiter})
	if expectText(t, l.Text(), "del -- "+f.name+"/config\n"); l.Waiters[0].BlockedBy != f.name+"/config" {
		t.Errorf("got %+v", l.Waiters)
	}

	// Our election leads behind data, and etcd's does not, but their keys look the same.
	must.Get(f.client.Revoke(f.ctx, waiter))
	s := f.ours()
	must.Get(election.New(s, f.name).Campaign(f.ctx, "a"))
	if l = f.expect(f.name, Unknown, leases{s.Lease()}, nil); !l.Holders[0].Unsure || kinds(l.Findings) != "maybe-blocked" || l.Trouble[0].Command != "" {
		t.Errorf("got\n%s", l.Text())
	}
}

func TestKeysOfUnknownLibraries(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	first, second := f.lease(), f.lease()
	f.put(f.name+"/b", "", first)
	f.put(f.name+"/a", "", second)
	if l := f.expect(f.name, Unknown, nil, nil); len(l.Others) != 2 {
		t.Errorf("got\n%s", l.Text())
	}
	f.put(f.name+"2/f81d4fae-7dec-11d0-a765-00a0c91e6bf6", "", first)
	f.put(f.name+"2/081d4fae-7dec-11d0-a765-00a0c91e6bf6", "", second)
	expectText(t, f.expect(f.name+"2", Held, leases{first}, leases{second}).Text(), "may be locks of their own")

	holder, waiter := f.mutex(f.name+"3"), f.mutex(f.name+"3")
	f.put(fmt.Sprintf("%s3/%x", f.name, holder), "overwritten", 0)
	expectText(t, f.expect(f.name+"3", Held, leases{0}, leases{waiter}).Text(), "has no lease")
}

func TestInstancesDoNotQueue(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.register(f.name, "a:1")
	must.Do(must.Get(endpoints.NewManager(f.client, f.name)).AddEndpoint(f.ctx, f.name+"/b", endpoints.Endpoint{Addr: "b:1"}, clientv3.WithLease(f.lease())))
	if l := f.expect(f.name, Registered, nil, nil); len(l.Instances) != 2 {
		t.Errorf("got\n%s", l.Text())
	}
	s := f.stock()
	must.Do(concurrency.NewElection(s, f.name+"2").Campaign(f.ctx, `{"Addr":"a:1"}`))
	f.expect(f.name+"2", Held, leases{s.Lease()}, nil)
}

func TestALeaseThatNobodyRenews(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		ttl, left int64
		want      bool
	}{{2, 0, false}, {5, 2, false}, {10, 4, false}, {10, 3, true}, {60, 39, false}, {60, 61, false}, {60, 20, true}} {
		if _, got := (Lifetime{c.ttl, &c.left}).overdue(); got != c.want {
			t.Errorf("%+v", c)
		}
	}
	f := newFixture(t)
	dead := must.Get(concurrency.NewSession(f.client, concurrency.WithTTL(9)))
	must.Do(concurrency.NewMutex(dead, f.name).Lock(f.ctx))
	f.mutex(f.name)
	dead.Orphan()
	l := f.read(f.name)
	if len(l.Trouble) > 0 {
		t.Errorf("got\n%s", l.Text())
	}
	labtest.Eventually(t, "the lease is overdue", func() bool {
		_ = await.Sleep(f.ctx, ttl/200)
		l = f.read(f.name)
		return len(l.Trouble) > 0
	})
	expectText(t, l.Text(), "Nobody has renewed", "lease revoke -- "+LeaseText(dead.Lease()), "overlap")
	if got := kinds(f.list(f.name).Findings); got != "not-renewed" {
		t.Errorf("the listing has %q", got)
	}
}

func TestNoValueFailsTheReport(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	lease := f.lease()
	for _, value := range []string{
		`{"pid":1,"started":"2026-03-01T02:00:00+24:00"}`, `{"pid":1,"started":"2026-03-01T02:00:00-23:60"}`, `{"pid":1,"started":"0000-01-01T00:00:00+23:59"}`,
		`{"pid":"1"}`, `{"pid":1e99}`, `null`, "\xff\x00", strings.Repeat("[", 20_000),
	} {
		f.put(f.name, value, lease)
		var back Lock
		must.Do(json.Unmarshal([]byte(must.Get(words.JSON(f.expect(f.name, Held, leases{lease}, nil)))), &back))
		if got := back.Holders[0]; got.Value != value && string(got.ValueBytes) != value {
			t.Errorf("%.50q came back as %.50q", value, got.Value)
		}
	}
}

func TestKeysStayTextAlsoInACommand(t *testing.T) {
	t.Parallel()
	bash, err := exec.LookPath("bash")
	must.Have(t, err == nil, "bash")
	for _, hostile := range []string{"a b", "'; echo x; '", "$(echo x)`echo y`!!", "\x1b[2J\n! fake\t\u202e\u009b", "\xff'\\\\' $HOME", "é*", "\x00"} {
		f := newFixture(t)
		name := f.name + hostile
		f.put(name+"/"+hostile, hostile, 0)
		f.mutex(name)
		l, listing := f.read(name), f.list(f.sandbox.Prefix)
		for _, text := range []string{l.Text(), listing.Text(), must.Get(words.JSON(l))} {
			if strings.Contains(text, "\n! fake") || strings.ToValidUTF8(text, "") != text ||
				strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
				t.Errorf("printed %q", text)
			}
		}
		want := "--endpoints=etcd:2379|del|--|" + name + "/" + hostile + "|"
		if hostile == "\x00" { // No argument can carry it.
			want = ""
		}
		if got := must.Get(exec.Command(bash, "-c", `etcdctl() { printf '%s|' "$@"; }; `+l.Trouble[0].Command).Output()); string(got) != want {
			t.Errorf("%s has the arguments %q", l.Trouble[0].Command, got)
		}
	}
}

func TestManyKeysUnderAName(t *testing.T) {
	libtest.Long(t)
	f := fixtureOn(t, labtest.Start(t, 1))
	fill := func(n int) {
		putMany(f.ctx, f.client, n, func(i int) clientv3.Op { return clientv3.OpPut(fmt.Sprint(f.name, "/0/", i), "") })
	}
	s := f.ours()
	fill(mostKeys - 1)
	must.Get(locks.New(s, f.name).Acquire(f.ctx))
	f.expect(f.name, Held, leases{s.Lease()}, nil)

	fill(mostKeys + 1)
	waiter := f.mutex(f.name)
	expectText(t, f.expect(f.name, Unknown, leases{s.Lease()}, leases{waiter}).Text(), "too many keys", "blocked 1")
	for _, prefix := range []string{"", f.name} {
		if l := f.list(prefix); len(l.Locks) != 1 || l.Locks[0].Waiting != 1 || !l.Locks[0].Holders[0].Unsure {
			t.Errorf("got\n%s", l.Text())
		}
	}
}
