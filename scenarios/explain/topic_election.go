package explain

import (
	"cmp"
	"context"
	"time"

	"github.com/etcdlab/etcdlab/election"
)

var electionTopic = Topic{Name: "election", Summary: "choosing one leader, and replacing it", script: func(d *demo) []step {
	a, b, c, observer := d.client("A"), d.client("B"), d.client("C"), d.client("observer")
	var ofA *pending[*election.Leadership]
	var awaitLeader func(string) error
	stand := func(p *client, ttl time.Duration, place int64) (*pending[*election.Leadership], error) {
		s, err := p.keeper.Open(d.ctx, ttl)
		if err != nil {
			return nil, err
		}
		term := begin(d.ctx, func(ctx context.Context) (*election.Leadership, error) {
			lead, err := election.New(s, "leader").Campaign(ctx, p.name)
			if err == nil {
				p.note("leads")
			}
			return lead, err
		})
		return term, d.awaitKeys("leader/", place)
	}
	return []step{
		{"An election is the lock of the queue topic, held for as long as one leads; there are no votes. An observer (election.Observe) lists the candidates' keys, and watches them.",
			func() error {
				awaitLeader = follow(observer, "sees who leads", election.Observe(d.ctx, observer.Client, "leader"),
					func(leader election.Leader) string { return cmp.Or(leader.Value, "nobody") })
				return awaitLeader("nobody")
			}},
		{"A campaigns: it puts a key on its lease, with its name as the value. The oldest key leads, and A's is the only one.",
			func() (err error) {
				if ofA, err = stand(a, longTTL, 1); err != nil {
					return err
				}
				return awaitLeader("A")
			}},
		{"B campaigns, finds an older key, and waits for it to go.",
			func() error { _, err := stand(b, shortTTL, 2); return err }},
		{"C waits behind B. The order of succession is now fixed, by CREATE.",
			func() error { _, err := stand(c, longTTL, 3); return err }},
		{"A resigns, by deleting its key, and B takes over at once.",
			func() error {
				lead, err := ofA.wait()
				if err == nil {
					err = lead.Resign(d.ctx)
				}
				if err != nil {
					return err
				}
				return awaitLeader("B")
			}},
		{"B falls silent, as if it had crashed. C takes over only when B's lease has expired, so the TTL decides how long the work stands still.",
			func() error {
				if err := b.fallSilent("leader/", 1); err != nil {
					return err
				}
				return awaitLeader("C")
			}},
	}
}}
