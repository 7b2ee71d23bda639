package main

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/etcdlab/etcdlab/cmd/etcdlab/status"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

func (l testLock) status() (table, text string, parsed status.Lock) {
	table = start(l.t, "status", "--endpoints", l.endpoint, l.name).expect(exitOK).stdout.String()
	text = start(l.t, "status", "--endpoints", l.endpoint, "--format=json", l.name).expect(exitOK).stdout.String()
	if err := json.Unmarshal([]byte(text), &parsed); err != nil {
		l.t.Fatal(err)
	}
	return table, text, parsed
}

func TestStatusShowsOurLocksAndStocksInOrder(t *testing.T) {
	t.Parallel()
	l, ctx := newTestLock(t), labtest.Context(t)
	if table, text, _ := l.status(); !strings.Contains(table, "is free") || !strings.Contains(text, `"holders": []`) {
		t.Errorf("a free lock is shown as %s and %s", table, text)
	}
	before := time.Now().Add(-time.Second)
	holder := l.hold()
	defer holder.release()
	stock := must.Get(concurrency.NewSession(l.client))
	go func() { _ = concurrency.NewMutex(stock, l.name).Lock(ctx) }()
	labtest.Eventually(t, "stock waits", func() bool { return l.keys() == 2 })
	last := l.queue("true")
	defer last.release()
	// Neither data nor another lock beneath the name is a contender.
	must.Get(l.client.Put(ctx, l.name+"/data", "x"))
	must.Do(concurrency.NewMutex(stock, l.name+"/nested").Lock(ctx))

	table, _, got := l.status()
	if len(got.Holders) != 1 || len(got.Waiters) != 2 {
		t.Fatalf("got %+v", got)
	}
	if h := got.Holders[0]; h.Host != must.Get(os.Hostname()) || h.PID != holder.Process.Pid || h.Started.Before(before) || h.Started.After(time.Now()) ||
		got.Waiters[0].Lease != status.LeaseText(stock.Lease()) || got.Waiters[1].PID != last.Process.Pid {
		t.Errorf("got %+v", got)
	}
	rows := fmt.Sprintf(`\nholder .* %d .*\nwaiter 1 .*%x.*\nwaiter 2 .* %d .*\n$`, holder.Process.Pid, stock.Lease(), last.Process.Pid)
	if !regexp.MustCompile(rows).MatchString(table) {
		t.Errorf("got\n%s", table)
	}
	if stored := fmt.Sprint(must.Get(l.client.Get(ctx, l.name, clientv3.WithPrefix())).Kvs); strings.Contains(stored, "secret-argument") {
		t.Errorf("the job's arguments were stored: %s", stored)
	}
}

func TestTextFromAValueStaysText(t *testing.T) {
	t.Parallel()
	const hostile = "a\x1b[2J\u009b\u202e\x7f\tb\nholder"
	for _, value := range []string{hostile + strings.Repeat("x", 100_000), status.Origin{Host: hostile, PID: 1}.String()} {
		l := newTestLock(t)
		s := must.Get(concurrency.NewSession(l.client))
		must.Do(concurrency.NewElection(s, l.name).Campaign(labtest.Context(t), value))
		table, text, got := l.status()
		said := l.start("true", "--no-wait").expect(exitBusy, `\x1b`).stderr.String()
		if strings.ContainsFunc(table+text+said, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) ||
			strings.Count(table+said, "\n") != 3 || len(table+said) > 1000 {
			t.Errorf("printed %.1000q, %.1000q and %.1000q", table, text, said)
		}
		if got.Holders[0].Value != value {
			t.Errorf("the JSON has the value %.100q", got.Holders[0].Value)
		}
	}
}

func TestStatusNamesAnEtcdThatIsNotThere(t *testing.T) {
	t.Parallel()
	start(t, "status", "--endpoints=127.0.0.1:"+freePort(), "name").expect(exitInconclusive, "cannot connect")
}
