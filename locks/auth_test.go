package locks_test

import (
	"encoding/base64"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/crypto/bcrypt"

	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/lab/wire"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/session"
)

func as(user string) lab.Option {
	return func(config *clientv3.Config) { config.Username, config.Password = user, "secret" }
}

// setPassword sets a cheap one: at bcrypt's default cost, each login would take seconds under the race detector.
func setPassword(t *testing.T, by *clientv3.Client, user string) {
	if labtest.Server != "" { // it has no race detector, and may be too old to take a hash
		must.Get(by.UserChangePassword(t.Context(), user, "secret"))
		return
	}
	cheap := base64.StdEncoding.EncodeToString(must.Get(bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)))
	must.Get(clientv3.RetryAuthClient(by).UserChangePassword(t.Context(), &pb.AuthUserChangePasswordRequest{Name: user, HashedPassword: cheap}))
}

// limitWorker turns authentication on, with the users root and worker. The worker may use only the prefix.
func limitWorker(t *testing.T, admin *clientv3.Client, prefix string) {
	ctx := t.Context()
	for _, user := range []string{"root", "worker"} {
		must.Get(admin.RoleAdd(ctx, user))
		must.Get(admin.UserAdd(ctx, user, "secret"))
		setPassword(t, admin, user)
		must.Get(admin.UserGrantRole(ctx, user, user))
	}
	must.Get(admin.RoleGrantPermission(ctx, "worker", prefix, clientv3.GetPrefixRangeEnd(prefix), clientv3.PermissionType(clientv3.PermReadWrite)))
	must.Get(admin.AuthEnable(ctx))
}

func TestLimitedUserWhoseTokenIsWithdrawn(t *testing.T) {
	libtest.Long(t)
	ctx, cluster := labtest.Context(t), labtest.Start(t, 1)
	if strings.HasPrefix(must.Get(cluster.Describe(ctx)).Version, "3.4.") {
		t.Skip("on etcd 3.4, even a plain put never returns once the client's token has been withdrawn")
	}
	sandbox := labtest.SandboxOn(t, cluster)
	name := sandbox.Prefix + "jobs"
	limitWorker(t, labtest.Client(t, sandbox), name+"/")
	r := rig{t, ctx, sandbox, labtest.Client(t, sandbox, as("root")), name, queue, queue}
	defer r.outside.AuthDisable(ctx) //nolint:errcheck // only so that the sandbox can tidy up

	var meter wire.Meter
	keeper := session.NewKeeper(labtest.Client(t, sandbox, as("worker"), lab.Tap(meter.Hook)))
	first, second := must.Get(keeper.Open(ctx, libtest.LongTTL)), must.Get(keeper.Open(ctx, libtest.LongTTL))
	held := r.acquire(queue(first, name))
	labtest.Eventually(t, "the holder watches its key", func() bool { return meter.Take()[wire.Watch] > 0 })
	setPassword(t, r.outside, "worker") // withdraws the watch stream's token

	waiter := libtest.Go(ctx, queue(second, name).Acquire)
	labtest.Eventually(t, "the waiter has joined", func() bool {
		waiter.StaysBlocked(t)
		return len(r.contenders()) == 2
	})
	for range 5 {
		waiter.StaysBlocked(t)
	}
	if watches := meter.Take()[wire.Watch]; watches > 4 {
		t.Errorf("the waiter made %d attempts to watch", watches)
	}
	r.release(held)
	r.release(must.Get(waiter.Wait()))
}
