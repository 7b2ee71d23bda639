package fault

import (
	"context"
	"fmt"
	"time"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
)

// Move has the member, which must be the leader, hand over to the first of its followers.
var Move = Fault[*lab.Member]{
	Name: "move", Verb: "hands over", Needs: Needs{Members: 3},
	inject: func(ctx context.Context, m *lab.Member) (Incident, error) {
		leader, err := m.Lab().Leader(ctx)
		if err != nil {
			return Incident{}, err
		}
		followers := m.Lab().Followers(m)
		if leader != m || len(followers) == 0 {
			return Incident{}, fmt.Errorf("%w: %s does not lead any follower", ErrMissed, m.Name)
		}
		at, err := m.Lab().MoveLeader(ctx, followers[0])
		return Incident{Struck: at, Member: m}, err
	},
}

// Join adds a learner to the member's cluster, and gives it a vote once it has caught up.
var Join = Fault[*lab.Member]{
	Name: "join", Verb: "joins", Needs: Needs{Members: 3, Uptime: 5 * time.Second},
	inject: func(ctx context.Context, m *lab.Member) (Incident, error) {
		learner, at, err := m.Lab().AddLearner(ctx)
		if err != nil {
			return Incident{}, err
		}
		incident := Incident{Struck: at, Healed: at, Recovered: clock.Now(), Member: learner}
		_, err = learner.Promote(ctx)
		return incident, err
	},
}
