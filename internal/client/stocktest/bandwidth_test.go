package stocktest_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/cost"
	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/client/recipe"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
)

// megabits limits what all of a client's connections together receive in a second.
func megabits(rate int) lab.Option {
	shared := new(sync.Mutex)
	return lab.Dial(grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return narrowConn{conn, shared, 8 * time.Microsecond / time.Duration(rate)}, err
	}))
}

type narrowConn struct {
	net.Conn
	shared  *sync.Mutex
	perByte time.Duration
}

func (c narrowConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into[:min(len(into), 4096)])
	c.shared.Lock()
	defer c.shared.Unlock()
	time.Sleep(time.Duration(n) * c.perByte)
	return n, err
}

// The list takes 10 s to arrive, and the changes after it 5 s. Neither is a sign that etcd has failed.
// Changes that come before the watch has begun are sent in one large message.
func TestLargeServiceIsFollowedOverANarrowLink(t *testing.T) {
	libtest.Long(t)
	const listed, added, metadata = 2000, 1000, 500
	type spent struct{ connections, bytes int64 }
	each(t, map[string]bool{"changes before the watch": true, "changes during it": false}, func(r rig, early bool) {
		ours, stock := both(r, func(library recipe.Library) (spent, error) {
			service := r.name + library.Name
			if err := cost.Populate(r.ctx, r.admin, service, 0, listed, metadata); err != nil {
				return spent{}, err
			}
			change := sync.OnceValue(func() error { return cost.Populate(r.ctx, r.admin, service, listed, added, metadata) })
			tap := lab.Tap(func(m wire.Message) error {
				_, asks := m.Body.(*pb.WatchRequest)
				if _, answers := m.Body.(*pb.WatchResponse); answers || asks && early {
					return change()
				}
				return nil
			})
			var traffic cost.Traffic
			var seen int
			var err error
			for seen, err = range library.On(r.client(megabits(1), traffic.Option(), tap)).Follow(r.ctx, service) {
				if err != nil || seen == listed+added {
					break
				}
			}
			used := spent{traffic.Connections.Load(), traffic.BytesReceived.Load()}
			if seen < listed+added {
				return used, errors.Join(fmt.Errorf("%s did not get all instances, and spent %+v", library.Name, used), err)
			}
			return used, err
		})
		if ours.connections > 1+cost.MaxNewConnections || ours.bytes > stock.bytes*5/4 {
			r.Error("we asked more of the link than stock did")
		}
	})
}

// An old etcd answers a progress request at once, ahead of the events that are still on their way.
func TestNoChangeIsMissedBehindABacklogOfEvents(t *testing.T) {
	libtest.Long(t)
	const instances, metadata = 1500, 10_000
	r := newRig(t, labtest.Start(t, 1))
	go func() { // A follower asks for progress only while the revision moves.
		for await.Sleep(r.ctx, 200*time.Millisecond) == nil {
			_, _ = r.admin.Put(r.ctx, "elsewhere", "")
		}
	}()
	both(r, func(library recipe.Library) (most int, _ error) {
		service := r.name + library.Name
		add := func(i int) error { return cost.Populate(r.ctx, r.admin, service, i, 1, metadata) }
		if err := add(0); err != nil {
			return 0, err
		}
		began, latest := time.Now(), time.Duration(0)
		for seen, err := range library.On(r.client(megabits(8))).Follow(r.ctx, service) {
			for i := 1; seen == 1 && i < instances && err == nil; i++ {
				err = add(i)
			}
			if err != nil {
				return most, fmt.Errorf("%s knew of %d instances after %v, and of no more after that: %w", library.Name, most, latest, err)
			}
			if most, latest = seen, time.Since(began); seen == instances {
				break
			}
		}
		return most, nil
	})
}
