package connect

import (
	"context"
	"math/rand/v2"
	"regexp"
	"slices"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/etcdlab/etcdlab/internal/client/await"
)

const (
	// headStart is how long the client's own connections have to answer before new ones compete with them.
	headStart = 300 * time.Millisecond
	// checkTimeout bounds a check in which nothing answers.
	checkTimeout = 2 * time.Second
	// Every fourth check is a long one, for a network on which no connection is made that fast.
	longCheckTimeout = 10 * time.Second
	// checkGap is the pause after a check. It bounds the dials of a client whose etcd is away.
	checkGap = 500 * time.Millisecond
)

type state struct {
	logins    loginPace
	replacing sync.Mutex // held while the client's endpoints are not the user's

	checks int // belongs to the goroutine that is running

	mu              sync.Mutex
	wanted, running bool
}

var states PerClient[state]

// Repair checks the client's connections in the background; call it when etcd has not answered in
// time. It replaces them if one stays silent for longer than it takes to make a new one, which also
// ends gRPC's back-off. Calls that are under way, the user's too, finish on the old connections.
//
// gRPC's own ResetConnectBackoff is no alternative: it reads a map without its lock, which can crash the process.
func Repair(client *clientv3.Client) {
	if client.ActiveConnection() == nil {
		return
	}
	s := states.Get(client)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wanted = true
	if s.running {
		return
	}
	s.running = true
	go func() {
		for s.again() && client.Ctx().Err() == nil {
			timeout := checkTimeout
			if s.checks++; s.checks%4 == 0 {
				timeout = longCheckTimeout
			}
			if outrun(client, timeout) {
				s.replace(client)
			}
			_ = await.Sleep(client.Ctx(), checkGap)
		}
	}()
}

func (s *state) again() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running, s.wanted = s.wanted, false
	return s.running
}

// outrun reports whether a new connection answered while one of the client's own had not.
func outrun(client *clientv3.Client, timeout time.Duration) bool {
	var calls sync.WaitGroup
	defer calls.Wait()
	ctx, cancel := context.WithTimeout(client.Ctx(), timeout)
	defer cancel()

	own, endpoints := client.ActiveConnection(), client.Endpoints()
	answered := make(chan struct{})
	calls.Go(func() {
		var pings sync.WaitGroup
		for range endpoints { // gRPC gives each call to the next connection in turn
			pings.Go(func() { ping(ctx, own, grpc.WaitForReady(true)) })
		}
		pings.Wait()
		close(answered)
	})
	select {
	case <-answered:
		return false
	case <-time.After(headStart):
	}

	fresh := make(chan bool, len(endpoints))
	for i := range endpoints {
		conn, err := Dial(client, i)
		if err != nil {
			return false
		}
		calls.Go(func() {
			defer conn.Close()
			fresh <- ping(ctx, conn.ClientConn)
		})
	}
	for range endpoints {
		if <-fresh {
			return !await.Closed(answered)
		}
	}
	return false
}

// ping reports whether the other end answers at all. A refusal, as from a learner or a proxy, will do.
func ping(ctx context.Context, conn *grpc.ClientConn, options ...grpc.CallOption) bool {
	_, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{}, options...)
	return ctx.Err() == nil && status.Code(err) != codes.Unavailable
}

var port = regexp.MustCompile(`:(\d+/?)$`)

// replace has gRPC dial every endpoint anew. A frozen member never finishes the handshake, and so gets no more calls.
//
// gRPC drops a connection only when its address leaves the list. So for an instant the list is the
// same one with a zero before each port, which is still right for anybody who reads it just then.
func (s *state) replace(client *clientv3.Client) {
	s.replacing.Lock()
	defer s.replacing.Unlock()
	endpoints := client.Endpoints()
	respelled := make([]string, len(endpoints))
	for i, endpoint := range endpoints {
		respelled[i] = port.ReplaceAllString(endpoint, ":0$1")
	}
	client.SetEndpoints(respelled...)
	if slices.Equal(client.Endpoints(), respelled) { // or the user has just set others
		client.SetEndpoints(endpoints...)
	}
}

// Shuffle makes it a matter of chance which member gets the client's next call. gRPC takes them in
// turn, so a loop that makes the same calls each time could otherwise meet the same bad member for ever.
func Shuffle(ctx context.Context, client *clientv3.Client) {
	if client.ActiveConnection() == nil {
		return
	}
	for range rand.N(max(len(client.Endpoints()), 1)) {
		ctx, cancel := context.WithTimeout(ctx, headStart)
		ping(ctx, client.ActiveConnection())
		cancel()
	}
}
