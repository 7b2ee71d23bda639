package lab

import (
	"context"
	"errors"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/etcdlab/etcdlab/internal/await"
	"github.com/etcdlab/etcdlab/internal/retry"
)

const (
	firstAnswerLimit = 5 * time.Second
	// silenceLimit is above etcd's own request timeout of 7 s.
	silenceLimit = 8 * time.Second
	probeLimit   = 2 * time.Second
	probePause   = 500 * time.Millisecond
)

// Healthy returns a context that ends, with the reason as its cause, once etcd is given up for lost.
func (l *Lab) Healthy() context.Context { return l.healthy }

func (l *Lab) watchOver() {
	for await.Sleep(l.healthy, probePause) == nil {
		if err := l.awaitAnswer(l.healthy, silenceLimit); err != nil {
			l.giveUp(err)
		}
	}
}

// awaitAnswer waits for any member that has a leader. It asks for the member list, which neither
// waits behind a heavy load nor adds to the key-value requests that are being counted.
func (l *Lab) awaitAnswer(ctx context.Context, limit time.Duration) error {
	for deadline := time.Now().Add(limit); ; {
		attempt, cancel := context.WithTimeout(ctx, min(probeLimit, time.Until(deadline)))
		_, err := l.probe.MemberList(clientv3.WithRequireLeader(attempt), clientv3.WithSerializable())
		cancel()
		// Somebody may turn auth on in a cluster of ours, and a refusal is an answer too.
		if err == nil || len(l.config.Endpoints) == 0 && errors.Is(err, rpctypes.ErrUserEmpty) {
			return nil
		}
		if err := l.soleMemberEnded(); err != nil {
			return err
		}
		if time.Until(deadline) < probePause {
			return l.explain(err)
		}
		if err := await.Sleep(ctx, probePause/5); err != nil {
			return err
		}
	}
}

func (l *Lab) soleMemberEnded() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.members) == 1 && l.members[0].hasEnded() {
		return l.members[0].exitError()
	}
	return nil
}

var (
	errNoConnection = errors.New("cannot connect to etcd: it is not running, or is not at that address")
	errNoAnswer     = errors.New("etcd does not answer: it is frozen, cut off or overloaded, or it is not etcd")
)

// explain turns the error of one of the lab's own requests into its cause and the way out. The
// text ends up in result files, so it names no address.
func explain(err error) error {
	switch err := rpctypes.Error(err); {
	case errors.Is(err, rpctypes.ErrNoSpace):
		return errors.New("etcd is full (NOSPACE alarm): compact and defragment it, then disarm the alarm")
	case errors.Is(err, rpctypes.ErrNoLeader):
		return errors.New("etcd has no leader: most of its members are down or cut off")
	case errors.Is(err, rpctypes.ErrUserEmpty):
		return errors.New("etcd wants to know who is asking: give --user, or set ETCDCTL_USER")
	case errors.Is(err, rpctypes.ErrAuthFailed):
		return errors.New("etcd rejects the user name or the password")
	case errors.Is(err, rpctypes.ErrPermissionDenied):
		return errors.New("etcd denies this user the prefix: give a --prefix that its role may both read and write")
	case errors.Is(err, context.DeadlineExceeded), status.Code(err) == codes.DeadlineExceeded:
		return errNoAnswer
	default:
		return fmt.Errorf("etcd refuses to serve: %w", err)
	}
}

// explain also tells a cluster that has gone from one that is silent.
func (l *Lab) explain(err error) error {
	if errors.Is(err, context.DeadlineExceeded) && l.probe.ActiveConnection().GetState() == connectivity.TransientFailure {
		return errNoConnection
	}
	return explain(err)
}

// Verify proves that etcd accepts a lease and a key, and returns the TTL that it grants for ttl.
func (l *Lab) Verify(ctx context.Context, ttl time.Duration) (granted time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	lease, err := l.admin.Grant(ctx, int64(ttl/time.Second))
	if err != nil {
		return 0, l.explain(err)
	}
	_, err = l.admin.Put(ctx, l.Prefix()+"verify", "", clientv3.WithLease(lease.ID))
	if revokeErr := l.revoke(lease.ID); err == nil {
		return time.Duration(lease.TTL) * time.Second, revokeErr
	}
	return 0, l.explain(err)
}

// ShortestTTL returns the least that etcd grants. It writes no key.
func (l *Lab) ShortestTTL(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	lease, err := l.admin.Grant(ctx, 1)
	if err != nil {
		return 0, l.explain(err)
	}
	return time.Duration(lease.TTL) * time.Second, l.revoke(lease.ID)
}

// Term returns the current Raft term. It grows with every election.
func (l *Lab) Term(ctx context.Context) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, raftLimit)
	defer cancel()
	response, err := retry.Do(ctx, func(ctx context.Context) (*clientv3.GetResponse, error) {
		return l.admin.Get(ctx, l.Prefix(), clientv3.WithCountOnly())
	})
	if err != nil {
		return 0, err
	}
	return response.Header.RaftTerm, nil
}

// Cluster describes the etcd that a lab works on.
type Cluster struct {
	// Version is empty if etcd tells it only to root, as early releases of 3.6 do.
	Version string
	Members int
	TLS     bool
	// Auth is what clients prove themselves with: "password", "certificate" or nothing.
	Auth string
	// ID is set only for a cluster that the lab did not start.
	ID string
}

// Describe asks the cluster what it is.
func (l *Lab) Describe(ctx context.Context) (Cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, firstAnswerLimit)
	defer cancel()
	list, err := l.admin.MemberList(ctx)
	if err != nil {
		return Cluster{}, l.explain(err)
	}
	said, err := clientv3.RetryMaintenanceClient(l.admin, l.admin.ActiveConnection()).Status(ctx, &pb.StatusRequest{})
	if err != nil && !errors.Is(rpctypes.Error(err), rpctypes.ErrPermissionDenied) {
		return Cluster{}, l.explain(err)
	}
	cluster := Cluster{Version: said.GetVersion(), Members: len(list.Members), TLS: l.config.Secure != nil}
	if l.config.Auth != nil {
		cluster.Auth = "password"
	} else if cluster.TLS && l.config.Secure.Cert != "" {
		cluster.Auth = "certificate"
	}
	if len(l.config.Endpoints) > 0 {
		cluster.ID = fmt.Sprintf("%x", list.Header.ClusterId)
	}
	return cluster, nil
}
