package locks_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/etcdlab/etcdlab/election"
	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

// An entry waits until it holds the rig's name in some way, and returns the way to leave.
type entry func(rig) (leave func() error, err error)

func enterBy(kind newLock) entry {
	return func(r rig) (func() error, error) {
		held, err := kind(r.session(), r.name).Acquire(r.ctx)
		return func() error { return held.Release(r.ctx) }, err
	}
}

func (r rig) stockSession(options ...concurrency.SessionOption) *concurrency.Session {
	s := must.Get(concurrency.NewSession(r.session().Client(), options...))
	r.Cleanup(s.Orphan)
	return s
}

func enterByMutex(r rig) (func() error, error) {
	mutex := concurrency.NewMutex(r.stockSession(), r.name)
	return func() error { return mutex.Unlock(r.ctx) }, mutex.Lock(r.ctx)
}

func enterByElection(r rig) (func() error, error) {
	lead, err := election.New(r.session(), r.name).Campaign(r.ctx, "candidate")
	return func() error { return lead.Resign(r.ctx) }, err
}

// takeTurns has each enter in turn. It wants the next to wait for as long as the one before holds, and no longer.
func (r rig) takeTurns(entries ...entry) {
	leave := must.Get(entries[0](r))
	for _, enter := range entries[1:] {
		next := libtest.Go(r.ctx, func(context.Context) (func() error, error) { return enter(r) })
		next.StaysBlocked(r)
		next.StaysBlocked(r)
		libtest.Is(r, leave(), nil)
		leave = must.Get(next.Wait())
	}
	libtest.Is(r, leave(), nil)
}

// lineUp has each join the queue in turn, behind one holder.
func (r rig) lineUp(entries ...entry) (calls []*libtest.Call[func() error]) {
	for i, enter := range entries {
		calls = append(calls, libtest.Go(r.ctx, func(context.Context) (func() error, error) { return enter(r) }))
		r.awaitKeys(i + 2)
	}
	return calls
}

func TestEveryKindExcludesEveryOther(t *testing.T) {
	t.Parallel()
	entries := map[string]entry{"mutex": enterByMutex, "election": enterByElection}
	for name, kind := range kindsByName {
		entries[name] = enterBy(kind)
	}
	for a, first := range entries {
		for b, second := range entries {
			if a < b {
				t.Run(a+"/"+b, func(t *testing.T) {
					t.Parallel()
					r := newRig(t, queue)
					r.takeTurns(first, second, first)
					r.awaitKeys(0)
				})
			}
		}
	}
}

func TestHandoffsLeaveOtherKindsOfKeyAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, queue)
	leave := must.Get(enterBy(queue)(r))
	calls := r.lineUp(enterBy(queue), enterByMutex, enterBy(queue), enterBy(valued), enterBy(queue), enterByElection, enterBy(queue))
	for i, call := range calls {
		libtest.Is(t, leave(), nil)
		leave = must.Get(call.Wait())
		if kv := must.Get(r.outside.Get(r.ctx, r.contenders()[0].Key)).Kvs[0]; i%2 == 1 && kv.Version != 1 {
			t.Errorf("key %s was overwritten with %q", kv.Key, kv.Value)
		}
	}
}

func TestMutexOnTheSameLeaseIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, queue)
	s := r.session()
	libtest.Is(t, concurrency.NewMutex(r.stockSession(concurrency.WithLease(s.Lease())), r.name).Lock(r.ctx), nil)
	if _, err := queue(s, r.name).Acquire(r.ctx); err == nil || !strings.Contains(err.Error(), "lease of its own") {
		t.Errorf("got %v", err)
	}
	r.awaitKeys(1)
}

func TestContenders(t *testing.T) {
	t.Parallel()
	r := newRig(t, queue)
	must.Get(r.outside.Put(r.ctx, r.name+"/data", ""))
	first := r.acquire(r.reader())
	r.acquire(r.reader())
	for i, enter := range []entry{enterBy(valued), enterByMutex, enterBy(reader), enterBy(queue)} {
		libtest.Go(r.ctx, func(context.Context) (func() error, error) { return enter(r) })
		r.awaitKeys(i + 3)
	}
	var got []string
	for _, c := range r.contenders() {
		got = append(got, fmt.Sprintf("%v %v %s", c.Holds, c.Shared, c.Value))
	}
	want := []string{"true true ", "true true ", "false false a value", "false false ", "false true ", "false false "}
	if !slices.Equal(got, want) || r.contenders()[0].Token != first.Token() {
		t.Errorf("got %q, want %q", got, want)
	}
}

// lastRelease is the commit whose locks a service may still be running on some of its hosts.
const lastRelease = "a64ca4e"

func TestUpgradeHostByHost(t *testing.T) {
	libtest.Long(t)
	dir := t.TempDir()
	build := exec.Command("sh", "-ec", `git -C .. archive -o "$2/old.tar" "$1"; cp -R testdata/released "$2/old"; cd "$2"; tar -xf old.tar; go build -o released ./old`,
		"sh", lastRelease, dir)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("cannot build the release %s from git's history; in a shallow clone, run git fetch --unshallow: %v\n%s", lastRelease, err, output)
	}
	old := func(kind string) entry {
		return func(r rig) (func() error, error) {
			cmd := exec.CommandContext(r.ctx, filepath.Join(dir, "released"), r.outside.Endpoints()[0], kind, r.name)
			cmd.Stderr = os.Stderr
			input, output := must.Get(cmd.StdinPipe()), must.Get(cmd.StdoutPipe())
			libtest.Is(r, cmd.Start(), nil)
			_, err := bufio.NewReader(output).ReadString('\n')
			return func() error { _ = input.Close(); return cmd.Wait() }, err
		}
	}
	for _, pair := range [][2]string{
		{"queue", "queue"}, {"queue", "valued"}, {"writer", "queue"}, {"writer", "reader"}, {"reader", "queue"}, {"cas", "cas"}, {"cas", "queue"},
	} {
		t.Run("old "+pair[0]+", new "+pair[1], func(t *testing.T) {
			t.Parallel()
			before, after := old(pair[0]), enterBy(kindsByName[pair[1]])
			r := newRig(t, queue)
			r.takeTurns(before, after, before, after)
			r.awaitKeys(0)
		})
	}
	// The two versions write their hand-offs differently, and each gets some of the other's here.
	t.Run("one queue", func(t *testing.T) {
		t.Parallel()
		r, next := newRig(t, queue), enterBy(queue)
		leave := must.Get(next(r))
		calls := r.lineUp(next, old("queue"), next, next, old("queue"), old("writer"), next, old("writer"), old("queue"), next)
		for i, call := range calls {
			for _, later := range calls[i:min(i+2, len(calls))] {
				later.StaysBlocked(t)
			}
			libtest.Is(t, leave(), nil)
			leave = must.Get(call.Wait())
		}
		libtest.Is(t, leave(), nil)
		r.awaitKeys(0)
	})
}
