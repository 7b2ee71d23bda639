package explain

import (
	"errors"
	"fmt"
	"time"

	"github.com/etcdlab/etcdlab/internal/words"
	"github.com/etcdlab/etcdlab/locks"
)

var fencingTopic = Topic{Name: "fencing", Summary: "why a lock alone is not enough, and how a token helps", script: func(d *demo) []step {
	a, b := d.client("A"), d.client("B")
	var ofA, ofB *locks.Held
	var guard locks.Guard
	hold := func(p *client, ttl time.Duration) (*locks.Held, error) {
		turn, err := p.joinQueue(ttl, 1)
		if err != nil {
			return nil, err
		}
		held, err := turn.wait()
		if err == nil {
			p.note("has token %d", held.Token())
		}
		return held, err
	}
	writeOutside := func(p *client, held *locks.Held) error {
		err := guard.Do(held.Token(), func() error { return nil })
		p.note("writes to the guarded resource with token %d: %s", held.Token(), words.When(err == nil, "accepted")+words.When(err != nil, fmt.Sprint("refused\n", err)))
		return err
	}
	return []step{
		{"Client A takes a lock, to write a report. With the lock comes a token: its key's CREATE, which is higher for every later holder.",
			func() (err error) { ofA, err = hold(a, shortTTL); return err }},
		{"Just before it writes, A stalls, as in a long garbage collection. etcd cannot tell that from a crash, and frees the lock.",
			func() error { return a.fallSilent("lock/", 0) }},
		{"B takes the lock, and writes its report.",
			func() (err error) {
				if ofB, err = hold(b, longTTL); err != nil {
					return err
				}
				return b.put("report", "by B")
			}},
		{"A wakes, and carries on with its write. The lock does nothing to stop it: B still holds, yet B's report is lost.",
			func() error { return a.put("report", "by A") }},
		{"The cure is fencing: the write itself must prove that the lock is still held. B writes again, on the condition that its lock key exists with its token (held.Fence).",
			func() error { _, err := b.putIf(ofB.Fence(), true, "report", "by B"); return err }},
		{"Fenced in the same way, A's late write does no harm.",
			func() error { _, err := a.putIf(ofA.Fence(), false, "report", "by A"); return err }},
		{"A resource outside etcd cannot see the lock key. So it remembers the highest token that it has seen, in reads as well as writes, and refuses lower ones (locks.Guard).",
			func() error {
				return errors.Join(writeOutside(b, ofB), refused(writeOutside(a, ofA), locks.ErrStaleToken))
			}},
	}
}}
