package status

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/locks"
)

type events struct {
	fixture
	heard chan Event
}

func (f fixture) watch(name, prefix string) events {
	e := events{f, make(chan Event, 1000)}
	go func() {
		_ = Watch(f.ctx, f.client, name, prefix, func(event Event) error {
			e.heard <- event
			return nil
		})
	}()
	return e
}

// expect takes one event for each text, which its line must contain, and returns the last.
func (e events) expect(texts ...string) (last Event) {
	e.Helper()
	for _, text := range texts {
		var err error
		if last, err = await.Receive(e.ctx, e.heard); err != nil || !strings.Contains(last.Text(), text) || strings.Contains(last.Text(), "secret") {
			e.Fatalf("got %q (%v), want %q", last.Text(), err, text)
		}
	}
	return last
}

func heldBy(lease clientv3.LeaseID) string { return "held by lease " + LeaseText(lease) }

func TestWatchReportsEachChangeOfHolder(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	e := f.watch(f.name, "")
	e.expect("free")
	f.put(f.name+"-sibling", "", f.lease())
	first, second := f.mutex(f.name), f.mutex(f.name)
	if got := e.expect(heldBy(first)); got.Vacant != nil {
		t.Errorf("it cannot know for how long the lock was vacant: %s", got.Text())
	}
	must.Get(f.client.Revoke(f.ctx, first))
	e.expect(heldBy(second) + ", vacant for 0.000s")
	began := time.Now()
	must.Get(f.client.Revoke(f.ctx, second))
	e.expect("free")

	const pause = 100 * time.Millisecond
	time.Sleep(pause)
	f.put(f.name+"/data", "", 0)
	third := f.mutex(f.name)
	e.expect("no known holder", fmt.Sprintf("blocked by %q, 1 waiting", f.name+"/data"))
	must.Get(f.client.Delete(f.ctx, f.name+"/data"))
	if got := e.expect(heldBy(third)); *got.Vacant < pause.Seconds() || *got.Vacant > time.Since(began).Seconds()+0.001 {
		t.Errorf("got %s", got.Text())
	}
	must.Get(f.client.Revoke(f.ctx, third))
	e.expect("free")

	// Not even the shortest hold is lost, and a lock of two keys is one change.
	s := f.ours()
	for range 20 {
		must.Do(must.Get(locks.NewCAS(s, f.name, 0).Acquire(f.ctx)).Release(f.ctx))
	}
	for range 20 {
		e.expect(heldBy(s.Lease())+", vacant for", "free")
	}
}

func TestWatchOfManyNamesFindsNewOnes(t *testing.T) {
	t.Parallel()
	for _, whole := range []bool{false, true} {
		f := newFixture(t)
		prefix := f.sandbox.Prefix
		if whole {
			f, prefix = fixtureOn(t, labtest.Start(t, 1)), ""
		}
		f.put(f.name+"3/data", "secret", 0)
		f.watch("", prefix).expect("No lock is in use")
		old, single := f.mutex(f.name), f.lease()
		e := f.watch("", prefix)
		e.expect(f.name + "  " + heldBy(old))
		f.put(f.name+"2", "secret", single)
		e.expect(f.name + "2  " + heldBy(single))
		f.mutex(f.name + "3")
		e.expect(f.name + "3  blocked by")
		f.register(f.name+"4", "secret:1")
		e.expect(f.name + "4  1 instance")
		must.Get(f.client.Revoke(f.ctx, old))
		e.expect(f.name + "  free")
	}
}

func TestWatchSaysWhatItDoesNotFollow(t *testing.T) {
	t.Parallel()
	f := fixtureOn(t, labtest.Start(t, 1))
	f.put("/locks/job", "secret", f.lease())
	f.watch("job", "").expect("/locks/job", "no known holder")

	shared := f.lease()
	putMany(f.ctx, f.client, 30, func(i int) clientv3.Op {
		return clientv3.OpPut(fmt.Sprint(f.name, i), "secret", clientv3.WithLease(shared))
	})
	f.watch("", f.name).expect("30 keys")
}

func TestWatchReadsANameAfreshWhenItBecomesAQueue(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.put(f.name+"/data", "secret", 0)
	e, single := f.watch("", f.sandbox.Prefix), f.lease()
	e.expect("No lock is in use")
	f.put(f.name, "secret", single)
	must.Get(f.client.Revoke(f.ctx, single))
	f.mutex(f.name)
	e.expect(heldBy(single), "free", "blocked by")
}

func TestWatchGoesOnThroughAnOutage(t *testing.T) {
	t.Parallel()
	for _, compact := range []bool{false, true} {
		t.Run(fmt.Sprint("compact=", compact), func(t *testing.T) {
			t.Parallel()
			f := fixtureOn(t, labtest.Start(t, 1))
			link, watching := must.Get(f.sandbox.Link()), f
			watching.client = libtest.PlainClient(t, link.Endpoints())
			first, second, third := f.mutex(f.name), f.mutex(f.name), f.mutex(f.name)
			e := watching.watch(f.name, "")
			e.expect(heldBy(first))

			link.Stall()
			e.expect("does not answer")
			must.Get(f.client.Revoke(f.ctx, first))
			last := must.Get(f.client.Revoke(f.ctx, second)).Header.Revision
			missed := heldBy(second) + ", 1 waiting, heard late"
			if compact {
				must.Get(f.client.Compact(f.ctx, last))
				missed = "may have been missed"
			}
			link.Resume()
			e.expect("answers again", missed, heldBy(third)+", heard late")
			must.Get(f.client.Revoke(f.ctx, third))
			e.expect("free")
		})
	}
}

func TestWatchEndsWhenItsOutputFails(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	libtest.Is(t, Watch(f.ctx, f.client, f.name, "", func(Event) error { return context.DeadlineExceeded }), context.DeadlineExceeded)
	if f.ctx.Err() != nil {
		t.Error("it went on")
	}
}
