package lab

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
)

// tokenUse is how long a process goes on handing out a token. By default one lasts five minutes.
const tokenUse = 30 * time.Second

// ShareLogin spares the sandbox's clients and actors their own logins. etcd's client logs in once
// more for every stream, and each password costs etcd tens of milliseconds of processor time, so a
// hundred trials that start together would bring it down. Call it before anything connects.
func (s *Sandbox) ShareLogin() { s.login = &s.lab.login }

// sharedLogin answers the logins of many clients with the token that etcd issued last.
type sharedLogin struct{ latest atomic.Pointer[token] }

type token struct {
	text  string
	until time.Time
}

// token is empty if there is no fresh one, or if l is nil.
func (l *sharedLogin) token() string {
	if l == nil {
		return ""
	}
	if latest := l.latest.Load(); latest != nil && time.Now().Before(latest.until) {
		return latest.text
	}
	return ""
}

func (l *sharedLogin) keep(text string) { l.latest.Store(&token{text, time.Now().Add(tokenUse)}) }

func (l *sharedLogin) option() Option { return Dial(grpc.WithChainUnaryInterceptor(l.intercept)) }

func (l *sharedLogin) intercept(ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	login, isLogin := reply.(*pb.AuthenticateResponse)
	if isLogin {
		if login.Token = l.token(); login.Token != "" {
			return nil
		}
	}
	err := invoke(ctx, method, request, reply, conn, options...)
	if isLogin && err == nil {
		l.keep(login.Token)
	} else if errors.Is(err, rpctypes.ErrGRPCInvalidAuthToken) || errors.Is(err, rpctypes.ErrGRPCAuthOldRevision) {
		l.keep("")
	}
	return err
}
