package main

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

func TestExplainListsItsTopics(t *testing.T) {
	t.Parallel()
	if list := start(t, "explain").expect(exitOK).stdout.String(); !strings.Contains(list, "  fencing ") {
		t.Error(list)
	}
	start(t, "explain", "locks").expect(exitUsage, "revisions, watch")
	start(t, "explain", "raft", "--members", "5").expect(exitUsage, "leave out --members")
	start(t, "explain", "raft", "--endpoints", labtest.Shared().Endpoints()[0]).expect(exitUsage, "only members that it started")
}

func TestExplainWaitsForEnterAndOutlivesItsPager(t *testing.T) {
	t.Parallel()
	ctx, sandbox := labtest.Context(t), labtest.Sandbox(t)
	client := labtest.Client(t, sandbox)
	keys := func() int64 { return must.Get(client.Get(ctx, sandbox.Prefix, clientv3.WithPrefix())).Count }
	p := &program{t: t, temp: t.TempDir(), Cmd: exec.CommandContext(ctx, must.Get(os.Executable()),
		"explain", "revisions", "--step", "--endpoints", labtest.Shared().Endpoints()[0], "--prefix", sandbox.Prefix)}
	p.Env, p.Stderr = append(os.Environ(), asProgram+"=1", "TMPDIR="+p.temp), &p.stderr
	keyboard, pager := must.Get(p.StdinPipe()), must.Get(p.StdoutPipe())
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	for step := 1; step <= 2; step++ {
		labtest.Eventually(t, "it asks for Enter", func() bool { return strings.Count(p.stderr.String(), "Enter") >= step })
		if n := keys(); n != int64(step) {
			t.Fatalf("after step %d there are %d keys", step, n)
		}
		if step == 2 {
			_ = pager.Close()
		}
		must.Get(io.WriteString(keyboard, "\n"))
	}
	p.expect(exitOK)
	if n := keys(); n > 0 {
		t.Errorf("%d keys were left", n)
	}
}
