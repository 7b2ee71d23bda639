package fault

import (
	"cmp"
	"context"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
)

// RollingRestart is an upgrade. Each member in turn gets SIGTERM, starts again and catches up. The
// given member goes last, as the leader does in a careful upgrade. etcd waits up to 7 s for open
// streams before it stops, so this can take that long for each member. Healed is when the last one started.
var RollingRestart = Fault[*lab.Member]{
	Name: "rolling-restart", Verb: "restarted in turn", Needs: Needs{Members: 3}, WholeCluster: true,
	inject: func(ctx context.Context, last *lab.Member) (Incident, error) {
		incident := Incident{Member: last}
		for _, m := range append(last.Lab().Followers(last), last) {
			at, err := m.Terminate(ctx)
			if err == nil {
				incident.Healed, err = m.Restart(ctx)
			}
			if err != nil {
				return Incident{}, err
			}
			incident.Struck = cmp.Or(incident.Struck, at)
		}
		incident.Recovered = clock.Now()
		return incident, nil
	},
}

// RestartAll is a power cut: all members of the given one's cluster are killed together, and healing
// starts them together. Unlike a real power cut, it does not lose writes that were not yet synced.
var RestartAll = Fault[*lab.Member]{
	Name: "restart-all", Verb: "killed with all others", Needs: Needs{Members: 1}, WholeCluster: true,
	inject: func(_ context.Context, m *lab.Member) (Incident, error) {
		members, outageOver := m.Lab().Members(), m.Lab().ExpectOutage()
		at, err := each(members, func(m *lab.Member) (clock.Instant, error) { return m.Kill() })
		if err != nil {
			outageOver()
		}
		return Incident{Struck: at, Member: m, heal: func(ctx context.Context) (clock.Instant, error) {
			defer outageOver()
			at, err := each(members, (*lab.Member).Start)
			for _, m := range members {
				if err == nil {
					err = m.CatchUp(ctx)
				}
			}
			return at, err
		}}, err
	},
}

// each does something to every member, and returns when it did so to the first.
func each(members []*lab.Member, do func(*lab.Member) (clock.Instant, error)) (first clock.Instant, _ error) {
	for _, m := range members {
		at, err := do(m)
		if err != nil {
			return 0, err
		}
		first = cmp.Or(first, at)
	}
	return first, nil
}
