package lab

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/client/retry"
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

// ExpectOutage keeps the lab from giving up on a cluster that is about to be taken down on purpose,
// until over is called.
func (l *Lab) ExpectOutage() (over func()) {
	l.outages.Add(1)
	return func() { l.outages.Add(-1) }
}

func (l *Lab) watchOver() {
	for await.Sleep(l.healthy, l.config.pollPause(probePause)) == nil {
		if err := l.awaitAnswer(l.healthy, l.scale(silenceLimit)); err != nil {
			l.giveUp(err)
		}
	}
}

// awaitAnswer waits for any member that has a leader. An attempt counts towards the limit for no
// more than its own time-out, so that a pause of this process is not taken for etcd's silence.
func (l *Lab) awaitAnswer(ctx context.Context, limit time.Duration) error {
	for left := limit; ; {
		start := time.Now()
		err := l.checkLeader(ctx, min(probeLimit, left))
		if crash := l.crash(); crash != nil || err == nil {
			return crash
		}
		if err := await.Sleep(ctx, probePause/5); err != nil {
			return err
		}
		if left -= min(time.Since(start), probeLimit); l.outages.Load() > 0 {
			left = limit
		}
		if left < probePause {
			return l.explain(err)
		}
	}
}

// checkLeader asks for the member list, which neither waits behind a heavy load nor adds to the key-value
// requests that are being counted.
func (l *Lab) checkLeader(ctx context.Context, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), limit)
	defer cancel()
	list, err := l.probe.MemberList(ctx, clientv3.WithSerializable())
	if err == nil && fromProxy(list) {
		var said *pb.StatusResponse
		if said, err = askStatus(ctx, l.probe); err == nil && said.GetLeader() == 0 {
			return rpctypes.ErrNoLeader
		}
	}
	// A member checks that it has a leader before it checks who is asking, so a refusal is an answer too.
	return unless(unless(err, rpctypes.ErrUserEmpty), rpctypes.ErrPermissionDenied)
}

// Ping is PingFrom for a client of all the members.
func (l *Lab) Ping(ctx context.Context) error { return l.PingFrom(ctx, l.admin) }

// PingFrom returns once etcd has answered the client, with calls that wait for whatever can hold up a
// renewal. The member list waits for Raft and its log. The status waits for a commit of the database,
// as a renewal does when authentication is on. Neither adds to etcd's count of key-value requests.
func (l *Lab) PingFrom(ctx context.Context, client *clientv3.Client) error {
	var said *pb.StatusResponse
	var beside errgroup.Group
	beside.Go(func() (err error) {
		said, err = askStatus(ctx, client)
		return unless(err, rpctypes.ErrPermissionDenied)
	})
	list, err := client.MemberList(ctx)
	if err := errors.Join(err, beside.Wait()); err != nil {
		return err
	}
	// A proxy and 3.4 list the members from memory, and 3.5 gives its status so. A read waits for both.
	version, mayAuthenticate := said.GetVersion(), l.config.Auth != nil || l.config.Secure != nil
	if fromProxy(list) || strings.HasPrefix(version, "3.4.") || strings.HasPrefix(version, "3.5.") && mayAuthenticate {
		_, err = client.Get(ctx, l.Prefix(), clientv3.WithCountOnly())
	}
	return err
}

// crash describes a member that has ended or run out of descriptors, unless the lab can do without it.
func (l *Lab) crash() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, m := range l.members {
		if m.Process == nil {
			continue
		}
		if m.Crashed() && !l.config.SurviveCrashes || m.Ended() && len(l.members) == 1 && l.outages.Load() == 0 {
			return m.Wait()
		}
		if m.OutOfConnections(ReservedDescriptors) && !l.config.SurviveCrashes { // it stays alive, and logs nothing
			return errors.New("etcd ran out of file descriptors, and accepts no more connections: raise ulimit -n")
		}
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
	case errors.Is(err, ErrFull):
		return err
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
	if crash := l.crash(); crash != nil {
		return crash
	}
	if errors.Is(err, context.DeadlineExceeded) && l.probe.ActiveConnection().GetState() == connectivity.TransientFailure {
		return errNoConnection
	}
	return explain(err)
}

// Verify proves that etcd accepts a lease and a key, and returns the TTL that it grants for ttl.
func (l *Lab) Verify(ctx context.Context, ttl time.Duration) (granted time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, l.scale(silenceLimit))
	defer cancel()
	lease, err := l.admin.Grant(ctx, int64(ttl/time.Second))
	if err != nil {
		return 0, l.explain(err)
	}
	_, err = l.admin.Put(ctx, l.Prefix()+"verify", "", clientv3.WithLease(lease.ID))
	// A short lease may run out first. etcd says so only after it has checked the user's rights and its own space.
	err = unless(err, rpctypes.ErrLeaseNotFound)
	if revokeErr := l.revoke(lease.ID); err == nil {
		return time.Duration(lease.TTL) * time.Second, revokeErr
	}
	return 0, l.explain(err)
}

// ShortestTTL returns the least that etcd grants. It writes no key.
func (l *Lab) ShortestTTL(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, l.scale(silenceLimit))
	defer cancel()
	lease, err := l.admin.Grant(ctx, 1)
	if err != nil {
		return 0, l.explain(err)
	}
	return time.Duration(lease.TTL) * time.Second, l.revoke(lease.ID)
}

// Term returns the current Raft term. It grows with every election.
func (l *Lab) Term(ctx context.Context) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, l.scale(raftLimit))
	defer cancel()
	response, err := retry.Do(ctx, func(ctx context.Context) (*clientv3.GetResponse, error) {
		return l.admin.Get(ctx, l.Prefix(), clientv3.WithCountOnly())
	})
	if err != nil {
		return 0, err
	}
	return response.Header.GetRaftTerm(), nil
}
