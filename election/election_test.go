package election_test

import (
	"context"
	"iter"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/etcdlab/etcdlab/election"
	"github.com/etcdlab/etcdlab/internal/client/libtest"
	"github.com/etcdlab/etcdlab/internal/lab"
	"github.com/etcdlab/etcdlab/internal/lab/labtest"
	"github.com/etcdlab/etcdlab/internal/must"
	"github.com/etcdlab/etcdlab/locks"
	"github.com/etcdlab/etcdlab/session"
)

// A rig is one election.
type rig struct {
	*testing.T
	ctx     context.Context
	sandbox *lab.Sandbox
	outside *clientv3.Client
	name    string
}

func newRig(t *testing.T) rig {
	t.Parallel()
	return rigAt(t, labtest.Sandbox(t))
}

func rigAt(t *testing.T, sandbox *lab.Sandbox) rig {
	return rig{t, labtest.Context(t), sandbox, labtest.Client(t, sandbox), sandbox.Prefix + "scheduler"}
}

func (r rig) session(options ...lab.Option) *session.Session {
	return libtest.Session(r, r.sandbox, libtest.LongTTL, options...)
}

func (r rig) lead(s *session.Session, value string) *election.Leadership {
	return must.Get(election.New(s, r.name).Campaign(r.ctx, value))
}

// stand returns once the candidate has taken the given place.
func (r rig) stand(s *session.Session, value string, place int64) *libtest.Call[*election.Leadership] {
	call := libtest.Go(r.ctx, func(ctx context.Context) (*election.Leadership, error) {
		return election.New(s, r.name).Campaign(ctx, value)
	})
	libtest.AwaitKeys(r, r.outside, r.name, place)
	return call
}

// observe returns a function that checks what an observer sees next.
func (r rig) observe(client *clientv3.Client) func(want election.Leader) {
	next, stop := iter.Pull2(election.Observe(r.ctx, client, r.name))
	r.Cleanup(stop)
	return func(want election.Leader) {
		r.Helper()
		if got, err, _ := next(); got != want || err != nil {
			r.Fatalf("observed %v and error %v, want %v", got, err, want)
		}
	}
}

var nobody election.Leader

func as(value string, lead *election.Leadership) election.Leader {
	return election.Leader{Value: value, Token: lead.Token()}
}

func TestObserverSeesEveryLeaderValueAndVacancy(t *testing.T) {
	r := newRig(t)
	expect := r.observe(r.outside)
	expect(nobody)
	// Each change is read before the next is made, since an observer that falls behind may skip.
	first := r.lead(r.session(), "a")
	expect(as("a", first))
	waiting := r.stand(r.session(), "b", 2)
	must.Get(election.New(r.session(), r.name+"/1").Campaign(r.ctx, "nested"))
	libtest.Is(t, first.Proclaim(r.ctx, "a2"), nil)
	expect(as("a2", first))
	libtest.Is(t, first.Resign(r.ctx), nil)
	libtest.Is(t, first.Proclaim(r.ctx, "a3"), election.ErrResigned)
	second := must.Get(waiting.Wait())
	expect(as("b", second))
	libtest.Is(t, second.Resign(r.ctx), nil)
	expect(nobody)
}

func TestObserverSeesATransactionWhole(t *testing.T) {
	r := newRig(t)
	first := r.lead(r.session(), "a")
	for place := range int64(5) {
		r.stand(r.session(), "b", place+2)
	}
	expect := r.observe(r.outside)
	expect(as("a", first))
	must.Get(r.outside.Delete(r.ctx, r.name, clientv3.WithPrefix()))
	expect(nobody)
}

func TestObserverEndsWithItsClient(t *testing.T) {
	r := newRig(t)
	var last error
	for _, last = range election.Observe(r.ctx, r.outside, r.name) {
		_ = r.outside.Close()
	}
	libtest.Is(t, last, context.Canceled)
}

func TestZombieIsNeverToldThatItLeads(t *testing.T) {
	r := newRig(t)
	first, s := r.lead(r.session(), "a"), r.session()
	zombie, living := r.stand(s, "b", 2), r.stand(r.session(), "c", 3)
	must.Get(r.outside.Revoke(r.ctx, s.Lease()))
	living.StaysBlocked(t)
	libtest.Is(t, first.Resign(r.ctx), nil)
	_, err := zombie.Wait()
	libtest.Is(t, err, session.ErrLost)
	must.Get(living.Wait())
}

