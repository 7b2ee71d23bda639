package examples_test

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/driver"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/internal/must"
)

func TestMain(m *testing.M) { labtest.Main(m) }

// python is the one for which Debian installs its libraries.
const python = "/usr/bin/python3"

// client is a running driver, behind a link that shows what it does.
type client struct {
	t         *testing.T
	in        io.Writer
	out       *bufio.Scanner
	abilities []string
	lease     atomic.Int64 // that of its latest put
	replies   atomic.Int64 // to its reads and writes
}

func start(t *testing.T, sandbox *lab.Sandbox, command []string) *client {
	c, link := &client{t: t}, must.Get(sandbox.Link())
	link.Tap(func(m wire.Message) error {
		for put := range m.Puts() {
			c.lease.Store(int64(put.Lease))
		}
		if _, granted := m.Granted(); m.Request != nil && !granted {
			c.replies.Add(1)
		}
		return nil
	})
	cmd := exec.CommandContext(labtest.Context(t), command[0], slices.Concat(command[1:], []string{link.Endpoints()[0], "6"})...)
	cmd.Stderr = t.Output()
	in := must.Get(cmd.StdinPipe())
	c.in, c.out = in, bufio.NewScanner(must.Get(cmd.StdoutPipe()))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Wait() // the test's context has killed it
		if link.Opaque() {
			t.Error("some of its traffic could not be decoded")
		}
	})
	c.abilities = c.expect(driver.VerbReady).Words
	return c
}

func (c *client) can(ability driver.Ability) bool {
	return slices.Contains(c.abilities, string(ability))
}

func (c *client) say(words ...any) { fmt.Fprintln(c.in, words...) }

func (c *client) expect(verb driver.Verb) driver.Line {
	c.t.Helper()
	c.out.Scan()
	line, err := driver.Parse(c.out.Text())
	if err != nil || line.Verb != verb {
		c.t.Fatalf("the driver said %q, not %s: %v", c.out.Text(), verb, err)
	}
	return line
}

func TestEachDriverDoesWhatItSaysItCan(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds two programs and starts several interpreters")
	}
	built := t.TempDir()
	if out, err := exec.Command("go", "build", "-o", built, "./drivers/...").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	hasEtcd3 := []string{"node", "-e", "require('etcd3')"}
	for name, example := range map[string]struct{ command, needs []string }{
		"stock":          {command: []string{filepath.Join(built, "stock")}},
		"queue":          {command: []string{filepath.Join(built, "queue")}},
		"polling":        {[]string{python, "-B", "your-repo/driver.py"}, []string{python, "-V"}},
		"python-etcd3":   {[]string{python, "-B", "drivers/python/etcd3_lock.py"}, []string{python, "-c", "import etcd3"}},
		"python-etcd3gw": {[]string{python, "-B", "drivers/python/etcd3gw_lock.py"}, []string{python, "-c", "import etcd3gw"}},
		"node-lock":      {[]string{"node", "drivers/node/etcd3_lock.js"}, hasEtcd3},
		"node-election":  {[]string{"node", "drivers/node/etcd3_election.js"}, hasEtcd3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if example.needs != nil {
				must.Have(t, exec.Command(example.needs[0], example.needs[1:]...).Run() == nil, fmt.Sprintf("%q to succeed", example.needs))
			}
			takeTurns(t, example.command)
		})
	}
}

func takeTurns(t *testing.T, command []string) {
	sandbox := labtest.Sandbox(t)
	name, a, b := sandbox.Prefix+"lock", start(t, sandbox, command), start(t, sandbox, command)
	a.say("acquire 1", name)
	first, _ := a.expect(driver.VerbAcquired).Token()

	b.say("acquire 2", name)
	labtest.Eventually(t, "the waiter has asked etcd", func() bool { return b.replies.Load() > 0 })
	if b.can(driver.Cancel) {
		b.say("cancel 2")
		b.expect(driver.VerbFailed)
		b.say("acquire 3", name)
	}
	a.say("release 1")
	a.expect(driver.VerbReleased)
	acquired := b.expect(driver.VerbAcquired)
	if second, _ := acquired.Token(); b.can(driver.Token) && second <= first {
		t.Errorf("token %d followed %d", second, first)
	}

	if b.can(driver.Lost) {
		must.Get(labtest.Client(t, sandbox).Revoke(labtest.Context(t), clientv3.LeaseID(b.lease.Load())))
		b.expect(driver.VerbLost)
	}
}
