package subject

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/internal/must"
)

// puppet is a copy of a service whose answers the test decides.
type puppet struct {
	*Client
	// status is what its probe gets. With 0, the connection is dropped.
	status, probes atomic.Int64
}

// puppets starts copies of a command, without the rehearsal.
func puppets(t *testing.T, sandbox *lab.Sandbox, command string, count int) (all []*puppet) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		number, err := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/copy"))
		if err != nil {
			return // This is where a redirect leads, and it answers 200.
		}
		p := all[number-1]
		defer p.probes.Add(1)
		status := int(p.status.Load())
		if status == 0 {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Location", "/leader")
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	s := must.Get(parseService("sh -c '"+command+"' {dir} {endpoints}", server.URL+"/{id}", "", 0)).subject
	for range count {
		all = append(all, &puppet{Client: must.Get(s.Open(sandbox.Context(), sandbox, Options{}))})
	}
	return all
}

// answer returns once the puppet's probe has got a status so many times.
func (p *puppet) answer(t *testing.T, status int, times int64) {
	p.status.Store(int64(status))
	until := p.probes.Load() + times + 1
	labtest.Eventually(t, "it has been probed", func() bool { return p.probes.Load() >= until })
}

func (p *puppet) lead(t *testing.T) *Hold {
	p.status.Store(http.StatusOK)
	return must.Get(p.Acquire(labtest.Context(t), p.sandbox.Prefix))
}

const idle = "exec sleep 600"

func TestOnlyAYesMakesATermAndOnlyANoEndsIt(t *testing.T) {
	t.Parallel()
	ctx, a := labtest.Context(t), puppets(t, labtest.Sandbox(t), idle, 1)[0]
	call := a.Begin(ctx, a.sandbox.Prefix)
	for _, status := range []int{0, http.StatusServiceUnavailable, http.StatusFound} {
		if a.answer(t, status, 2); await.Closed(call.Done) {
			t.Fatalf("it leads after status %d", status)
		}
	}
	a.status.Store(http.StatusOK)
	must.Get(await.Receive(ctx, call.Done))

	a.answer(t, 0, 1)
	silent := clock.Now()
	a.answer(t, 0, denials+1)
	if last, ended := call.Hold.LastHeld(); last > silent || ended {
		t.Errorf("silence counted as an answer: it led %v into it, and its term has ended: %v", last.Sub(silent), ended)
	}
	if a.status.Store(http.StatusOK); !must.Get(call.Hold.HeldAfter(ctx, silent)) {
		t.Error("its term did not go on after the silence")
	}
	a.status.Store(http.StatusServiceUnavailable)
	must.Get(call.Hold.AwaitEnd(ctx))
}

func TestAFrozenCopyIsAskedAgainWhenItWakes(t *testing.T) {
	t.Parallel()
	a := puppets(t, labtest.Sandbox(t), idle, 1)[0]
	hold := a.lead(t)
	must.Get(a.Freeze())
	a.answer(t, http.StatusGatewayTimeout, denials+1)
	a.answer(t, http.StatusOK, 1)
	if woke := must.Get(a.Thaw()); !must.Get(hold.HeldAfter(labtest.Context(t), woke)) {
		t.Error("its term ended while it could not answer")
	}
}

func TestServiceMayDeleteOnlyUnderItsName(t *testing.T) {
	t.Parallel()
	a := puppets(t, labtest.Sandbox(t), idle, 1)[0]
	own := a.sandbox.Prefix + "lock"
	for keys, allowed := range map[wire.Keys]bool{{From: own}: true, {From: "/ns/" + own + "/", End: "/ns/" + own + "0"}: true, {From: "/prod"}: false, {From: own, End: "\x00"}: false} {
		txn := &pb.TxnRequest{Success: []*pb.RequestOp{
			{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: []byte(own)}}},
			{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{Key: []byte(keys.From), RangeEnd: []byte(keys.End)}}},
		}}
		if err := a.service.confine(wire.Message{Body: txn}); (err == nil) != allowed {
			t.Errorf("%q: got %v", keys, err)
		}
	}
}

func TestTermsOverlapOnlyIfBothCopiesAreSeenToLead(t *testing.T) {
	t.Parallel()
	ctx, copies := labtest.Context(t), puppets(t, labtest.Sandbox(t), idle, 2)
	a, b := copies[0], copies[1]
	first, second := a.lead(t), b.lead(t)
	if !must.Get(first.HeldAfter(ctx, second.Since)) {
		t.Fatal("two leaders were not seen")
	}
	must.Do(second.Release(ctx))

	// A may lose and win again while it does not answer.
	a.answer(t, 0, 1)
	between := b.lead(t)
	must.Do(between.Release(ctx))
	if a.status.Store(http.StatusOK); must.Get(first.HeldAfter(ctx, between.Since)) {
		t.Error("A is taken to have led while it gave no answer")
	}
}

func TestCopyThatExitsIsStartedAgainAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	sandbox := labtest.Shared().NewSandbox(labtest.Context(t))
	a := puppets(t, sandbox, `(setsid sleep 600 & echo $! >> "$0/daemons"); mkdir "$0/once" || exec sleep 600`, 1)[0]
	dir := a.service.dir
	a.Begin(sandbox.Context(), sandbox.Prefix)
	var daemons []string
	labtest.Eventually(t, "it has been started twice", func() bool {
		text, _ := os.ReadFile(filepath.Join(dir, "daemons"))
		daemons = strings.Fields(string(text))
		return len(daemons) == 2
	})
	must.Do(sandbox.Close())
	for _, pid := range daemons {
		if syscall.Kill(must.Get(strconv.Atoi(pid)), 0) == nil {
			t.Errorf("the daemon %s still runs", pid)
		}
	}
	if _, err := os.Stat(dir); err == nil {
		t.Errorf("%s is still there", dir)
	}
}

func TestFileThatADeadCopyLeftDoesNotLead(t *testing.T) {
	t.Parallel()
	ctx, sandbox := labtest.Context(t), labtest.Sandbox(t)
	s := must.Get(parseService("sh -c '"+idle+"' {endpoints}", "test -e {dir}/leads", "", 0)).subject
	a := must.Get(s.Open(ctx, sandbox, Options{}))
	must.Do(os.WriteFile(filepath.Join(a.service.dir, "leads"), nil, 0o600))
	must.Do(must.Get(a.Acquire(ctx, sandbox.Prefix)).Release(ctx))
	must.Get(a.service.start(sandbox.Prefix))
	if got := a.service.ask(a.service.leading, sandbox.Prefix); got.verdict == yes {
		t.Errorf("after its restart, --leading got %v", got)
	}
}

func TestOrphanThatCannotBeAskedIsNoPass(t *testing.T) {
	if testing.Short() {
		t.Skip("waits out a time limit")
	}
	t.Parallel()
	ctx, a := labtest.Context(t), puppets(t, labtest.Sandbox(t), `sleep 600 & touch "$0/forked"; wait`, 1)[0]
	hold := a.lead(t)
	labtest.Eventually(t, "it has a child", func() bool {
		_, err := os.Stat(filepath.Join(a.service.dir, "forked"))
		return err == nil
	})
	must.Get(a.MainProcess().Kill())
	a.status.Store(0)
	must.Get(hold.AwaitEnd(ctx))
	if err := context.Cause(a.sandbox.Context()); err == nil || !strings.Contains(err.Error(), "cannot tell whether they lead") {
		t.Errorf("got %v", err)
	}
}

func TestCommandThatCannotAnswerSaysNeitherYesNorNo(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]verdict{"echo token=7": yes, "exit 1": no, "no-such-command": noAnswer, "kill -9 $$": noAnswer, "sleep 600": noAnswer} {
		if got := (probe{"sh", "-c", script}).ask(labtest.Sandbox(t)); got.verdict != want || (got.token() == 7) != (want == yes) {
			t.Errorf("%s: got %v, which counts as %d", script, got, got.verdict)
		}
	}
}

func TestServiceThatCannotBeTestedIsToldWhy(t *testing.T) {
	t.Parallel()
	const leads, inDir = `touch "$0/leads"; `, "test -e {dir}/leads"
	for want, given := range map[string]struct{ script, leading, ready string }{
		"status 3, though it has to lead and stay in the foreground; its log ends with:\nno config": {"echo no config; exit 3", inDir, ""},
		"last got exit status 1; its log ends with:\nstanding by":                                   {"echo standing by; " + idle, inDir, ""},
		"connection refused":                  {idle, "http://127.0.0.1:{port}/", ""},
		"before the service has been started": {idle, "true {id}", ""},
		"--ready did not say yes":             {leads + idle, inDir, "false {id}"},
		"wrote no key through {endpoints}":    {leads + idle, inDir, ""},
		"has to ask one copy":                 {idle, "http://127.0.0.1:1/leader", ""},
		"but not {host}":                      {idle, "http://{host}:{port}/", ""},
		"needs --leading":                     {idle, "", ""},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			s, err := parseService("sh -c '"+given.script+"' {dir} {endpoints}", given.leading, given.ready, StartTimeout(5*time.Second))
			if err == nil {
				_, err = s.introduce(labtest.Context(t), labtest.Shared(), time.Minute)
			}
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}
