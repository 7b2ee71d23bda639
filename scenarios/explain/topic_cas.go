package explain

import (
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/locks"
)

var casTopic = Topic{Name: "cas", Summary: "compare-and-swap: a write with a condition, and the simplest lock", script: func(d *demo) []step {
	a, b := d.client("A"), d.client("B")
	var read int64 // the counter's MOD, as last read
	var held *locks.Held
	unchanged := func() clientv3.Cmp { return clientv3.Compare(clientv3.ModRevision("counter"), "=", read) }
	return []step{
		{"A counter starts at 0. Clients A and B both want to add 1, so both read it. If each now simply put 1, one of the two updates would be lost.",
			func() error {
				if err := errors.Join(a.put("counter", "0"), a.get("counter")); err != nil {
					return err
				}
				resp, err := b.Get(d.ctx, "counter")
				if err == nil {
					read = resp.Kvs[0].ModRevision
				}
				return err
			}},
		{"So A sends a transaction (txn), which etcd runs as one step: write only if the key's MOD is still the one that was read.",
			func() error {
				_, err := a.putIf(unchanged(), true, "counter", "1", clientv3.OpGet("counter"))
				return err
			}},
		{"B sends the same, but MOD has moved. Nothing is written, and B gets the new value instead.",
			func() error {
				resp, err := b.putIf(unchanged(), false, "counter", "1", clientv3.OpGet("counter"))
				if err == nil {
					read = resp.Responses[0].GetResponseRange().Kvs[0].ModRevision
				}
				return err
			}},
		{"B tries again from that value, and both updates count.",
			func() error {
				_, err := b.putIf(unchanged(), true, "counter", "2", clientv3.OpGet("counter"))
				return err
			}},
		{"A transaction also makes a lock (locks.NewCAS): whoever creates the key holds it. The key is on a lease, so a crash frees the lock, and the holder watches it in case it is lost.",
			func() error {
				lock, err := a.casLock()
				if err == nil {
					held, err = a.acquire(d.ctx, lock)
				}
				return err
			}},
		{"B finds the key taken. It can only try again later, and nothing decides who is next; the queue topic mends that.",
			func() error {
				lock, err := b.casLock()
				if err != nil {
					return err
				}
				_, err = lock.TryAcquire(d.ctx)
				return refused(err, locks.ErrBusy)
			}},
		{"A releases the lock by deleting the key, provided that it is still the one that A created.",
			func() error { return held.Release(d.ctx) }},
	}
}}

func (p *client) casLock() (locks.Lock, error) {
	s, err := p.keeper.Open(p.demo.ctx, longTTL)
	if err != nil {
		return nil, err
	}
	return locks.NewCAS(s, "lock", time.Second), nil
}
