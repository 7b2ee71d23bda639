// Package cost measures what a library asks of etcd, on clients as users make them. The tests hold
// our libraries to the limits here, and make bench prints the same measurements as a table.
package cost

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"

	"github.com/etcdlab/etcdlab/internal/client/recipe"
	"github.com/etcdlab/etcdlab/internal/lab"
)

// The most that our libraries may cost.
const (
	// maxIdleSession and maxIdleRole are multiples of stock's requests.
	maxIdleSession, maxIdleRole = 2.5, 3.2
	// MaxHandOffBytes is a multiple of stock's bytes.
	MaxHandOffBytes = 3
	// MaxNewConnections is for each pod, after a pause of etcd.
	MaxNewConnections = 3
	// MaxWaiterDelay is a multiple of stock's delay.
	MaxWaiterDelay = 1.5
)

// ttl is a usual one in production.
const ttl = 10 * time.Second

// Traffic counts what passes through clients, on any connection that is made with their settings.
type Traffic struct {
	// Requests are all messages to etcd, those of streams and logins among them.
	Requests, Logins, Connections, BytesReceived atomic.Int64
}

// Option has a client counted.
func (t *Traffic) Option() lab.Option { return lab.Dial(grpc.WithStatsHandler(counter{t})) }

func (t *Traffic) reset() {
	for _, count := range []*atomic.Int64{&t.Requests, &t.Logins, &t.Connections, &t.BytesReceived} {
		count.Store(0)
	}
}

type counter struct{ *Traffic }

func (counter) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (counter) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }

func (c counter) HandleConn(_ context.Context, event stats.ConnStats) {
	if _, begins := event.(*stats.ConnBegin); begins {
		c.Connections.Add(1)
	}
}

func (c counter) HandleRPC(_ context.Context, event stats.RPCStats) {
	switch event := event.(type) {
	case *stats.InPayload:
		c.BytesReceived.Add(int64(event.WireLength))
	case *stats.OutPayload:
		c.Requests.Add(1)
		if _, login := event.Payload.(*pb.AuthenticateRequest); login {
			c.Logins.Add(1)
		}
	}
}

// A site is one measurement's keys and clients.
type site struct {
	*lab.Sandbox
	cluster *lab.Lab
	library recipe.Library
}

func newSite(ctx context.Context, cluster *lab.Lab, library recipe.Library) site {
	return site{cluster.NewSandbox(ctx), cluster, library}
}

// close leaves the leases to expire, as the clients do not belong to the sandbox.
func (s site) close() { _ = s.Close() }

// process returns the library on a new client.
func (s site) process(options ...lab.Option) (recipe.Process, error) {
	config := clientv3.Config{Endpoints: s.cluster.Endpoints(), Logger: zap.NewNop()}
	if user := s.cluster.Config().Auth; user != nil {
		config.Username, config.Password = user.Username, user.Password
	}
	for _, option := range options {
		option(&config)
	}
	client, err := clientv3.New(config)
	if err != nil {
		return nil, err
	}
	s.OnClose(func() { _ = client.Close() })
	return s.library.On(client), nil
}

// session opens one on a new client.
func (s site) session(options ...lab.Option) (recipe.Session, error) {
	process, err := s.process(options...)
	if err != nil {
		return nil, err
	}
	return process.Open(s.Context(), ttl)
}

// background runs work that is to last as long as the site. If it returns sooner, the measurement fails.
func (s site) background(what string, work func(context.Context) error) {
	go func() { s.Fail(fmt.Errorf("%s ended early, with error %v", what, work(s.Context()))) }() //nolint:errorlint // it may be nil
}

// together runs n goroutines, and returns the first error.
func together(ctx context.Context, n int, run func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for i := range n {
		group.Go(func() error { return run(ctx, i) })
	}
	return group.Wait()
}

// Populate lists n instances under a service, from the given number on, each with that many bytes of metadata.
func Populate(ctx context.Context, kv clientv3.KV, service string, from, n, metadata int) error {
	var puts []clientv3.Op
	for i := from; i < from+n; i++ {
		addr := fmt.Sprintf("10.0.%d.%d:80", i/256, i%256)
		puts = append(puts, clientv3.OpPut(service+"/"+addr, fmt.Sprintf(`{"Op":0,"Addr":%q,"Metadata":%q}`, addr, strings.Repeat("x", metadata))))
	}
	for batch := range slices.Chunk(puts, 128) { // the most that etcd takes in a transaction
		if _, err := kv.Txn(ctx).Then(batch...).Commit(); err != nil {
			return err
		}
	}
	return nil
}
