package lab

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"golang.org/x/sync/singleflight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/etcdlab/etcdlab/internal/client/await"
)

// tokenReuse is how long a token is handed to further logins. A stream cannot replace a token that
// has expired, so this stays below the lifetime of even very short-lived tokens.
const tokenReuse = time.Second

// sharedLogin answers the logins of the lab's instruments with the token that etcd issued last.
// etcd's client logs in again for every stream, and each password costs etcd tens of milliseconds
// of processor time, which would disturb what is being measured.
type sharedLogin struct {
	latest atomic.Pointer[token]
	// When a token expires, every request under way asks for a new one. They share a single login.
	underWay singleflight.Group
}

type token struct {
	text   string
	issued time.Time
}

func (l *sharedLogin) intercept(ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	login, isLogin := reply.(*pb.AuthenticateResponse)
	if !isLogin {
		return invoke(ctx, method, request, reply, conn, options...)
	}
	if latest := l.latest.Load(); latest != nil && time.Since(latest.issued) < tokenReuse {
		login.Token = latest.text
		return nil
	}
	// Only the requests of one client wait for each other, since another may lead to a harmed member.
	result, err := await.Receive(ctx, l.underWay.DoChan(fmt.Sprintf("%p", conn), func() (any, error) {
		// etcd checks the password even if the caller has given up, so the answer is worth waiting for.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), firstAnswerLimit)
		defer cancel()
		var fresh pb.AuthenticateResponse
		if err := invoke(ctx, method, request, &fresh, conn, grpc.WaitForReady(true)); err != nil {
			return "", err
		}
		l.latest.Store(&token{fresh.Token, time.Now()})
		return fresh.Token, nil
	}))
	if err != nil {
		return status.FromContextError(ctx.Err()).Err()
	}
	login.Token, _ = result.Val.(string)
	return result.Err
}

func needsLogin(err error) bool {
	return errors.Is(err, rpctypes.ErrGRPCInvalidAuthToken) || errors.Is(err, rpctypes.ErrGRPCAuthOldRevision) ||
		errors.Is(err, rpctypes.ErrGRPCUserEmpty)
}

// borrowLogin sends a request with the admin client's token. The client of a single member uses it,
// because a member that is starting, cut off or only a learner cannot log anybody in.
func (l *Lab) borrowLogin(ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	user := l.config.Auth
	if user == nil {
		return invoke(ctx, method, request, reply, conn, options...)
	}
	withToken := func(text string) error {
		return invoke(metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, text), method, request, reply, conn, options...)
	}
	if latest := l.login.latest.Load(); latest != nil {
		if err := withToken(latest.text); !needsLogin(err) {
			return err
		}
	}
	login, err := l.admin.Authenticate(ctx, user.Username, user.Password)
	if err != nil {
		return err
	}
	return withToken(login.Token)
}
