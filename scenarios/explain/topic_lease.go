package explain

import (
	"errors"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/session"
)

var leaseTopic = Topic{Name: "lease", Summary: "keys that go away when their owner does", script: func(d *demo) []step {
	a, b := d.client("A"), d.client("B")
	var ofA, ofB *session.Session
	return []step{
		{"A lease is a countdown in etcd, which starts from its time to live (TTL). Client A gets one, and ties two keys to it.",
			func() (err error) {
				if ofA, err = a.keeper.Open(d.ctx, shortTTL); err != nil {
					return err
				}
				return errors.Join(a.put("a/address", "host-1", clientv3.WithLease(ofA.Lease())), a.put("a/status", "ready", clientv3.WithLease(ofA.Lease())))
			}},
		{"A keeps renewing the lease, which restarts the countdown, so its keys outlive the TTL. A renewal is no write: the revision stays.",
			func() error {
				d.transcript.renewals.Store(true)
				defer d.transcript.renewals.Store(false)
				return await.Sleep(d.ctx, ofA.TTL()*7/6)
			}},
		{"Now A falls silent, as if it had crashed. What is left of the countdown runs out, and etcd deletes both keys in one revision.",
			func() error { return a.fallSilent("a/", 0) }},
		{"An expired lease is gone for good. If A comes back, it needs a new one.",
			func() error {
				return refused(a.put("a/status", "back", clientv3.WithLease(ofA.Lease())), rpctypes.ErrLeaseNotFound)
			}},
		{"Client B ties a key to a much longer lease.",
			func() (err error) {
				if ofB, err = b.keeper.Open(d.ctx, longTTL); err != nil {
					return err
				}
				return b.put("b/status", "ready", clientv3.WithLease(ofB.Lease()))
			}},
		{"B shuts down cleanly: it revokes its lease, and the key goes at once. Only a crash has to wait for the TTL.",
			func() error { return ofB.Close(d.ctx) }},
	}
}}
