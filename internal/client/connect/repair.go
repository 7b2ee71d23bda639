package connect

import (
	"context"
	"math/rand/v2"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/etcdlab/etcdlab/internal/client/await"
)

const (
	// step is the time between two dials, two probes or two repairs, and the current route's least head start.
	step = 250 * time.Millisecond
	// The head start grows up to maxHeadStart while etcd is merely slow, since dials would only add to its load.
	maxHeadStart = 1500 * time.Millisecond
	// lastChance is how much later than a new connection the current route may answer, and still be kept.
	lastChance = 100 * time.Millisecond
	// repairTimeout bounds a repair in which nothing answers. Every fourth takes longer, for very slow networks.
	repairTimeout     = 3 * time.Second
	longRepairTimeout = 10 * time.Second
)

// Repair looks for a route on which etcd can serve a linearizable read, and prefers the current one.
// Call it when etcd is slow to answer, and again for as long as that lasts. It works in the
// background, once for all callers, and closes the channel when it has found a route or given up.
func (l *Link) Repair() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.repaired == nil {
		l.repaired = make(chan struct{})
		l.disruptions.Add(1)
		go func() {
			l.repair()
			_ = await.Sleep(l.client.Ctx(), step)
			l.mu.Lock()
			defer l.mu.Unlock()
			close(l.repaired)
			l.repaired = nil
		}()
	}
	return l.repaired
}

// repair races probes on the current route, on the client's own, and on new connections. While nothing
// answers at all, etcd is most likely paused, so it dials only once. Otherwise it tries each endpoint.
func (l *Link) repair() {
	current, endpoints, began, timeout := l.Route(), l.client.Endpoints(), time.Now(), repairTimeout
	if l.failures++; l.failures%4 == 0 {
		timeout = longRepairTimeout
	}
	ctx, cancel := context.WithTimeout(l.client.Ctx(), timeout)
	defer cancel()
	if current.conn == nil || len(endpoints) == 0 {
		return
	}
	prefix, plain := l.Namespace()
	works, fails := make(chan *Route), make(chan *Route)
	missing := map[*Route]int{} // how many answers each route still has to give
	enter := func(route *Route, probes int) {
		missing[route] = probes
		for range probes {
			go func() {
				outcome := fails
				if route.probe(ctx) {
					outcome = works
				}
				select {
				case outcome <- route:
				case <-ctx.Done():
				}
			}()
		}
	}
	switch { // gRPC gives each call on the client's own route to the next member in turn
	case !plain: // There is no other route, but this keeps a loop of requests from meeting the same bad member every time.
		enter(current, 1+rand.N(len(endpoints)))
	case current.endpoint == "":
		enter(current, len(endpoints))
	default:
		enter(current, 1)
		enter(l.ownRoute(), len(endpoints))
	}

	var winner *Route
	next := time.NewTimer(max(l.headStart, step))
	for dialled, allowed := 0, 1; winner != current && ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case route := <-fails:
			if allowed = len(endpoints); route.endpoint != "" && route != current {
				route.close()
				dialled--
			}
		case route := <-works:
			allowed = len(endpoints)
			if missing[route]--; missing[route] == 0 && (winner == nil || route == current) {
				winner = route
				next.Reset(lastChance)
			}
		case <-next.C:
			if next.Reset(step); winner != nil || !plain {
				cancel()
			} else if dialled < allowed {
				l.next++
				if route, err := l.dial(endpoints[l.next%len(endpoints)], prefix); err == nil {
					enter(route, 1)
					dialled++
				}
			}
		}
	}
	for route := range missing {
		if route != current && route != winner {
			route.close()
		}
	}
	if winner == current {
		l.failures, l.headStart = 0, min(time.Since(began)*3/2, maxHeadStart)
	} else if winner != nil {
		l.failures, l.headStart = 0, 0
		l.replace(current, winner)
	}
}

// probe reports whether a linearizable read gets its answer. A refusal will do, since etcd checks the
// token and the permissions only after the member has caught up with a majority. It waits out an
// election, but not a learner, nor gRPC's back-off on a connection that can simply be dialled anew.
func (r *Route) probe(ctx context.Context) bool {
	for {
		_, err := pb.NewKVClient(singleTry{Route: r}).Range(ctx, &pb.RangeRequest{Key: []byte(anyKey), CountOnly: true}, grpc.WaitForReady(r.endpoint == ""))
		switch code := status.Code(err); {
		case ctx.Err() != nil, FromLearner(err):
			return false
		case code == codes.OK, code == codes.PermissionDenied, staleToken(err):
			return true
		case r.endpoint != "" && r.conn.GetState() != connectivity.Ready, await.Sleep(ctx, step) != nil:
			return false
		}
	}
}
