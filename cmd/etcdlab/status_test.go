package main

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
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
	// Neither data nor another lock beneath the name is a contender, and both came too late to block anybody.
	must.Get(l.client.Put(ctx, l.name+"/data", "x"))
	must.Do(concurrency.NewMutex(stock, l.name+"/nested").Lock(ctx))

	table, text, got := l.status()
	if len(got.Holders) != 1 || len(got.Waiters) != 2 {
		t.Fatalf("got %+v", got)
	}
	if h := got.Holders[0]; h.Host != must.Get(os.Hostname()) || h.PID != holder.Process.Pid || h.Started.Before(before) || h.Started.After(time.Now()) ||
		got.Waiters[0].Lease != status.LeaseText(stock.Lease()) || got.Waiters[1].PID != last.Process.Pid {
		t.Errorf("got %+v", got)
	}
	// These fields are documented, so scripts rely on them.
	var documented struct{ Holders, Waiters []map[string]any }
	must.Do(json.Unmarshal([]byte(text), &documented))
	kv := must.Get(l.client.Get(ctx, l.name+"/", clientv3.WithFirstCreate()...)).Kvs[0]
	for field, want := range map[string]any{
		"key": string(kv.Key), "value": string(kv.Value), "lease": fmt.Sprintf("%016x", kv.Lease), "revision": float64(kv.CreateRevision),
		"host": must.Get(os.Hostname()), "pid": float64(holder.Process.Pid), "started": got.Holders[0].Started.Format(time.RFC3339),
	} {
		if _, has := documented.Waiters[0][field]; documented.Holders[0][field] != want || has == slices.Contains([]string{"host", "pid", "started"}, field) {
			t.Errorf("want %s to be %v in %s", field, want, text)
		}
	}
	if !strings.Contains(text, fmt.Sprintf(`"name": %q`, l.name)) || !strings.Contains(text, `"holders": [`) || !strings.Contains(text, `"waiters": [`) {
		t.Errorf("got %s", text)
	}
	rows := fmt.Sprintf(`\nholder .* %d .*\nwaiter 1 .*%x.*\nwaiter 2 .* %d .*\nother .*/data.*\nother .*/nested/.*\n$`, holder.Process.Pid, stock.Lease(), last.Process.Pid)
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

func TestStatusListsAndWatches(t *testing.T) {
	t.Parallel()
	l, ctx := newTestLock(t), labtest.Context(t)
	watch := start(t, "status", "--endpoints", l.endpoint, "--watch", "--format=json", l.name)
	lines := func(n int) func() bool { return func() bool { return strings.Count(watch.stdout.String(), "\n") == n } }
	labtest.Eventually(t, "the watch has begun", lines(1))
	s := must.Get(concurrency.NewSession(l.client))
	must.Do(concurrency.NewElection(s, l.name).Campaign(ctx, "a\n\u009b"))
	labtest.Eventually(t, "the holder is reported", lines(2))
	_ = watch.Process.Signal(os.Interrupt)
	_, line, _ := strings.Cut(watch.expect(exitInterrupted).stdout.String(), "\n")
	var event status.Event
	if must.Do(json.Unmarshal([]byte(line), &event)); event.Time.IsZero() || event.Holders[0].Value != "a\n\u009b" || strings.Contains(line, "\u009b") {
		t.Errorf("got %q", line)
	}

	table := start(t, "status", "--endpoints", l.endpoint, "--prefix", l.sandbox.Prefix).expect(exitOK).stdout.String()
	if !regexp.MustCompile(fmt.Sprintf(`^kind .*\nelection +held +%016x +0 +60s +\d+s +%s\n$`, s.Lease(), l.name)).MatchString(table) {
		t.Errorf("got\n%s", table)
	}
}
