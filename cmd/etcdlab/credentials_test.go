package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/report"
)

var shortRun = []string{"bench", "locks", "--threads=2", "--iterations=2"}

func TestVariablesFillInOnlyForFlagsThatAreLeftOut(t *testing.T) {
	for _, test := range []struct {
		args, variables string
		want            *clientv3.AuthConfig
	}{
		{"", "USER=ann:a ENDPOINTS=b:1 CACERT=missing", nil},
		{"--endpoints=a:1", "PASSWORD=a", nil},
		{"--endpoints=http://a:1", "CACERT=missing ENDPOINTS=b:1", nil},
		{"--endpoints=a:1", "USER=ann:a:b", &clientv3.AuthConfig{Username: "ann", Password: "a:b"}},
		{"--endpoints=a:1 --user=bob", "USER=ann:a PASSWORD=b", &clientv3.AuthConfig{Username: "bob", Password: "b"}},
		{"--endpoints=a:1 --user=bob:b", "USER=ann PASSWORD=a", &clientv3.AuthConfig{Username: "bob", Password: "b"}},
		{"--endpoints=a:1 --password=b", "USER=ann PASSWORD=c", &clientv3.AuthConfig{Username: "ann", Password: "b"}},
		{"--endpoints=a:1", "USER=svc:jobs PASSWORD=a", &clientv3.AuthConfig{Username: "svc:jobs", Password: "a"}},
		{"--endpoints=a:1 --user=svc:jobs", "PASSWORD=a", &clientv3.AuthConfig{Username: "svc:jobs", Password: "a"}},
		{"--endpoints=a:1 --password=b", "USER=svc:jobs", &clientv3.AuthConfig{Username: "svc:jobs", Password: "b"}},
		{"--endpoints=a:1 --user=team:bob --password=b", "", &clientv3.AuthConfig{Username: "team:bob", Password: "b"}},
	} {
		t.Run(test.args+" "+test.variables, func(t *testing.T) {
			for variable := range strings.FieldsSeq(test.variables) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv("ETCDCTL_"+name, value)
			}
			cmd := new(cobra.Command)
			connection := connectionFlags(cmd, "")
			want := must.Get(clientv3.ConfigSpec{Auth: test.want}, cmd.ParseFlags(strings.Fields(test.args)))
			if test.args != "" {
				want.Endpoints = []string{"a:1"}
			}
			if got := must.Get(connection()); !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v with %+v", got, got.Auth)
			}
		})
	}
}

func TestLimitedUserOverMutualTLSLeavesTheRestAlone(t *testing.T) {
	onEachEtcd(t, func(t *testing.T, etcd secured) {
		ctx := labtest.Context(t)
		// The first lease has no key, so nothing but good manners keeps any user from revoking it.
		bare, lease := must.Get(etcd.root.Grant(ctx, 600)).ID, must.Get(etcd.root.Grant(ctx, 600)).ID
		oldest := must.Get(etcd.root.Put(ctx, "outside", "", clientv3.WithLease(lease))).Header.Revision
		must.Get(etcd.root.Put(ctx, "team/theirs", ""))
		before := must.Get(etcd.root.Get(ctx, "", clientv3.WithPrefix())).Kvs

		// A cut-off takes a link, and a crash a victim. The user's name is in one's certificate only.
		for auth, args := range map[string][]string{
			"certificate": slices.Concat(shortRun, etcd.as("worker")),
			"password": slices.Concat([]string{"bench", "failover", "--election=etcdlab", "--fault=crash,cut-off", "--ttl=3", "--trials=1"},
				etcd.as("nobody"), []string{"--user=worker:" + password}),
		} {
			if auth == "password" && testing.Short() {
				continue // It waits for two TTLs.
			}
			out := filepath.Join(t.TempDir(), "run.json")
			p := start(t, append(args, "--out", out)...).expect(exitOK, "About to load the cluster at "+etcd.endpoint, `under "team/`)
			if env := must.Get(report.Load(out)).Env; !env.TLS || env.Auth != auth || !strings.Contains(p.stdout.String(), "TLS and "+auth) {
				t.Errorf("saved %+v and printed:\n%s", env, &p.stdout)
			}
			saved := string(must.Get(os.ReadFile(out)))
			if strings.Contains(saved+p.stdout.String()+p.stderr.String(), password) || strings.Contains(saved, etcd.folder) {
				t.Errorf("gave away the password or a path:\n%s\n%s\n%s", saved, &p.stdout, &p.stderr)
			}
		}

		after := must.Get(etcd.root.Get(ctx, "", clientv3.WithPrefix())).Kvs
		if len(after) != 2 || after[0].String() != before[0].String() || after[1].String() != before[1].String() {
			t.Errorf("the keys went from %v to %v", before, after)
		}
		if left := must.Get(etcd.root.Leases(ctx)).Leases; len(left) != 2 ||
			!slices.Contains(left, clientv3.LeaseStatus{ID: bare}) || !slices.Contains(left, clientv3.LeaseStatus{ID: lease}) {
			t.Errorf("the leases went from %v and %v to %v", bare, lease, left)
		}
		if _, err := etcd.root.Get(ctx, "outside", clientv3.WithRev(oldest)); err != nil {
			t.Errorf("the history is gone: %v", err)
		}
	})
}

