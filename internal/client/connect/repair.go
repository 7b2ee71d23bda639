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

// search is what one repair leaves to the next.
type search struct {
	ended     time.Time
	headStart time.Duration
	timeouts  int // how many repairs in a row found nothing
	endpoint  int // the last that was dialled
}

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
			if await.Sleep(l.client.Ctx(), step-time.Since(l.search.ended)) == nil {
				l.repair()
			}
			l.mu.Lock()
			defer l.mu.Unlock()
			close(l.repaired)
			l.repaired, l.search.ended = nil, time.Now()
		}()
	}
	return l.repaired
}

func (l *Link) repair() {
	s, current, endpoints, began := &l.search, l.Route(), l.client.Endpoints(), time.Now()
	if current.conn == nil || len(endpoints) == 0 {
		return
	}
	if s.ended.IsZero() { // so that the clients of a failed member spread over the others
		s.endpoint = rand.N(len(endpoints))
	}
	timeout := repairTimeout
	if s.timeouts++; s.timeouts%4 == 0 {
		timeout = longRepairTimeout
	}
	ctx, cancel := context.WithTimeout(l.client.Ctx(), timeout)
	defer cancel()
	prefix, plain := l.Namespace()
	if !plain {
		// There is no other route. gRPC takes the members in turn, so these calls at least
		// keep a loop of the same requests from meeting the same bad member every time.
		for range rand.N(len(endpoints)) {
			ctx, cancel := context.WithTimeout(ctx, step)
			current.probe(ctx)
			cancel()
		}
		return
	}

	r := race{ctx: ctx, answers: make(chan answer), missing: map[*Route]int{}}
	winner := r.run(current, max(s.headStart, step), len(endpoints), func() (*Route, error) {
		s.endpoint++
		return l.dial(endpoints[s.endpoint%len(endpoints)], prefix)
	})
	for route := range r.missing {
		if route != current && route != winner {
			route.close()
		}
	}
	if winner == current {
		s.timeouts, s.headStart = 0, min(time.Since(began)*3/2, maxHeadStart)
	} else if winner != nil {
		s.timeouts, s.headStart = 0, 0
		l.replace(current, winner)
	}
}

// A race probes several routes at once.
type race struct {
	ctx     context.Context
	answers chan answer
	missing map[*Route]int // how many answers each route still has to give
}

type answer struct {
	route *Route
	works bool
}

// run returns the first route to answer in full, or nil. While nothing answers at all, etcd is most
// likely paused, so it dials only once. Once some member has answered, it tries each endpoint.
func (r *race) run(current *Route, headStart time.Duration, endpoints int, dial func() (*Route, error)) (winner *Route) {
	r.enter(current, endpoints)
	next := time.NewTimer(headStart)
	defer next.Stop()
	for pending, allowed := 0, 1; ; {
		select {
		case <-r.ctx.Done():
			return winner
		case a := <-r.answers:
			if !a.works {
				if allowed = endpoints; a.route.endpoint != "" && a.route != current {
					a.route.close()
					pending--
				}
				continue
			}
			if allowed, r.missing[a.route] = endpoints, r.missing[a.route]-1; r.missing[current] == 0 {
				return current
			}
			if r.missing[a.route] == 0 && winner == nil {
				winner = a.route
				next.Reset(lastChance)
			}
		case <-next.C:
			if winner != nil {
				return winner
			}
			if len(r.missing) == 1 && current.endpoint != "" { // the client's own connections may be well again
				r.enter(current.link.ownRoute(), endpoints)
			} else if pending < allowed {
				if route, err := dial(); err == nil {
					r.enter(route, endpoints)
					pending++
				}
			}
			next.Reset(step)
		}
	}
}

// enter starts a route's probes. The client's own needs one for each endpoint, since gRPC takes them in turn.
func (r *race) enter(route *Route, endpoints int) {
	if r.missing[route] = 1; route.endpoint == "" {
		r.missing[route] = endpoints
	}
	for range r.missing[route] {
		go func() {
			a := answer{route, route.probe(r.ctx)}
			select {
			case r.answers <- a:
			case <-r.ctx.Done():
			}
		}()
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
