package lab

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/etcdlab/etcdlab/internal/lab/dial"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
)

// Option adjusts a client.
type Option func(*clientv3.Config)

// Via sends a client through other addresses than the cluster's: one member's, or a link's.
func Via(endpoints ...string) Option {
	return func(config *clientv3.Config) { config.Endpoints = endpoints }
}

// Dial adds gRPC options. Interceptors must be the chained kind: the plain ones replace etcd's own.
func Dial(options ...grpc.DialOption) Option {
	return func(config *clientv3.Config) { config.DialOptions = append(config.DialOptions, options...) }
}

// Tap shows the client's messages to a hook. Of several hooks, the first is nearest to the client.
func Tap(hook wire.Hook) Option {
	return Dial(wire.Intercept(func(context.Context) wire.Hook { return hook })...)
}

// Instrument marks a client as one of the lab's own tools, as opposed to a subject's. It reconnects
// within a tenth of a second and shares its login with the other instruments, so that it sees
// etcd's outages rather than its own. Users' clients get neither, so no subject may have it.
func (l *Lab) Instrument() Option {
	return func(config *clientv3.Config) {
		quickReconnect(config)
		if config.Username != "" {
			Dial(grpc.WithChainUnaryInterceptor(l.login.intercept))(config)
		}
	}
}

// quickReconnect replaces gRPC's back-off, which starts at one second and grows to two minutes.
var quickReconnect = Dial(grpc.WithConnectParams(grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 100 * time.Millisecond},
	MinConnectTimeout: 20 * time.Second,
}))

// access is all that a client needs to reach etcd.
type access struct {
	clientv3.ConfigSpec
	// Links says, for each endpoint of a link, which of the cluster's it leads to.
	Links map[string]string
	quota *quotaGuard
}

func (l *Lab) access() access {
	return access{ConfigSpec: clientv3.ConfigSpec{Endpoints: l.endpoints, Secure: l.config.Secure, Auth: l.config.Auth}, quota: l.quota}
}

func (a access) config() (*clientv3.Config, error) {
	config, err := clientv3.NewClientConfig(&a.ConfigSpec, nil)
	if err != nil { // it names a path, which no result file may hold
		return nil, errors.New("the files of --cacert, --cert and --key can no longer be read")
	}
	return config, nil
}

// connect returns a client whose background work ends with ctx. With a password, it waits to log in.
func (a access) connect(ctx context.Context, options ...Option) (*clientv3.Client, error) {
	config, err := a.config()
	if err != nil {
		return nil, err
	}
	config.Context, config.Logger = ctx, zap.NewNop()
	for _, option := range append(slices.Clip(options), a.dialLinks) {
		option(config)
	}
	if a.quota != nil {
		Dial(grpc.WithChainUnaryInterceptor(a.quota.intercept))(config)
	}
	return clientv3.New(*config)
}

// dialLinks gives a client the member's own address as its endpoint, and dials the link in front of
// the member instead. TLS then checks the certificate against the member's name, not against 127.0.0.1.
func (a access) dialLinks(config *clientv3.Config) {
	dialled := map[string]string{}
	config.Endpoints = slices.Clone(config.Endpoints)
	for i, endpoint := range config.Endpoints {
		if member, isLink := a.Links[endpoint]; isLink {
			config.Endpoints[i], dialled[member] = member, endpoint
		}
	}
	if len(dialled) == 0 {
		return // A dialer of our own would turn off gRPC's use of a proxy.
	}
	Dial(grpc.WithContextDialer(func(ctx context.Context, member string) (net.Conn, error) {
		return dial.Endpoint(ctx, cmp.Or(dialled[member], member))
	}))(config)
}