func eachWayOfBeingTurnedAwayIsNamed(t *testing.T, etcd secured) {
	_, port, _ := strings.Cut(etcd.endpoint, ":")
	plain, dead := labtest.Shared().Endpoints()[0], "localhost:"+freePort()
	for _, test := range []struct {
		message string
		args    []string
	}{
		{"unknown CA", append(etcd.as("worker"), "--cacert", etcd.file("other-ca.pem"))},
		{"for another name", slices.Replace(etcd.as("worker"), 0, 1, "--endpoints=127.0.0.1:"+port)},
		{"wants a client certificate", etcd.as("worker")[:3]},
		{"rejects the client certificate", etcd.as("stranger")},
		{"rejects the user name or the password", append(etcd.as("worker"), "--user=worker:wrong")},
		{"denies this user the prefix", append(etcd.as("worker"), "--prefix=elsewhere")},
		{"denies this user the prefix", append(etcd.as("worker"), "--prefix=news")},
		{"speaks TLS", []string{"--endpoints", etcd.endpoint}},
		{"speaks plain text", []string{"--endpoints=https://" + plain}},
		{dead + " does not, so repair it", append(etcd.as("worker"), "--endpoints", dead)},
	} {
		start(t, slices.Concat(shortRun, test.args)...).expect(exitInconclusive, test.message)
	}
}

func TestEndpointsOfTwoClustersAreRefused(t *testing.T) {
	t.Parallel()
	both := strings.Join(slices.Concat(labtest.Shared().Endpoints(), labtest.Start(t, 1).Endpoints()), ",")
	start(t, slices.Concat(shortRun, []string{"--endpoints", both})...).expect(exitInconclusive, "different clusters")
}

func TestPasswordFromAVariableReachesNoChild(t *testing.T) {
	t.Setenv("ETCDCTL_USER", "worker")
	t.Setenv("ETCDCTL_PASSWORD", password)
	p := start(t, "bench", "fencing", "--trials=1", "--ttl=30", "--pause=10m", "--endpoints", labtest.Shared().Endpoints()[0])
	labtest.Eventually(t, "a victim runs", func() bool { return len(p.children("victim")) > 0 })
	// "e" adds a process's environment to its command line.
	exposes := func(pid int) bool {
		return strings.Contains(string(must.Get(exec.Command("ps", "eww", "-p", strconv.Itoa(pid)).Output())), password)
	}
	if !exposes(p.Process.Pid) {
		t.Error("ps does not show the environment")
	}
	for _, child := range p.children("") {
		if exposes(child.pid) {
			t.Errorf("the password reached %s", child.command)
		}
	}
	_ = p.Process.Signal(os.Interrupt)
	p.expect(exitInterrupted)
}

func TestOtherEtcdCanBeStartedAndHarmed(t *testing.T) {
	skipIfShort(t, "starts three members, and waits for their election and a TTL")
	t.Parallel()
	start(t, "bench", "raft", "--fault=kill", "--trials=1", "--etcd-bin", labtest.OlderEtcd(t)).expect(exitOK)
}
