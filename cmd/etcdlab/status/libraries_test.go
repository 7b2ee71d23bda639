package status

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

func TestLocksOfOtherLanguages(t *testing.T) {
	libtest.Long(t)
	cluster := labtest.Start(t, 1)
	endpoint := cluster.Endpoints()[0]
	host, port, _ := strings.Cut(endpoint, ":")
	// Debian installs its libraries for this Python.
	python := func(module, script string) [2][]string {
		return [2][]string{{"/usr/bin/python3", "-B", "-c", "import " + module}, {"/usr/bin/python3", "-B", "-c",
			fmt.Sprintf("import sys, threading, %s; host, port = %q, %s; %s; sys.stdin.read()", module, host, port, script)}}
	}
	node := func(script string) [2][]string {
		return [2][]string{{"node", "-e", "require('etcd3')"}, {"node", "-e", fmt.Sprintf("const c = new (require('etcd3').Etcd3)({hosts: %q}); %s", endpoint, script)}}
	}
	for library, c := range map[string]struct {
		// commands are one that checks for the library, and one that holds the lock.
		commands [2][]string
		// given is what the program calls the lock, and name what etcd does.
		given, name, row string
	}{
		"python-etcd3":   {python("etcd3", `etcd3.client(host, port).lock("a", 600).acquire()`), "a", "/locks/a", "key held 1/0/0"},
		"python-etcd3gw": {python("etcd3gw", `etcd3gw.Etcd3Client(host, port, api_path="/v3/").lock("b", 600).acquire()`), "b", "/locks/b", "key held 1/0/0"},
		"polling": {python("json", `sys.path.append("your-repo"); import lock; lock.Lock(lock.Etcd([f"{host}:{port}"], 5), "c", 600).acquire(threading.Event())`),
			"c", "c", "key held 1/0/0"},
		"patroni": {python("patroni.dcs.etcd3", `patroni.dcs.etcd3.Etcd3({"host": f"{host}:{port}", "scope": "d", "name": "n", "ttl": 600, "retry_timeout": 30})`+
			`.attempt_to_acquire_leader()`), "/service/d/leader", "/service/d/leader", "key held 1/0/0"},
		"node-lock":     {node(`c.lock("e").acquire()`), "e", "e", "key held 1/0/0"},
		"node-election": {node(`c.election("f").campaign("1"); c.election("f").campaign("2")`), "f", "election/f", "election held 1/1/0"},
	} {
		t.Run(library, func(t *testing.T) {
			t.Parallel()
			f := fixtureOn(t, cluster)
			command := func(words []string) *exec.Cmd {
				cmd := exec.CommandContext(f.ctx, words[0], words[1:]...)
				cmd.Dir, cmd.Stderr = "../../../examples", t.Output()
				return cmd
			}
			installed := command(c.commands[0]).Run() == nil
			if !installed && library == "patroni" {
				t.Skip("Patroni is optional, since installing it would start a service")
			}
			must.Have(t, installed, library)
			f.expect(c.given, Free, nil, nil)
			holder := command(c.commands[1])
			must.Get(holder.StdinPipe())
			must.Do(holder.Start())
			defer func() { _, _ = holder.Process.Kill(), holder.Wait() }()
			labtest.Eventually(t, "it is listed", func() bool {
				time.Sleep(100 * time.Millisecond)
				return strings.Contains("\n"+rows(f.list(""), ""), "\n"+c.name+" "+c.row)
			})
			if l := f.read(c.name); l.State != Held || len(l.Holders) != 1 || l.Holders[0].TTL == 0 {
				t.Errorf("got\n%s", l.Text())
			}
			if c.given != c.name {
				expectText(t, f.expect(c.given, Unknown, nil, nil).Text(), c.name)
			}
		})
	}
}