func TestStuckCandidateIsTold(t *testing.T) {
	r := newRig(t)
	r.lead(r.session(), "a")
	s := libtest.Session(t, r.sandbox, 6*time.Second)
	stuck := r.stand(s, "b", 2)
	must.Get(r.outside.Revoke(r.ctx, s.Lease()))
	_, err := stuck.Wait()
	libtest.Is(t, err, session.ErrLost)
}

func TestCutOffLeaderIsToldBeforeItsSuccessor(t *testing.T) {
	r := newRig(t)
	link := must.Get(r.sandbox.Link())
	first := r.lead(libtest.Session(t, r.sandbox, 5*time.Second, lab.Via(link.Endpoints()...)), "a")
	link.Stall()
	r.lead(r.session(), "b")
	libtest.Is(t, context.Cause(first.Context()), session.ErrLost)
	libtest.Is(t, first.Resign(r.ctx), session.ErrLost)
}

func TestDeposedLeaderCannotProclaim(t *testing.T) {
	r := newRig(t)
	lead := r.lead(r.session(), "a")
	must.Get(r.outside.Delete(r.ctx, r.name, clientv3.WithPrefix()))
	libtest.Is(t, lead.Proclaim(r.ctx, "a2"), session.ErrLost)
	libtest.Is(t, lead.Err(), session.ErrLost)
	if must.Get(r.outside.Txn(r.ctx).If(lead.Fence()).Commit()).Succeeded {
		t.Error("it still owns the election")
	}
	r.observe(r.outside)(nobody)
}

func TestLateWritesDoNotChangeTheValue(t *testing.T) {
	r := newRig(t)
	var fault libtest.Fault
	s := r.session(fault.Option())
	lateJoin := fault.Delay(libtest.Puts)
	lead := r.lead(s, "old")

	lateProclaim := fault.Delay(libtest.Puts)
	libtest.Is(t, lead.Proclaim(r.ctx, "older"), nil)
	fault.Next(libtest.Puts, func(send libtest.Send) error { _ = send(); return libtest.ErrBroken })
	libtest.Is(t, lead.Proclaim(r.ctx, "newer"), nil)
	libtest.Is(t, (<-lateProclaim)(), nil)
	r.observe(r.outside)(as("newer", lead))
	libtest.Is(t, lead.Resign(r.ctx), nil)

	// The first campaign's request lands just ahead of the second's.
	fault.Next(libtest.Puts, func(send libtest.Send) error { _ = (<-lateJoin)(); return send() })
	lead = r.lead(s, "new")
	r.observe(r.outside)(as("new", lead))
}

func TestSharesAnElectionWithStock(t *testing.T) {
	r := newRig(t)
	stock := concurrency.NewElection(must.Get(concurrency.NewSession(r.outside)), r.name)
	ours := r.lead(r.session(), "ours")
	theirs := libtest.Go(r.ctx, func(ctx context.Context) (struct{}, error) { return struct{}{}, stock.Campaign(ctx, "stock") })
	libtest.AwaitKeys(t, r.outside, r.name, 2)
	theirs.StaysBlocked(t)
	if value := string(must.Get(stock.Leader(r.ctx)).Kvs[0].Value); value != "ours" {
		t.Errorf("stock sees %q lead", value)
	}
	libtest.Is(t, ours.Resign(r.ctx), nil)
	must.Get(theirs.Wait())

	next := r.stand(r.session(), "ours again", 2)
	next.StaysBlocked(t)
	r.observe(r.outside)(election.Leader{Value: "stock", Token: locks.Token(stock.Rev())})
	libtest.Is(t, stock.Resign(r.ctx), nil)
	must.Get(next.Wait())
}

func TestObserverForgetsALockThatCameAndWent(t *testing.T) {
	r := newRig(t)
	see := r.observe(r.outside)
	see(election.Leader{})
	held := must.Get(locks.New(r.session(), r.name).Acquire(r.ctx))
	see(election.Leader{Token: held.Token()})
	libtest.Is(t, held.Release(r.ctx), nil)
	see(election.Leader{})
	for _, value := range []string{"a", "b", "c", "d", "e", "f"} { // The mistake showed by the order of a map.
		lead := r.lead(r.session(), value)
		see(as(value, lead))
		libtest.Is(t, lead.Resign(r.ctx), nil)
		see(election.Leader{})
	}
}
