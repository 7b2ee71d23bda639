package fault

import (
	"context"
	"time"

	"github.com/etcdlab/etcdlab/internal/clock"
	"github.com/etcdlab/etcdlab/internal/lab"
)

// KillMember is a crash. Healing restarts the member on its old data.
var KillMember = Fault[*lab.Member]{
	Name: "kill", Verb: "killed", Needs: Needs{Members: 3},
	inject: func(_ context.Context, m *lab.Member) (Incident, error) {
		at, err := m.Kill()
		return Incident{Struck: at, Member: m, heal: m.Restart}, err
	},
}

// FreezeMember stops the member's process, as a paused virtual machine would. A leader that wakes up
// can revoke leases at once, or when etcd's request timeout of 7 s has passed.
var FreezeMember = Fault[*lab.Member]{
	Name: "freeze", Verb: "frozen", Needs: Needs{Members: 3}, Aftermath: 10 * time.Second, RevokesLeases: true,
	inject: func(_ context.Context, m *lab.Member) (Incident, error) {
		at, err := m.Freeze()
		return Incident{Struck: at, Member: m, heal: func(ctx context.Context) (clock.Instant, error) {
			at, err := m.Thaw()
			if err != nil {
				return 0, err
			}
			return at, m.CatchUp(ctx)
		}}, err
	},
}

// Isolate cuts the member off from its peers, while its clients can still reach it.
var Isolate = Fault[*lab.Member]{
	Name: "isolate", Verb: "isolated", Needs: Needs{Members: 3, Partitions: true},
	inject: func(ctx context.Context, m *lab.Member) (Incident, error) {
		at, err := m.Isolate(ctx)
		return Incident{Struck: at, Member: m, heal: m.Mend}, err
	},
}

// StallDisk makes the member's fsync calls hang. It goes on answering whatever it can from memory.
// Requests that it accepted meanwhile can take effect until etcd's request timeout has passed.
var StallDisk = Fault[*lab.Member]{
	Name: "stall-disk", Verb: "stalled on its disk", Needs: Needs{Members: 3, DiskStalls: true}, Aftermath: 10 * time.Second,
	inject: func(ctx context.Context, m *lab.Member) (Incident, error) {
		at, err := m.StallDisk(ctx)
		return Incident{Struck: at, Member: m, heal: m.ResumeDisk}, err
	},
}
