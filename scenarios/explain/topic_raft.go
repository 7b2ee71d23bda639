package explain

import (
	"errors"

	"github.com/etcdlab/etcdlab/internal/lab"

	"github.com/etcdlab/etcdlab/internal/clock"
)

const raftKey = "color"

var raftTopic = Topic{Name: "raft", Summary: "three members: replication, a partition, a failover, a new member", Members: 3, script: func(d *demo) []step {
	var leader, laggard, dead, learner *lab.Member
	client, us := d.client("client"), d.client("etcdlab")
	findLeader := func() (err error) {
		leader, err = d.lab.Leader(d.ctx)
		return err
	}
	write := func(values ...string) error {
		err := client.connect(lab.Via(leader.Endpoint))
		for _, value := range values {
			if err == nil {
				err = client.put(raftKey, value)
			}
		}
		return err
	}
	return []step{
		{"Three etcd processes have elected a leader, whose time in office is a numbered TERM. They share a log of changes: COMMITTED is the last entry known to be safe, and APPLIED the last that a member has carried out. Forming the cluster took the first few.",
			findLeader},
		{"A put becomes the next entry. The leader sends it to the followers, and commits it once a majority, two of the three, has it on disk. Then each applies it to its own copy of the keys.",
			func() error { return write("red") }},
		{"A follower is cut off from the others, who are still a majority and commit two more puts. It falls behind. A serializable get, which reads one member's own copy, finds an old value there; a normal get would wait for a leader.",
			func() error {
				laggard = d.lab.Followers(leader)[0]
				us.note("cuts %s off from its peers", laggard.Name)
				if _, err := laggard.Isolate(d.ctx); err != nil {
					return err
				}
				return write("green", "blue")
			}},
		{"The cut is mended, and the leader sends the follower the entries that it lacks.",
			func() error {
				us.note("reconnects %s", laggard.Name)
				_, err := laggard.Mend(d.ctx)
				return errors.Join(err, findLeader())
			}},
		{"The leader is killed. The others miss its heartbeats, and elect one of themselves for a new term, which begins with an empty entry. No committed write is lost.",
			func() error {
				dead = leader
				us.note("sends SIGKILL to %s", dead.Name)
				killed, err := dead.Kill()
				if err == nil {
					err = findLeader()
				}
				if err == nil {
					us.note("finds %s leading, %.1f s later", leader.Name, clock.Now().Sub(killed).Seconds())
				}
				return err
			}},
		{"Two of three are still a majority, so writes go on. One more failure would stop them.",
			func() error { return write("yellow") }},
		{"The old leader starts again from its disk, catches up as a follower in the new term, and announces itself with an entry.",
			func() error {
				us.note("restarts %s", dead.Name)
				_, err := dead.Restart(d.ctx)
				return err
			}},
		{"A fourth member joins as a learner, which gets the log but has no vote, so it cannot hold up a majority while it catches up. etcd allows that once the others have been connected for 5 s.",
			func() (err error) {
				if learner, _, err = d.lab.AddLearner(d.ctx); err == nil {
					us.note("adds %s as a learner, and starts it", learner.Name)
				}
				return err
			}},
		{"The learner is promoted, by one more entry in the log. A majority is now three of four, which still survives only one failure: that is why clusters have three members or five.",
			func() error {
				us.note("promotes %s", learner.Name)
				_, err := learner.Promote(d.ctx)
				return err
			}},
	}
}}
