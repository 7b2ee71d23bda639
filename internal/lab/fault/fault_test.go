package fault_test

import (
	"context"
	"errors"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/fault"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/lab/link"
	"github.com/etcdlab/etcdlab/internal/must"
)

func TestMain(m *testing.M) { labtest.Main(m) }

func TestEveryMemberFaultLandsAndHeals(t *testing.T) {
	t.Parallel()
	for _, f := range fault.OnMembers {
		t.Run(string(f.Name), func(t *testing.T) {
			t.Parallel()
			config := lab.Config{Members: 3}
			if err := f.Needs.Check(config); err != nil {
				t.Skip(err)
			}
			ctx, l := labtest.Context(t), labtest.Open(t, f.Needs.Apply(config))
			sandbox, leader := labtest.SandboxOn(t, l), must.Get(l.Leader(ctx))
			must.Get(labtest.Client(t, sandbox).Put(ctx, sandbox.Prefix, "kept"))
			pids := map[*lab.Member]int{}
			for _, m := range l.Members() {
				pids[m] = m.PID()
			}

			incident := must.Get(f.Inject(ctx, leader))
			switch {
			case f.Name == fault.Join.Name:
				if got := must.Get(l.Describe(ctx)).Members; got != 4 || incident.Member.Status(ctx).State != lab.Following {
					t.Errorf("%d members, and the new one is %+v", got, incident.Member.Status(ctx))
				}
			case !f.WholeCluster:
				labtest.Eventually(t, "another member leads", func() bool { return must.Get(l.Leader(ctx)) != leader })
			}
			if err := incident.Heal(ctx); err != nil {
				t.Fatal(err)
			}

			if incident.Struck == 0 || incident.Healed != 0 && (incident.Healed < incident.Struck || incident.Recovered < incident.Healed) {
				t.Errorf("the moments are out of order: %+v", incident)
			}
			for _, m := range l.Members() {
				if f.WholeCluster && m.PID() == pids[m] {
					t.Errorf("%s was not restarted", m.Name)
				}
				if got := must.Get(labtest.Client(t, sandbox, lab.Via(m.Endpoint)).Get(ctx, sandbox.Prefix)); len(got.Kvs) != 1 {
					t.Errorf("%s has lost the key", m.Name)
				}
			}
			if err := context.Cause(l.Healthy()); err != nil {
				t.Errorf("the lab gave up: %v", err)
			}
		})
	}
}

func TestNeedsRefuseAClusterThatCannotMeetThem(t *testing.T) {
	for name, config := range map[string]lab.Config{
		"somebody's": {Endpoints: []string{"127.0.0.1:1"}, Members: 3},
		"too small":  {Members: 1},
		"foreign":    {Members: 3, EtcdBin: "etcd"},
	} {
		if fault.Isolate.Needs.Check(config) == nil {
			t.Errorf("a cluster that is %s was accepted", name)
		}
	}
}

func TestProcessFaultsFailOnADeadProcess(t *testing.T) {
	t.Parallel()
	ctx, m := labtest.Context(t), labtest.Start(t, 1).Members()[0]
	frozen := must.Get(fault.Freeze.Inject(ctx, m))
	if state := m.Status(ctx).State; state != lab.Silent {
		t.Errorf("the frozen process is %s", state)
	}
	if err := frozen.Heal(ctx); err != nil {
		t.Fatal(err)
	}
	labtest.Eventually(t, "it answers again", func() bool { return m.Status(ctx).State == lab.Leading })
	must.Get(fault.Kill.Inject(ctx, m))
	for _, f := range []fault.Fault[fault.Process]{fault.Kill, fault.Freeze} {
		if _, err := f.Inject(ctx, m); err == nil {
			t.Errorf("%s claims to have struck a dead process", f.Name)
		}
	}
}

func TestLinkFaultsLandOnlyOnTraffic(t *testing.T) {
	t.Parallel()
	for _, f := range []fault.Fault[*link.Link]{fault.Stall, fault.Delay(200 * time.Millisecond), fault.Reset, fault.Forget, fault.Refuse} {
		t.Run(string(f.Name), func(t *testing.T) {
			t.Parallel()
			ctx, sandbox := labtest.Context(t), labtest.Sandbox(t)
			link := must.Get(sandbox.Link())
			incident, err := f.Inject(ctx, link)
			if err == nil {
				err = incident.Heal(ctx)
			}
			if !errors.Is(err, fault.ErrMissed) {
				t.Errorf("on an unused link, got %v", err)
			}

			client := labtest.Client(t, sandbox, lab.Via(link.Endpoints()...))
			must.Get(client.Get(ctx, sandbox.Prefix))
			incident = must.Get(f.Inject(ctx, link))
			labtest.Eventually(t, "traffic meets the fault", func() bool {
				attempt, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
				defer cancel()
				_, _ = client.Get(attempt, sandbox.Prefix)
				return link.Held()
			})
			if err := incident.Heal(ctx); err != nil {
				t.Error(err)
			}
			must.Get(labtest.Client(t, sandbox, lab.Via(link.Endpoints()...)).Get(ctx, sandbox.Prefix))
		})
	}
}

func TestRevokeLandsOnce(t *testing.T) {
	t.Parallel()
	ctx, sandbox := labtest.Context(t), labtest.Sandbox(t)
	client := labtest.Client(t, sandbox)
	lease := fault.Lease{Client: client, ID: must.Get(client.Grant(ctx, 60)).ID}
	must.Get(client.Put(ctx, sandbox.Prefix, "", clientv3.WithLease(lease.ID)))
	must.Get(fault.Revoke.Inject(ctx, lease))
	if len(must.Get(client.Get(ctx, sandbox.Prefix)).Kvs) != 0 {
		t.Error("the lease's key is still there")
	}
	if _, err := fault.Revoke.Inject(ctx, lease); !errors.Is(err, fault.ErrMissed) {
		t.Errorf("the second time, got %v", err)
	}
}
