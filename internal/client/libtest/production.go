package libtest

import (
	"context"
	"encoding/base64"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
	"golang.org/x/crypto/bcrypt"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/lab/proc"
)

// Long marks a parallel test that -short leaves out.
func Long(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("it takes long")
	}
	t.Parallel()
}

// PlainClient returns a client as users make it, with endpoints and no more, except that it does not log.
func PlainClient(t testing.TB, endpoints []string, options ...lab.Option) *clientv3.Client {
	t.Helper()
	config := clientv3.Config{Endpoints: endpoints, Logger: zap.NewNop()}
	for _, option := range options {
		option(&config)
	}
	client, err := clientv3.New(config)
	Is(t, err, nil)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// StockSession opens a session of etcd's own concurrency package, to compare with. It ends with its client.
func StockSession(t testing.TB, client *clientv3.Client, ttl time.Duration) *concurrency.Session {
	t.Helper()
	s, err := concurrency.NewSession(client, concurrency.WithTTL(int(ttl/time.Second)))
	Is(t, err, nil)
	return s
}

// WithPasswords returns one member that wants a login, whose tokens last for tokenTTL if that is set.
func WithPasswords(t testing.TB, tokenTTL time.Duration) (cluster *lab.Lab, login lab.Option) {
	t.Helper()
	cluster = labtest.Open(t, lab.Config{Passwords: true, TokenTTL: tokenTTL})
	user := cluster.Config().Auth
	if build, _ := debug.ReadBuildInfo(); labtest.Server == "" && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		// At bcrypt's default cost, each login would take a second under the race detector.
		hash := base64.StdEncoding.EncodeToString(Must(bcrypt.GenerateFromPassword([]byte(user.Password), bcrypt.MinCost)))
		Must(clientv3.RetryAuthClient(PlainClient(t, cluster.Endpoints(), As(user))).UserChangePassword(labtest.Context(t),
			&pb.AuthUserChangePasswordRequest{Name: user.Username, HashedPassword: hash}))
	}
	return cluster, As(user)
}

// As makes a client log in.
func As(user *clientv3.AuthConfig) lab.Option {
	return func(config *clientv3.Config) { config.Username, config.Password = user.Username, user.Password }
}

// CountLogins adds each of a client's logins to n.
func CountLogins(n *atomic.Int64) lab.Option {
	return lab.Dial(grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, request, reply any,
		conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		if method == pb.Auth_Authenticate_FullMethodName {
			n.Add(1)
		}
		return invoke(ctx, method, request, reply, conn, options...)
	}))
}

// StallableCluster returns three members, and a follower among them whose disk the test may stall.
func StallableCluster(t testing.TB) (cluster *lab.Lab, leader, follower *lab.Member) {
	t.Helper()
	if err := proc.CanSlowDisks(); err != nil {
		t.Skip(err)
	}
	cluster = labtest.Open(t, lab.Config{Members: 3, DiskStalls: true})
	leader = Must(cluster.Leader(labtest.Context(t)))
	return cluster, leader, cluster.Followers(leader)[0]
}

// WithLearner returns a learner's endpoint, and then that of its cluster's one voter.
func WithLearner(t testing.TB) []string {
	t.Helper()
	cluster := labtest.Start(t, 1)
	learner, _, err := cluster.AddLearner(labtest.Context(t))
	Is(t, err, nil)
	return append([]string{learner.Endpoint}, cluster.Endpoints()...)
}

// BackedOff gives a client the two minutes between dials that gRPC reaches by itself in a long outage.
var BackedOff = lab.Dial(grpc.WithConnectParams(grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: 2 * time.Minute, Multiplier: 1, MaxDelay: 2 * time.Minute},
	MinConnectTimeout: 20 * time.Second,
}))

// IsBackingOff reports whether the client has failed to connect, and waits to dial again.
func IsBackingOff(client *clientv3.Client) bool {
	client.ActiveConnection().Connect()
	return client.ActiveConnection().GetState() == connectivity.TransientFailure
}
