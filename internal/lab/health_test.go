package lab_test

import (
	"context"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/client/await"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
)

func TestLabGivesUpOnAHarmedEtcdAndSaysWhy(t *testing.T) {
	t.Parallel()
	for want, harm := range map[string]func([]*lab.Member){
		`ended by the signal "killed"`: func(members []*lab.Member) { must.Get(members[0].Kill()) },
		"does not answer":              func(members []*lab.Member) { must.Get(members[0].Freeze()) },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			l := labtest.Start(t, 1)
			harm(l.Members())
			must.Get(await.Receive(labtest.Context(t), l.Healthy().Done()))
			if cause := context.Cause(l.Healthy()); !strings.Contains(cause.Error(), want) {
				t.Errorf("cause is %q", cause)
			}
		})
	}
}

func TestVerifyReportsTheTTLThatEtcdGrants(t *testing.T) {
	t.Parallel()
	for asked, want := range map[time.Duration]time.Duration{time.Second: 2 * time.Second, 5 * time.Second: 5 * time.Second} {
		if got := must.Get(labtest.Shared().Verify(labtest.Context(t), asked)); got != want {
			t.Errorf("asked for %v and got %v, want %v", asked, got, want)
		}
	}
}

func TestThreeMembersFormOneCluster(t *testing.T) {
	t.Parallel()
	if cluster := must.Get(labtest.Start(t, 3).Describe(labtest.Context(t))); cluster.Members != 3 || cluster.Version == "" {
		t.Errorf("got %+v", cluster)
	}
}

func TestOurClusterStaysHealthyOnceAuthIsOn(t *testing.T) {
	t.Parallel()
	ctx, l := labtest.Context(t), labtest.Start(t, 1)
	client := must.Get(clientv3.New(clientv3.Config{Endpoints: l.Endpoints()}))
	defer client.Close()
	must.Get(client.RoleAdd(ctx, "root"))
	must.Get(client.UserAddWithOptions(ctx, "root", "", &clientv3.UserAddOptions{NoPassword: true}))
	must.Get(client.UserGrantRole(ctx, "root", "root"))
	must.Get(client.AuthEnable(ctx))
	if err := await.Sleep(l.Healthy(), 10*time.Second); err != nil { // longer than the lab bears a silence
		t.Error(err)
	}
}
