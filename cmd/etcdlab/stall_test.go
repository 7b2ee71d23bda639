package main

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"

	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

// With auth on, a renewal waits for a commit of etcd's database, though Raft does not.
func TestSlowCommitIsNotBlamedOnTheSubject(t *testing.T) {
	skipIfShort(t, "waits out a stall, and repeats a failover")
	t.Parallel()
	// The fault strikes at the leader's second renewal, two seconds after it has joined.
	for name, delay := range map[string]time.Duration{"before the fault": 0, "after the fault": 2300 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var server *embed.Etcd
			etcd := startSecured(t, func(config string) { server = startEmbedded(t, config) })
			p := start(t, slices.Concat(
				[]string{"bench", "failover", "--election=etcdlab", "--fault=cut-off", "--phase=renewal", "--ttl=3", "--trials=1"},
				etcd.as("nobody"), []string{"--user=worker:" + password})...)
			labtest.Eventually(t, "three candidates have joined", func() bool {
				return must.Get(etcd.root.Get(t.Context(), "team/", clientv3.WithPrefix(), clientv3.WithCountOnly())).Count >= 3
			})
			time.Sleep(delay)

			// These are the locks that etcd holds while a commit waits for the disk.
			writes, reads := server.Server.Backend().BatchTx(), server.Server.Backend().ReadTx().(sync.Locker)
			writes.Lock()
			reads.Lock()
			time.Sleep(3 * time.Second)
			reads.Unlock()
			writes.Unlock()

			p.expect(exitOK)
			if said := strings.Join(strings.Fields(p.stdout.String()), " "); strings.Contains(said, "not seen to renew") || !strings.Contains(said, "repeated because") {
				t.Errorf("the trial was not repeated:\n%s", &p.stdout)
			}
		})
	}
}
