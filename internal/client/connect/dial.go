package connect

import (
	"context"
	"errors"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
)

// A login costs etcd a password hash, so a client that is kept waiting for one must not pile on more.
const (
	firstLoginGap = 2 * time.Second
	maxLoginGap   = 16 * time.Second
)

var errLoggingIn = errors.New("the client's token has expired, and etcd has not yet accepted a new login")

// A Conn is a connection to one endpoint, with a client's settings, interceptors and token.
// etcd's client logs in for every stream, but a Conn only when a unary call finds the token expired.
type Conn struct {
	*grpc.ClientConn
	twin *clientv3.Client
}

// Dial returns a new connection to the client's nth endpoint, counting round and round. It does not
// wait for it. The caller must close it.
func Dial(client *clientv3.Client, n int) (*Conn, error) {
	repairing := &states.Get(client).replacing
	repairing.Lock()
	own := twin(client)
	repairing.Unlock()
	clientv3.WithZapLogger(zap.NewNop())(own) // the losers of a race would each log a warning
	endpoints := own.Endpoints()
	if len(endpoints) == 0 {
		return nil, clientv3.ErrNoAvailableEndpoints
	}
	conn, err := own.Dial(endpoints[n%len(endpoints)])
	if err != nil {
		return nil, err
	}
	own.Auth = pacedAuth{clientv3.NewAuthFromAuthClient(pb.NewAuthClient(conn), own), &states.Get(client).logins}
	return &Conn{conn, own}, nil
}

// NewStream opens a stream with the token that the client has. No other call may be under way on c.
func (c *Conn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	password := c.twin.Password
	c.twin.Password = ""
	defer func() { c.twin.Password = password }()
	return c.ClientConn.NewStream(ctx, desc, method, options...)
}

// pacedAuth spaces out the logins of all of a client's Conns.
type pacedAuth struct {
	clientv3.Auth
	pace *loginPace
}

// loggingIn marks the context of a login.
type loggingIn struct{}

type loginPace struct {
	mu   sync.Mutex
	last time.Time
	gap  time.Duration // 0 if the last login succeeded
}

func (a pacedAuth) Authenticate(ctx context.Context, name, password string) (*clientv3.AuthenticateResponse, error) {
	if ctx.Value(loggingIn{}) != nil {
		// An old etcd refuses a login that carries an expired token, and the client answers that with
		// another login. This error makes it drop the token instead, and send the first one again.
		return nil, rpctypes.ErrAuthNotEnabled
	}
	if !a.pace.begin() {
		return nil, errLoggingIn
	}
	resp, err := a.Auth.Authenticate(context.WithValue(ctx, loggingIn{}, true), name, password)
	if err == nil {
		a.pace.succeeded()
	}
	return resp, err
}

func (p *loginPace) begin() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.last) < p.gap {
		return false
	}
	p.last, p.gap = time.Now(), min(max(2*p.gap, firstLoginGap), maxLoginGap)
	return true
}

func (p *loginPace) succeeded() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.gap = 0
}
