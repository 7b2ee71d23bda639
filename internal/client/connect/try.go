package connect

import (
	"context"
	"errors"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var errLoggingIn = status.Error(codes.Unauthenticated, "the client's token has expired, and etcd has not yet accepted a new login")

// SingleTry returns the route's connection for unary calls that their caller repeats by itself, often
// several at once. etcd's client does not repeat them, and only one at a time may make it log in,
// since each login costs etcd a password hash. The client must have a connection.
func (r *Route) SingleTry() grpc.ClientConnInterface { return singleTry{Route: r, mayLogIn: true} }

type singleTry struct {
	grpc.ClientConnInterface // it opens no streams
	*Route
	mayLogIn bool
}

func (s singleTry) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	loggingIn := &s.link.loggingIn
	if s.mayLogIn && loggingIn.Load() {
		return errLoggingIn
	}
	call, stop := context.WithCancelCause(clientv3.WithRequireLeader(ctx))
	defer stop(nil)
	logsIn := false
	// gRPC calls this after each attempt, before etcd's client decides to log in or to try again.
	finished := grpc.OnFinish(func(err error) {
		if s.mayLogIn && staleToken(err) && loggingIn.CompareAndSwap(false, true) {
			logsIn = true
			s.forgetUnlessReplaceable(call, err)
		} else if err != nil {
			stop(err)
		}
	})
	err := s.conn.Invoke(call, method, request, reply, append(options[:len(options):len(options)], finished)...)
	if logsIn {
		loggingIn.Store(false)
	}
	if err != nil && call.Err() != nil {
		return context.Cause(call)
	}
	return err
}

// oldRevision is how early releases of 3.4 refuse a JWT after a change to users or roles. etcd's client does not know it.
const oldRevision = "revision in header is old"

func staleToken(err error) bool {
	err = rpctypes.Error(err)
	return errors.Is(err, rpctypes.ErrInvalidAuthToken) || errors.Is(err, rpctypes.ErrAuthOldRevision) ||
		errors.Is(err, rpctypes.ErrUserEmpty) || err != nil && strings.Contains(err.Error(), oldRevision)
}

// forgetUnlessReplaceable makes the client drop a dead token that it may be unable to replace. etcd 3.4
// refuses a login that carries one, and the client then logs in again for ever. Without a token it succeeds.
//
// The client logs in before it opens a stream, and drops its token if that says that authentication is off.
// With this context the login says so without leaving the process.
func (r *Route) forgetUnlessReplaceable(ctx context.Context, refusal error) {
	if errors.Is(rpctypes.Error(refusal), rpctypes.ErrInvalidAuthToken) || strings.Contains(refusal.Error(), oldRevision) {
		_, _ = pb.NewLeaseClient(r.conn).LeaseKeepAlive(authOff{ctx})
	}
}

type authOff struct{ context.Context }

func (authOff) Deadline() (time.Time, bool) { return time.Unix(0, 0), true }
func (authOff) Err() error                  { return rpctypes.ErrAuthNotEnabled }

// FromLearner reports whether a learner turned a request away. Versions of etcd differ in the status code.
func FromLearner(err error) bool {
	return err != nil && strings.Contains(err.Error(), "not supported for learner")
}
