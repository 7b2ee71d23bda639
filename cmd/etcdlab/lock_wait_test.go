package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/etcdlab/etcdlab/internal/lab/link"
	"github.com/etcdlab/etcdlab/internal/must"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
)

// testLock is a lock's name in a sandbox, and a client that looks at its keys.
type testLock struct {
	t        *testing.T
	name     string
	endpoint string
	sandbox  *lab.Sandbox
	client   *clientv3.Client
}

func newTestLock(t *testing.T) testLock {
	sandbox := labtest.Sandbox(t)
	return testLock{t, sandbox.Prefix + "lock", labtest.Shared().Endpoints()[0], sandbox, labtest.Client(t, sandbox)}
}

// behindLink returns the same lock, reached through a link that can be stalled.
func (l testLock) behindLink() (testLock, *link.Link) {
	link := must.Get(l.sandbox.Link())
	l.endpoint = link.Endpoints()[0]
	return l, link
}

func (l testLock) start(script string, flags ...string) *program {
	return start(l.t, slices.Concat([]string{"lock", "--endpoints", l.endpoint}, flags, []string{l.name, "--", "sh", "-c", script})...)
}

// hold returns a run that holds the lock until it gets a signal.
func (l testLock) hold() *program {
	p := l.start(`echo holding >&2; exec sleep 600 # secret-argument`)
	p.awaitMessage("holding")
	return p
}

// queue returns a run that is waiting for the lock.
func (l testLock) queue(script string, flags ...string) *program {
	p := l.start(script, flags...)
	p.awaitMessage("waiting for")
	return p
}

func (l testLock) keys() int {
	return int(must.Get(l.client.Get(labtest.Context(l.t), l.name+"/", clientv3.WithPrefix(), clientv3.WithCountOnly())).Count)
}

func (p *program) release() {
	_ = p.Process.Signal(os.Interrupt)
	_ = p.Wait()
}

func TestBusyLockExits75AndRunsNothing(t *testing.T) {
	t.Parallel()
	l := newTestLock(t)
	holder := l.hold()
	defer holder.release()
	for _, flag := range []string{"--no-wait", "--wait=0s", "--wait=1ms", "--wait=300ms"} {
		p := l.start("echo ran", flag).expect(exitBusy, "busy", fmt.Sprint("held by pid ", holder.Process.Pid))
		if p.stdout.String() != "" || l.keys() != 1 {
			t.Errorf("%s printed %q and left %d keys", flag, &p.stdout, l.keys())
		}
	}
}

func TestWaitBoundsNeitherConnectingNorTheJob(t *testing.T) {
	t.Parallel()
	l := newTestLock(t)
	for _, flag := range []string{"--no-wait", "--wait=1ns", "--wait=200ms"} {
		if p := l.start("sleep 0.4; exit 7", flag).expect(7); p.stderr.String() != "" {
			t.Errorf("%s on a free lock said %q", flag, &p.stderr)
		}
	}
}

func TestOneOfThreeCopiesOfACronJobRuns(t *testing.T) {
	t.Parallel()
	l := newTestLock(t)
	var copies []*program
	for range 3 {
		copies = append(copies, l.start("echo ran >&2; exec sleep 600", "--no-wait"))
	}
	ran := 0
	for _, p := range copies {
		labtest.Eventually(t, "it runs or gives up", func() bool { return p.stderr.String() != "" })
		if p.stderr.String() == "ran\n" {
			ran++
			defer p.release()
		} else {
			p.expect(exitBusy)
		}
	}
	if ran != 1 {
		t.Errorf("%d copies ran", ran)
	}
}

func TestWaiterSaysOnceWhomItWaitsFor(t *testing.T) {
	t.Parallel()
	l := newTestLock(t)
	holder := l.hold()
	first, second := l.queue("true", "--wait=1m"), l.queue("true")
	holder.release()
	for p, rest := range map[*program]string{first: ")\n", second: ", with 1 more ahead of us\n"} {
		said := p.expect(exitOK, fmt.Sprintf("pid %d on %s", holder.Process.Pid, must.Get(os.Hostname())), rest).stderr.String()
		if strings.Count(said, "\n") != 1 {
			t.Errorf("want one line, got %q", said)
		}
	}
}

func TestWaiterGoesOnThroughAnOutage(t *testing.T) {
	t.Parallel()
	l := newTestLock(t)
	holder := l.hold()
	far, link := l.behindLink()
	waiter := far.queue("exit 7", "--ttl=4")
	link.Stall()
	waiter.awaitMessage("lost its place")
	labtest.Eventually(t, "the waiter's lease expires", func() bool { return l.keys() == 1 })
	link.Resume()
	labtest.Eventually(t, "the waiter is back in the queue", func() bool { return l.keys() == 2 })
	holder.release()
	if said := waiter.expect(7).stderr.String(); strings.Contains(said, "release") || l.keys() != 0 {
		t.Errorf("left %d keys, and said %q", l.keys(), said)
	}
}

func TestWaitThatEndsInAnOutageIsNotCalledBusy(t *testing.T) {
	skipIfShort(t, "waits out --wait and the limits after it")
	t.Parallel()
	l := newTestLock(t)
	defer l.hold().release()
	var waiters []*program
	// One loses its session before the wait is over, and the other does not.
	for _, ttl := range []string{"--ttl=3", "--ttl=60"} {
		far, link := l.behindLink()
		waiters = append(waiters, far.queue("true", "--wait=6s", ttl))
		link.Stall()
	}
	for _, p := range waiters {
		if said := p.expect(exitInconclusive, "etcd does not answer").stderr.String(); strings.Contains(said, "release") {
			t.Errorf("it never held, but said %q", said)
		}
	}
}
